/* The NVTX tool that turns ranges into scopes. */
#include <stdatomic.h>

#include "nvtx/domains.h"
#include "nvtx/messages.h"
#include "nvtx/names.h"
#include "nvtx/ranges.h"
#include "probe/nvtx_abi.h"
#include "probe/probe.h"
#include "recording/ring.h"

static const struct fl_probe *_Atomic probe;

struct message {
    int type; /* an fl_nvtx_message_type, or anything else for no text */
    const void *content;
};

static struct message message_in(const struct fl_nvtx_attributes *attributes)
{
    if (!attributes || attributes->size < sizeof *attributes)
        return (struct message){ 0 };
    return (struct message){ attributes->message_type, attributes->message };
}

static const char *text_of(struct message message, char *room, size_t size)
{
    switch (message.type) {
    case FL_NVTX_NARROW:
        return message.content;
    case FL_NVTX_WIDE:
        return fl_nvtx_from_wide(room, size, message.content);
    case FL_NVTX_REGISTERED:
        return fl_nvtx_text_of_handle(message.content);
    default:
        return NULL;
    }
}

static bool is_recorded(unsigned domain)
{
    int listeners = __atomic_load_n(probe->listeners, __ATOMIC_RELAXED);
    return domain != FL_NVTX_OWN_DOMAIN && (listeners & FL_LISTENER_RECORDER);
}

static uint32_t scope_of(unsigned domain, struct message message)
{
    if (!is_recorded(domain))
        return 0;
    if (message.type == FL_NVTX_REGISTERED)
        return fl_nvtx_scope_of_handle(probe, domain, message.content);
    char room[FL_MAX_NAME];
    return fl_nvtx_scope_of_text(probe, domain, text_of(message, room, sizeof room));
}

static void mark_in(unsigned domain, struct message message)
{
    if (!is_recorded(domain))
        return;
    char room[FL_MAX_NOTE];
    const char *text = text_of(message, room, sizeof room);
    probe->mark(text && *text ? text : FL_NVTX_UNNAMED);
}

static uint64_t start_in(unsigned domain, struct message message)
{
    return fl_nvtx_range_start(probe, scope_of(domain, message));
}

static int push_in(unsigned domain, struct message message)
{
    return fl_nvtx_range_push(probe, domain, scope_of(domain, message));
}

/* What clients call. */

static void mark(const struct fl_nvtx_attributes *attributes)
{
    mark_in(FL_NVTX_DEFAULT_DOMAIN, message_in(attributes));
}

static void mark_narrow(const char *text)
{
    mark_in(FL_NVTX_DEFAULT_DOMAIN, (struct message){ FL_NVTX_NARROW, text });
}

static void mark_wide(const wchar_t *text)
{
    mark_in(FL_NVTX_DEFAULT_DOMAIN, (struct message){ FL_NVTX_WIDE, text });
}

static uint64_t start(const struct fl_nvtx_attributes *attributes)
{
    return start_in(FL_NVTX_DEFAULT_DOMAIN, message_in(attributes));
}

static uint64_t start_narrow(const char *text)
{
    return start_in(FL_NVTX_DEFAULT_DOMAIN, (struct message){ FL_NVTX_NARROW, text });
}

static uint64_t start_wide(const wchar_t *text)
{
    return start_in(FL_NVTX_DEFAULT_DOMAIN, (struct message){ FL_NVTX_WIDE, text });
}

static void end(uint64_t id)
{
    fl_nvtx_range_end(probe, id);
}

static int push(const struct fl_nvtx_attributes *attributes)
{
    return push_in(FL_NVTX_DEFAULT_DOMAIN, message_in(attributes));
}

static int push_narrow(const char *text)
{
    return push_in(FL_NVTX_DEFAULT_DOMAIN, (struct message){ FL_NVTX_NARROW, text });
}

static int push_wide(const wchar_t *text)
{
    return push_in(FL_NVTX_DEFAULT_DOMAIN, (struct message){ FL_NVTX_WIDE, text });
}

static int pop(void)
{
    return fl_nvtx_range_pop(probe, FL_NVTX_DEFAULT_DOMAIN);
}

static void domain_mark(const void *domain, const struct fl_nvtx_attributes *attributes)
{
    mark_in(fl_nvtx_domain_of(domain), message_in(attributes));
}

static uint64_t domain_start(const void *domain, const struct fl_nvtx_attributes *attributes)
{
    return start_in(fl_nvtx_domain_of(domain), message_in(attributes));
}

