/* Hooks in Python's allocator. A sampled object is asked for with a size that is too large for an
 * arena, so Python gets it from malloc and gives it back to free, and freeing needs no hook. */
#include "heap/python_objects.h"

#include "heap/python_guest.h"
#include "heap/sampler.h"

enum {
    LARGEST_SMALL = 512,
    NOT_SMALL = LARGEST_SMALL + 1,
    GRAIN = 16,
    DEBUG_GUARDS = 24, /* what PYTHONMALLOC=debug adds to each */
};

/* Both domains have the same functions. The hooks pass on each one's context. */
static struct fl_python_allocator plain;
static size_t guards;

/* 0 until the thread's first gap is drawn. */
static _Thread_local uint64_t countdown __attribute__((tls_model("initial-exec")));

static size_t rounded(size_t size)
{
    return (size + GRAIN - 1) & -(size_t)GRAIN;
}

static inline bool is_usual(size_t size)
{
    if (__builtin_expect(rounded(size) >= countdown, 0))
        return false;
    countdown -= rounded(size);
    return true;
}

static bool begin_sample(size_t size)
{
    bool was_drawn = countdown;
    countdown = fl_heap_draw_gap(FL_HEAP_PERIOD) + 1;
    if ((!was_drawn && is_usual(size)) || !size || size > LARGEST_SMALL - guards)
        return false;
    if (!was_drawn)
        countdown = fl_heap_draw_gap(FL_HEAP_PERIOD) + 1;
    uint64_t weight = fl_heap_weight(rounded(size), FL_HEAP_PERIOD);
    fl_heap_expect_object(rounded(size + guards), weight * rounded(size + guards) / rounded(size));
    return true;
}

/* False if Python has not called malloc for it. */
static bool end_sample(void)
{
    bool came = fl_heap_object_came();
    fl_after_object_sampled();
    return came;
}

static __attribute__((noinline)) void *sample_malloc(void *context, size_t size)
{
    if (!begin_sample(size))
        return plain.malloc(context, size);
    void *object = plain.malloc(context, NOT_SMALL);
    end_sample();
    return object ? object : plain.malloc(context, size);
}

static __attribute__((noinline)) void *sample_calloc(void *context, size_t count, size_t size)
{
    if (!begin_sample(count * size))
        return plain.calloc(context, count, size);
    void *object = plain.calloc(context, 1, NOT_SMALL);
    end_sample();
    return object ? object : plain.calloc(context, count, size);
}

/* What is already malloc's stays so at any size, and is sampled there. */
static __attribute__((noinline)) void *sample_realloc(void *context, void *old, size_t size)
{
    if (!begin_sample(size))
        return plain.realloc(context, old, size);
    void *object = plain.realloc(context, old, NOT_SMALL);
    if (end_sample() && object)
        return object;
    void *fitted = plain.realloc(context, object ? object : old, size);
    return fitted ? fitted : object;
}

static void *hook_malloc(void *context, size_t size)
{
    return is_usual(size) ? plain.malloc(context, size) : sample_malloc(context, size);
}

/* Python has checked that the product fits. */
static void *hook_calloc(void *context, size_t count, size_t size)
{
    return is_usual(count * size) ? plain.calloc(context, count, size)
                                  : sample_calloc(context, count, size);
}

static void *hook_realloc(void *context, void *old, size_t size)
{
    return is_usual(size) ? plain.realloc(context, old, size) : sample_realloc(context, old, size);
}

/* Only Python's own allocator is known to hand large requests to malloc. */
static bool learn_plain(void)
{
    const char *name = fl_python_api.allocator_name();
    bool debug = name && strcmp(name, "pymalloc_debug") == 0;
    if (!debug && (!name || strcmp(name, "pymalloc") != 0))
        return false;
    guards = debug ? DEBUG_GUARDS : 0;
    fl_python_api.get_allocator(FL_DOMAIN_OBJECTS, &plain);
    return true;
}

/* The context stays, so a thread that sees half of the change is as well off as with all of it. A
 * hook that was put over ours, as tracemalloc's is, goes on calling ours. */
static bool replace(int domain, const struct fl_python_allocator *from,
                    const struct fl_python_allocator *to)
{
    struct fl_python_allocator now;
    fl_python_api.get_allocator(domain, &now);
    if (now.malloc != from->malloc || now.calloc != from->calloc || now.realloc != from->realloc)
        return now.malloc == to->malloc;
    now.malloc = to->malloc;
    now.calloc = to->calloc;
    now.realloc = to->realloc;
    fl_python_api.set_allocator(domain, &now);
    return true;
}

bool fl_sample_objects(bool on)
{
    static const struct fl_python_allocator hooks = { .malloc = hook_malloc,
                                                      .calloc = hook_calloc,
                                                      .realloc = hook_realloc };
    if (!plain.malloc && !learn_plain())
        return false;
    const struct fl_python_allocator *from = on ? &plain : &hooks, *to = on ? &hooks : &plain;
    bool replaced = replace(FL_DOMAIN_OBJECTS, from, to);
    return replace(FL_DOMAIN_BUFFERS, from, to) && replaced;
}
