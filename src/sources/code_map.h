/* Where another process has code, and from which files. Reading it may wait for its memory map. */
#ifndef FL_CODE_MAP_H
#define FL_CODE_MAP_H
#include <sys/types.h>

#include "base/buffer.h"
#include "recording/stacks.h"
#include "unwind/image.h"
#include "unwind/python_symbols.h"

struct fl_code_range {
    uint64_t start, end;
    uint64_t header; /* where its file starts, or 0 if it has none */
    size_t path;     /* an offset in the map's `paths` */
    /* The rest is filled in when the range is first found. */
    uint64_t checked_in; /* a round */
    const struct fl_module *module;
    uint64_t bias, image_end, frame_table;
    struct fl_export python_loop;
};

struct fl_code_map {
    pid_t pid;
    const struct fl_space *space;
    uint32_t generation; /* changes when it is read again */
    struct fl_code_range *ranges;
    size_t range_count, range_capacity;
    struct fl_buffer paths;
    struct fl_module **modules;
    size_t module_count, module_capacity;
    pid_t tid;
    uint64_t round, read_in;
    int64_t began_at, read_at;
};

/* Begins a round: within one, the map is read at most once, through the thread `tid`, and each
 * module is checked once to be what it was. */
void fl_code_map_begin(struct fl_code_map *map, pid_t tid);
/* NULL if `address` is not in code. The range lasts until the next call, and its module until the
 * map is freed. */
const struct fl_code_range *fl_code_map_find(struct fl_code_map *map, uint64_t address);
/* For a number that is seldom an address, and so no reason to doubt a recent map. */
bool fl_code_map_holds(struct fl_code_map *map, uint64_t address);
void fl_code_map_free(struct fl_code_map *map);
#endif