static void domain_end(const void *domain, uint64_t id)
{
    (void)domain;
    end(id);
}

static int domain_push(const void *domain, const struct fl_nvtx_attributes *attributes)
{
    return push_in(fl_nvtx_domain_of(domain), message_in(attributes));
}

static int domain_pop(const void *domain)
{
    return fl_nvtx_range_pop(probe, fl_nvtx_domain_of(domain));
}

static void *register_narrow(const void *domain, const char *text)
{
    return fl_nvtx_register(fl_nvtx_domain_of(domain), text);
}

static void *register_wide(const void *domain, const wchar_t *text)
{
    char room[FL_MAX_NAME];
    return register_narrow(domain, fl_nvtx_from_wide(room, sizeof room, text));
}

static void *create_domain_wide(const wchar_t *name)
{
    char room[FL_MAX_NAME];
    return fl_nvtx_domain_handle(fl_nvtx_from_wide(room, sizeof room, name));
}

static const fl_nvtx_function core_functions[FL_NVTX_CORE_SLOTS] = {
    [FL_NVTX_MARK] = (fl_nvtx_function)mark,
    [FL_NVTX_MARK_NARROW] = (fl_nvtx_function)mark_narrow,
    [FL_NVTX_MARK_WIDE] = (fl_nvtx_function)mark_wide,
    [FL_NVTX_START] = (fl_nvtx_function)start,
    [FL_NVTX_START_NARROW] = (fl_nvtx_function)start_narrow,
    [FL_NVTX_START_WIDE] = (fl_nvtx_function)start_wide,
    [FL_NVTX_END] = (fl_nvtx_function)end,
    [FL_NVTX_PUSH] = (fl_nvtx_function)push,
    [FL_NVTX_PUSH_NARROW] = (fl_nvtx_function)push_narrow,
    [FL_NVTX_PUSH_WIDE] = (fl_nvtx_function)push_wide,
    [FL_NVTX_POP] = (fl_nvtx_function)pop,
};

static const fl_nvtx_function domain_functions[FL_NVTX_DOMAIN_SLOTS] = {
    [FL_NVTX_DOMAIN_MARK] = (fl_nvtx_function)domain_mark,
    [FL_NVTX_DOMAIN_START] = (fl_nvtx_function)domain_start,
    [FL_NVTX_DOMAIN_END] = (fl_nvtx_function)domain_end,
    [FL_NVTX_DOMAIN_PUSH] = (fl_nvtx_function)domain_push,
    [FL_NVTX_DOMAIN_POP] = (fl_nvtx_function)domain_pop,
    [FL_NVTX_REGISTER_NARROW] = (fl_nvtx_function)register_narrow,
    [FL_NVTX_REGISTER_WIDE] = (fl_nvtx_function)register_wide,
    [FL_NVTX_CREATE_DOMAIN_NARROW] = (fl_nvtx_function)fl_nvtx_domain_handle,
    [FL_NVTX_CREATE_DOMAIN_WIDE] = (fl_nvtx_function)create_domain_wide,
};

/* An older client may have fewer slots than we have functions, or lack the module. */
static bool fill(const struct fl_nvtx_modules *modules, enum fl_nvtx_module module,
                 const fl_nvtx_function *functions, unsigned function_count)
{
    fl_nvtx_function **slots = NULL;
    unsigned count = 0;
    if (!modules->slots_of(module, &slots, &count) || !slots)
        return false;
    for (unsigned slot = 0; slot < count && slot < function_count; slot++) {
        if (functions[slot] && slots[slot])
            __atomic_store_n(slots[slot], functions[slot], __ATOMIC_RELEASE);
    }
    return true;
}

/* Each shared object that uses NVTX has slots of its own, and calls this at its first use.
 * Nothing of the client's is kept, so it may be unloaded. */
__attribute__((visibility("default"))) int InitializeInjectionNvtx2(fl_nvtx_exports exports)
{
    const struct fl_nvtx_modules *modules = exports(FL_NVTX_EXPORT_MODULES);
    if (!modules || modules->size < sizeof *modules)
        return 0;
    probe = floodline_probe();
    if (!fill(modules, FL_NVTX_CORE, core_functions, FL_NVTX_CORE_SLOTS))
        return 0;
    fill(modules, FL_NVTX_DOMAINS, domain_functions, FL_NVTX_DOMAIN_SLOTS);
    return 1;
}
