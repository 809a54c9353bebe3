#include "symbols/backlog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"

/* A library's lines are welcome, but not at any price. */
#define LIBRARY_ROOM (16 * FL_MIB)

enum {
    MOST_FRAMES = 65536,
    MOST_MODULES = 4096,
};

void fl_backlog_free(struct fl_backlog *backlog)
{
    for (size_t i = 0; i < backlog->count; i++) {
        free(backlog->modules[i].path);
        free(backlog->modules[i].build_id);
        free(backlog->modules[i].frames);
    }
    free(backlog->modules);
    fl_dictionary_free(&backlog->keys);
}

static struct fl_waiting_module *find_module(struct fl_backlog *backlog,
                                             const struct fl_module *module)
{
    char key[PATH_MAX + FL_BUILD_ID_SIZE];
    int len = snprintf(key, sizeof key, "%s%s", module->build_id, module->path);
    if (len >= (int)sizeof key ||
        !FL_RESERVE(backlog->modules, backlog->capacity, backlog->count + 1))
        return NULL;
    uint32_t id = fl_dictionary_id(&backlog->keys, key, (size_t)len, backlog->count < MOST_MODULES);
    if (id != backlog->count)
        return id == FL_NO_ID ? NULL : &backlog->modules[id];
    struct fl_waiting_module *added = &backlog->modules[backlog->count++];
    *added = (struct fl_waiting_module){
        .path = strdup(module->path),
        .build_id = strdup(module->build_id),
        .author = fl_module_author(module->path),
    };
    added->hopeless = !added->path || !added->build_id;
    return added;
}

void fl_backlog_add(struct fl_backlog *backlog, pid_t pid, const struct fl_module *module,
                    uint64_t offset, uint32_t id)
{
    if (backlog->frames == MOST_FRAMES || !*module->path || *module->path == '[')
        return;
    struct fl_waiting_module *waiting = find_module(backlog, module);
    if (!waiting || waiting->hopeless ||
        !FL_RESERVE(waiting->frames, waiting->capacity, waiting->count + 1))
        return;
    if (waiting->pid != pid)
        waiting->seen_at = fl_read_clock(CLOCK_REALTIME);
    waiting->pid = pid;
    waiting->frames[waiting->count++] = (struct fl_waiting_frame){ offset, id, false };
    waiting->nameless++;
    backlog->frames++;
}

/* 0 if its lines are not to be tried. */
static int64_t room_for(const struct fl_waiting_module *module, int64_t room)
{
    if (module->author != FL_AUTHOR_USER)
        room = module->author == FL_AUTHOR_LIBRARY ? fl_min(room, LIBRARY_ROOM) : 0;
    return room / 2 >= module->too_little ? room : 0;
}

struct fl_waiting_module *fl_backlog_next(const struct fl_backlog *backlog, int64_t room,
                                          int64_t now)
{
    struct fl_waiting_module *best = NULL;
    for (size_t i = 0; i < backlog->count && backlog->frames; i++) {
        struct fl_waiting_module *module = &backlog->modules[i];
        bool ready = module->nameless || (module->count && room_for(module, room));
        if (ready && module->rests_until <= now && (!best || module->author > best->author))
            best = module;
    }
    return best;
}

static int by_offset(const void *a, const void *b)
{
    const struct fl_waiting_frame *left = a, *right = b;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

static int nameless_first(const void *a, const void *b)
{
    return ((const struct fl_waiting_frame *)a)->has_function -
           ((const struct fl_waiting_frame *)b)->has_function;
}

void fl_backlog_request(struct fl_waiting_module *module, int64_t room,
                        struct fl_naming_request *request)
{
    room = room_for(module, room);
    size_t count =
        (size_t)fl_min((int64_t)(room ? module->count : module->nameless), FL_MOST_ASKED);
    *request = (struct fl_naming_request){
        .pid = module->pid, .count = (uint32_t)count, .seen_at = module->seen_at, .room = room
    };
    snprintf(request->path, sizeof request->path, "%s", module->path);
    snprintf(request->build_id, sizeof request->build_id, "%s", module->build_id);
    qsort(module->frames, module->count, sizeof *module->frames, nameless_first);
    qsort(module->frames, count, sizeof *module->frames, by_offset);
    for (size_t i = 0; i < count; i++)
        request->offsets[i] = module->frames[i].offset;
}

static void drop_first(struct fl_backlog *backlog, struct fl_waiting_module *module, size_t count)
{
    for (size_t i = 0; i < count; i++)
        module->nameless -= !module->frames[i].has_function;
    module->count -= count;
    backlog->frames -= count;
    memmove(module->frames, module->frames + count, module->count * sizeof *module->frames);
    if (module->count)
        return;
    free(module->frames);
    module->frames = NULL;
    module->capacity = 0;
}

void fl_backlog_settle(struct fl_backlog *backlog, struct fl_waiting_module *module,
                       const struct fl_naming_request *request, enum fl_naming_outcome outcome)
{
    if (outcome == FL_NO_ROOM)
        module->too_little = fl_max(module->too_little, request->room);
    if (outcome != FL_NO_ROOM || module->author != FL_AUTHOR_USER) {
        drop_first(backlog, module, request->count);
        return;
    }
    for (size_t i = 0; i < request->count; i++) {
        module->nameless -= !module->frames[i].has_function;
        module->frames[i].has_function = true;
    }
}

void fl_backlog_fail(struct fl_backlog *backlog, struct fl_waiting_module *module,
                     const struct fl_naming_request *request)
{
    module->too_little = fl_max(module->too_little, request->room);
    module->hopeless = !request->room;
    if (module->hopeless)
        drop_first(backlog, module, module->count);
}
