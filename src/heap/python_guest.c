#include "heap/python_guest.h"

#include <link.h>
#include <pthread.h>

#include "heap/capture.h"
#include "heap/own_space.h"

enum stage {
    ABSENT,
    EXAMINING,
    PRESENT
};

static _Atomic enum stage stage;
static struct fl_python_runtime runtime;
static void *(*this_thread)(void);
static _Atomic uint32_t visitors;
static _Atomic bool distrusted;

static bool read_own(void *context, uint64_t address, void *out, size_t size)
{
    (void)context;
    memcpy(out, (const void *)(uintptr_t)address, size);
    return true;
}

static const struct fl_space own_space = { .read = read_own };

const struct fl_python_runtime *fl_own_python(void)
{
    return atomic_load(&stage) == PRESENT ? &runtime : NULL;
}

void fl_python_notice(uint64_t header)
{
    struct fl_python_runtime found;
    enum stage expected = ABSENT;
    if (atomic_load(&stage) != ABSENT || fl_python_recognise(&own_space, header, &found) != 0)
        return;
    uint64_t getter =
        fl_exports_find(&own_space, &found.exports, "PyGILState_GetThisThreadState").address;
    if (!getter || !atomic_compare_exchange_strong(&stage, &expected, EXAMINING))
        return;
    runtime = found;
    this_thread = (void *(*)(void))(uintptr_t)getter;
    atomic_store(&stage, PRESENT);
}

/* The state of the thread that has begun to shut Python down, or 0. */
static uint64_t finaliser(void)
{
    return atomic_load(
        (_Atomic uint64_t *)(uintptr_t)(runtime.address + runtime.layout.roots.finalizing));
}

static bool is_doomed(uint64_t thread)
{
    uint64_t survivor = finaliser();
    return survivor && survivor != thread;
}

/* Python frees the states of daemon threads while they run. It says so first, so what was read
 * before it has said so is sound. */
static bool read_unless_doomed(void *context, uint64_t address, void *out, size_t size)
{
    const struct fl_python_visit *visit = context;
    if (!distrusted)
        read_own(NULL, address, out, size);
    else if (!fl_own_read(&(struct fl_own_space){ 0 }, address, out, size))
        return false;
    atomic_thread_fence(memory_order_acquire);
    return !is_doomed(visit->thread);
}

bool fl_python_visit_begin(struct fl_python_visit *visit)
{
    if (atomic_load_explicit(&stage, memory_order_relaxed) != PRESENT)
        return false;
    atomic_fetch_add(&visitors, 1);
    visit->thread = fl_own_python() ? (uintptr_t)this_thread() : 0;
    if (!visit->thread || is_doomed(visit->thread)) {
        fl_python_visit_end();
        return false;
    }
    visit->space = (struct fl_space){ read_unless_doomed, visit };
    visit->view = (struct fl_python_view){ &visit->space, &runtime.layout };
    return true;
}

void fl_python_visit_end(void)
{
    atomic_fetch_sub(&visitors, 1);
}

void fl_distrust_python(void)
{
    distrusted = true;
}

static int notice_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size, (void)context;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_LOAD && module->dlpi_phdr[i].p_offset == 0)
            fl_python_notice(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
    return fl_own_python() != NULL;
}

static void forget_other_threads(void)
{
    atomic_store(&visitors, 0);
}

__attribute__((constructor)) static void look_for_python(void)
{
    pthread_atfork(NULL, NULL, forget_other_threads);
    dl_iterate_phdr(notice_module, NULL);
}
