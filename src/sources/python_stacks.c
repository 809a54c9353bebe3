#include "sources/python_stacks.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "sources/python_locations.h"
#include "unwind/python_runtime.h"
#include "unwind/unwinder.h"

enum {
    MOST_INTERPRETERS = 256,
    MOST_THREADS = 8192,
    THREAD_HEAD = 184, /* enough for the fields that we read, in every version */
    LARGEST_TID = 1 << 22,
    PAGE = 4096,
    SETTLED = 6, /* frames in a row that a second walk must find unchanged */
#ifdef __aarch64__
    PTHREAD_TID = 208, /* where glibc keeps it */
#else
    PTHREAD_TID = 720,
#endif
};

struct fl_python_stacks {
    struct fl_python_runtime runtime;
    struct fl_python_view view;
    struct fl_python_locations *locations;
    struct fl_python_frame frames[FL_MAX_STACK_DEPTH];
};

/* Asks only modules that hold code: reading a mapped data file would fault its pages in. */
static int find_runtime(pid_t pid, const struct fl_space *space, struct fl_python_runtime *runtime)
{
    char path[32], *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return errno == ENOENT ? -ESRCH : -errno;
    size_t capacity = 0;
    uint64_t header = 0, header_inode = 0;
    int result = -ENOENT;
    while (result == -ENOENT && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16);
        if (!(rest = strchr(rest, ' ')) || strlen(rest) < sizeof " r-xp ")
            continue;
        bool executable = rest[3] == 'x';
        uint64_t offset = strtoull(rest + 5, &rest, 16);
        uint64_t inode = *rest && (rest = strchr(rest + 1, ' ')) ? strtoull(rest, NULL, 10) : 0;
        if (inode && offset == 0)
            header = start, header_inode = inode;
        if (executable && header && inode == header_inode) {
            result = fl_python_recognise(space, header, runtime);
            header = 0;
        }
    }
    free(line);
    fclose(maps);
    return result;
}

int fl_python_stacks_open(pid_t pid, const struct fl_space *space, struct fl_python_stacks **out)
{
    struct fl_python_runtime runtime;
    int result = find_runtime(pid, space, &runtime);
    if (result != 0)
        return result;
    struct fl_python_stacks *stacks = malloc(sizeof *stacks);
    if (!stacks)
        return -ENOMEM;
    stacks->runtime = runtime;
    stacks->view = (struct fl_python_view){ space, &stacks->runtime.layout };
    stacks->locations = fl_python_locations_open(stacks->view);
    if (!stacks->locations) {
        free(stacks);
        return -ENOMEM;
    }
    *out = stacks;
    return 0;
}

void fl_python_stacks_close(struct fl_python_stacks *stacks)
{
    if (stacks)
        fl_python_locations_close(stacks->locations);
    free(stacks);
}

static int64_t tid_of(struct fl_python_view view, const unsigned char *state)
{
    int32_t tid = fl_python_int(state, view.layout->thread.tid), own;
    /* Early releases of 3.11 keep the parent's after a fork. */
    uint64_t pthread = fl_python_word(state, view.layout->thread.pthread);
    if (view.layout->minor <= 11 && fl_python_read(view, pthread, PTHREAD_TID, &own, sizeof own) &&
        own > 0 && own <= LARGEST_TID)
        return own;
    return tid > 0 ? tid : FL_UNKNOWN;
}

static bool has_frames(struct fl_python_view view, uint64_t state)
{
    struct fl_python_walk walk;
    return fl_python_walk_start(&walk, view, state) && walk.next;
}

struct thread_list {
    struct fl_python_thread *items;
    size_t count, capacity;
    uint64_t main_pthread;
};

/* A thread has a state in each interpreter that it has entered, and lends its id to those that it
 * is starting. Newer ones come first, so the first that has frames is the one that runs. */
static void add_thread(struct fl_python_view view, struct thread_list *list,
                       struct fl_python_thread thread)
{
    for (size_t i = 0; i < list->count && thread.tid != FL_UNKNOWN; i++) {
        if (list->items[i].tid != thread.tid)
            continue;
        if (!has_frames(view, list->items[i].state))
            list->items[i] = thread;
        return;
    }
    if (list->count < list->capacity)
        list->items[list->count++] = thread;
}

static int list_threads(struct fl_python_view view, uint64_t interpreter, struct thread_list *list)
{
    const struct fl_python_layout *layout = view.layout;
    uint64_t state;
    if (!fl_python_read(view, interpreter, layout->roots.threads, &state, sizeof state))
        return -EAGAIN;
    for (size_t i = 0; state && i < MOST_THREADS; i++) {
        unsigned char copy[THREAD_HEAD];
        if (!fl_python_read(view, state, 0, copy, sizeof copy) ||
            fl_python_word(copy, FL_INTERPRETER_OFFSET) != interpreter)
            return -EAGAIN;
        uint64_t pthread = fl_python_word(copy, layout->thread.pthread);
        if (pthread)
            add_thread(view, list,
                       (struct fl_python_thread){ state, tid_of(view, copy),
                                                  pthread == list->main_pthread });
        state = fl_python_word(copy, FL_NEXT_THREAD_OFFSET);
    }
    return 0;
}

