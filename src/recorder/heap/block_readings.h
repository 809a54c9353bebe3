/* Reads in the background, and within a budget of time, how much of each block has been touched. */
#ifndef FL_BLOCK_READINGS_H
#define FL_BLOCK_READINGS_H
#include <sys/types.h>

#include "recorder/background.h"
#include "recorder/heap/known_blocks.h"
#include "sources/pagemap.h"

/* One process's. It is the asker's to free once `done`. */
struct fl_block_reading {
    struct fl_task task;
    pid_t pid;
    bool done, abandoned; /* the main thread's own */
    bool denied;
    bool dying; /* the kernel may have begun to take its pages */
    bool final; /* the process made it, as it ended */
    int64_t cost;
    size_t count;
    struct fl_read_block {
        uint64_t address;
        int64_t size;
        struct fl_touched touched;
        uint32_t place, serial;
        bool shared, valid;
    } blocks[];
};

/* Shared by all processes. Start with `{ 0 }`. */
struct fl_block_reader {
    struct fl_background *background;
    int64_t owed_until; /* the time by which what was spent will have been earned */
};

/* Asks about the blocks that are `wanted`, the largest first, as far as the budget goes. NULL if it
 * asked about none. */
struct fl_block_reading *fl_block_reader_ask(struct fl_block_reader *reader, pid_t pid,
                                             struct fl_known_blocks *blocks, int64_t now);
/* Whether there is time to spare for blocks that have probably not changed. */
bool fl_block_reader_is_idle(const struct fl_block_reader *reader, int64_t now);
/* Marks the readings that are done. */
void fl_block_reader_collect(struct fl_block_reader *reader, int64_t now);
void fl_block_reader_close(struct fl_block_reader *reader);

/* An empty one, with room for so many blocks; or NULL. */
struct fl_block_reading *fl_block_reading_create(size_t room);
/* Done or not. Accepts NULL. */
void fl_block_reading_free(struct fl_block_reading *reading);
#endif
