/* Follows Python's arenas, and takes the hooks out of its allocator while they could find nothing:
 * when arenas have stopped growing and have too little room left to hide a leak. Objects can then
 * only gain by a new arena, or where sampled ones were freed, and either puts the hooks back. */
#include <errno.h>

#include "heap/own_space.h"
#include "heap/python_guest.h"
#include "heap/python_objects.h"
#include "heap/sampler.h"

enum {
    SMALLEST_ARENA = 256 << 10, /* less is a piece of a thread's stack of frames */
    LARGEST_ARENA = 1 << 20,
    SPARED = 4 << 20, /* what starting up takes: a short program never has the hooks */
    ROOM_TO_REST = 6 << 20,
    ROOM_TO_WAKE = 8 << 20,
    GROWN = 8 << 20,
    SAMPLING_NOISE = 3 << 20,
    FIRST_ROUND = 64,
    LONGEST_ROUND = 1 << 24,
    RUNTIME_HEAD = 4096, /* holds the allocators, since 3.12 */
};

static struct fl_python_arena_allocator plain;
static struct fl_python_arena_allocator *resettable; /* Python's own copy */
static _Atomic int64_t held;

/* Interpreters with a GIL of their own get here at the same time. One of them is enough. */
static atomic_flag deciding = ATOMIC_FLAG_INIT;
/* Time is counted in rounds of so many samples. */
static struct {
    struct level {
        int64_t ceiling;    /* beyond this it has grown */
        int64_t round_most; /* which the ceiling comes down to */
    } arenas, objects;
    uint32_t samples, round_length;
    bool grew;   /* in this round */
    bool calm;   /* nor in the last */
    bool hooked; /* the hooks are known to be in */
} policy = { .round_length = FIRST_ROUND };

static void decide(void (*decision)(void))
{
    if (atomic_flag_test_and_set(&deciding))
        return;
    int saved_errno = errno;
    decision();
    errno = saved_errno;
    atomic_flag_clear(&deciding);
}

static int64_t room(void)
{
    return policy.arenas.ceiling - SPARED - fl_heap_object_bytes();
}

static void note_level(struct level *level, int64_t now, int64_t margin)
{
    level->round_most = fl_max(level->round_most, now);
    if (now <= level->ceiling + margin)
        return;
    level->ceiling = now;
    /* The round was too short to see this growth. A slow leak makes it long in a few steps. */
    if (policy.calm && policy.round_length < LONGEST_ROUND)
        policy.round_length *= 4;
    policy.calm = false;
    policy.grew = true;
    if (!policy.hooked && held > SPARED)
        policy.hooked = fl_sample_objects(true);
    if (policy.hooked && held > GROWN)
        fl_bypass_free_lists(true);
}

/* A ceiling stays until a calm round, or each tooth of a sawtooth would count as growth. */
static void end_round(struct level *level, int64_t now)
{
    if (!policy.grew)
        level->ceiling = fl_min(level->ceiling, level->round_most);
    level->round_most = now;
}

static void after_free(void)
{
    if (!policy.hooked && room() > ROOM_TO_WAKE)
        policy.hooked = fl_sample_objects(true);
}

static void after_new_arena(void)
{
    note_level(&policy.arenas, held, 0);
    /* The child of a fork is not told when what it inherited is freed. */
    after_free();
}

static void rest(void)
{
    fl_bypass_free_lists(false);
    /* Hooks are taken out only while one GIL keeps everybody else from changing them. */
    if (room() <= ROOM_TO_REST &&
        fl_python_api.newest_interpreter() == fl_python_api.main_interpreter()) {
        fl_sample_objects(false);
        policy.hooked = false;
    }
}

static void after_sample(void)
{
    int64_t objects = fl_heap_object_bytes();
    note_level(&policy.objects, objects, SAMPLING_NOISE + objects / 32);
    if (++policy.samples < policy.round_length)
        return;
    end_round(&policy.arenas, held);
    end_round(&policy.objects, objects);
    policy.calm = !policy.grew;
    policy.grew = false;
    policy.samples = 0;
    if (policy.calm)
        rest();
}

void fl_after_object_sampled(void)
{
    decide(after_sample);
}

void fl_after_object_freed(void)
{
    decide(after_free);
}

static bool is_arena(size_t size)
{
    return size == SMALLEST_ARENA || size == LARGEST_ARENA;
}

static void *take_arena(void *context, size_t size)
{
    if (!is_arena(size))
        return plain.alloc(context, size);
    fl_heap_expect_arena(true);
    void *arena = plain.alloc(context, size);
    fl_heap_expect_arena(false);
    if (arena) {
        held += (int64_t)size;
        decide(after_new_arena);
    }
    return arena;
}

static void return_arena(void *context, void *arena, size_t size)
{
    fl_python_await_visitors();
    fl_forget_readable((uintptr_t)arena, size);
    plain.free(context, arena, size);
    if (is_arena(size))
        held -= (int64_t)size;
}

void fl_watch_arenas(void)
{
    const struct fl_python_runtime *python = fl_own_python();
    fl_python_api.get_arena_allocator(&plain);
    struct fl_python_arena_allocator hooks = { plain.context, take_arena, return_arena };
    fl_python_api.set_arena_allocator(&hooks);
    if (python->layout.minor >= 12)
        resettable = memmem(fl_python_pointer(python->address), RUNTIME_HEAD, &hooks, sizeof hooks);
}

static void after_restart(void)
{
    resettable->free = return_arena;
    resettable->alloc = take_arena;
    policy.hooked = false;
    policy.arenas.ceiling = 0;
}

void fl_keep_watching_arenas(void)
{
    if (resettable && resettable->alloc == plain.alloc && resettable->free == plain.free)
        decide(after_restart);
}