int fl_python_stacks_threads(struct fl_python_stacks *stacks, struct fl_python_thread *threads,
                             size_t capacity)
{
    struct fl_python_view view = stacks->view;
    unsigned char roots[64];
    if (!fl_python_read(view, stacks->runtime.address, view.layout->roots.interpreters, roots,
                        sizeof roots))
        return -EFAULT;
    struct thread_list list = { threads, 0, capacity,
                                fl_python_word(roots, view.layout->main_thread) };
    uint64_t interpreter = fl_python_word(roots, 0);
    for (size_t i = 0; interpreter && i < MOST_INTERPRETERS; i++)
        if (list_threads(view, interpreter, &list) != 0 ||
            !fl_python_read(view, interpreter, view.layout->roots.next, &interpreter,
                            sizeof interpreter))
            return -EAGAIN;
    return (int)list.count;
}

/* The page that was read last. Since 3.11 a thread's frames lie side by side, so this saves most
 * reads, and shows them all as they were at one moment. */
struct window {
    struct fl_space space;
    const struct fl_space *beneath;
    uint64_t start, size;
    unsigned char bytes[PAGE];
};

static bool read_through(void *context, uint64_t address, void *out, size_t size)
{
    struct window *window = context;
    const struct fl_space *space = window->beneath;
    if (size <= sizeof address)
        return space->read(space->context, address, out, size);
    if (address < window->start || address + size > window->start + window->size) {
        /* Callers lie below. */
        window->start = fl_max((int64_t)(address / PAGE * PAGE), (int64_t)(address + size) - PAGE);
        window->size = address + size - window->start;
        if (!space->read(space->context, window->start, window->bytes, window->size)) {
            window->size = 0;
            return false;
        }
    }
    memcpy(out, window->bytes + (address - window->start), size);
    return true;
}

static bool start_walk(const struct fl_python_stacks *stacks, uint64_t thread,
                       struct window *window, struct fl_python_walk *walk)
{
    struct fl_python_view view = stacks->view;
    window->space = (struct fl_space){ read_through, window };
    window->beneath = view.space;
    window->start = window->size = 0;
    if (view.layout->minor >= 11)
        view.space = &window->space;
    return fl_python_walk_start(walk, view, thread);
}

static int take_frames(struct fl_python_stacks *stacks, uint64_t thread)
{
    struct window window;
    struct fl_python_walk walk;
    struct fl_python_frame frame;
    if (!start_walk(stacks, thread, &window, &walk))
        return -EAGAIN;
    size_t depth = 0;
    int result;
    while ((result = fl_python_walk_next(&walk, &frame)) > 0)
        stacks->frames[fl_place_of_frame(depth++)] = frame;
    if (result == -EFAULT)
        return -EAGAIN;
    return (int)fl_settle_places(stacks->frames, sizeof frame, depth);
}

static bool same_call(const struct fl_python_frame *a, const struct fl_python_frame *b)
{
    return a->address == b->address && a->code == b->code && !a->is_idle && !b->is_idle;
}

/* Walks again, and returns the innermost of the frames taken that is still there with all its
 * callers unmoved. Those inside it may have returned while we read them. */
static int first_steady(const struct fl_python_stacks *stacks, uint64_t thread, int count)
{
    struct window window;
    struct fl_python_walk walk;
    struct fl_python_frame frame;
    if (!start_walk(stacks, thread, &window, &walk))
        return -EAGAIN;
    int steady = -EAGAIN, last = -1, result;
    while ((result = fl_python_walk_next(&walk, &frame)) > 0) {
        int found = 0;
        while (found < count && !same_call(&stacks->frames[found], &frame))
            found++;
        if (found == count)
            steady = -EAGAIN;
        else if (steady < 0 || found != last + 1 ||
                 stacks->frames[found].instruction != frame.instruction)
            steady = found;
        else if (found - steady >= SETTLED)
            return steady;
        last = found;
    }
    return result == 0 && last == count - 1 ? steady : -EAGAIN;
}

int fl_python_stacks_read(struct fl_python_stacks *stacks, const struct fl_python_thread *thread,
                          struct fl_location calls[static FL_MAX_STACK_DEPTH])
{
    int count = take_frames(stacks, thread->state);
    if (count <= 0)
        return count;
    int first = first_steady(stacks, thread->state, count);
    /* Frames that are read one by one agree by chance more often. */
    if (first >= 0 && stacks->view.layout->minor < 11) {
        int again = first_steady(stacks, thread->state, count);
        first = again < 0 || again > first ? again : first;
    }
    if (first < 0)
        return first;
    return fl_python_locations_find(stacks->locations, stacks->frames + first,
                                    (size_t)(count - first), calls);
}
