#include "recorder/heap/block_readings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/io.h"
#include "sources/procfs.h"

/* Readings may take a five-hundredth of the time, and 100 ms at once. */
#define BUDGET_DIVISOR 500
#define BURST (100 * FL_MILLISECOND * BUDGET_DIVISOR)
#define LONGEST_READING (20 * FL_MILLISECOND)

enum {
    MOST_AT_ONCE = 2048
};

static void read_blocks(struct fl_task *task)
{
    struct fl_block_reading *reading = (struct fl_block_reading *)task;
    int64_t start = fl_read_clock(CLOCK_THREAD_CPUTIME_ID);
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/pagemap", reading->pid);
    int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    reading->denied = pagemap < 0 && errno != EMFILE && errno != ENFILE;
    for (size_t i = 0; i < reading->count && pagemap >= 0; i++) {
        struct fl_read_block *block = &reading->blocks[i];
        block->valid = fl_pagemap_touched(pagemap, block->address, block->size, block->shared,
                                          &block->touched);
        if (i % 16 == 15 && fl_read_clock(CLOCK_THREAD_CPUTIME_ID) - start > LONGEST_READING)
            break;
    }
    fl_close(&pagemap);
    struct fl_stat stat;
    reading->dying = !fl_read_stat(reading->pid, &stat) || stat.dying || stat.exiting;
    reading->cost = fl_read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
}

static void release(struct fl_task *task)
{
    free(task);
}

struct fl_block_reading *fl_block_reading_create(size_t room)
{
    struct fl_block_reading *reading =
        calloc(1, sizeof *reading + room * sizeof reading->blocks[0]);
    if (reading)
        reading->task = (struct fl_task){ .run = read_blocks, .release = release };
    return reading;
}

static int larger_first(const void *a, const void *b)
{
    int64_t left = ((const struct fl_read_block *)a)->size;
    int64_t right = ((const struct fl_read_block *)b)->size;
    return (left < right) - (left > right);
}

/* The size from which on no more than MOST_AT_ONCE blocks are wanted, unless they are all alike. */
static int64_t smallest_taken(const struct fl_known_blocks *blocks, size_t *count)
{
    size_t by_bits[64] = { 0 };
    for (size_t i = 0; i < blocks->count; i++)
        if (blocks->items[i].wanted)
            by_bits[63 - __builtin_clzll((uint64_t)blocks->items[i].size)]++;
    int bits = 63;
    for (*count = 0; bits > 0 && (!*count || *count + by_bits[bits - 1] <= MOST_AT_ONCE);)
        *count += by_bits[--bits];
    *count = (size_t)fl_min((int64_t)*count, MOST_AT_ONCE);
    return INT64_C(1) << bits;
}

struct fl_block_reading *fl_block_reader_ask(struct fl_block_reader *reader, pid_t pid,
                                             struct fl_known_blocks *blocks, int64_t now)
{
    if (reader->owed_until - now > BURST)
        return NULL;
    size_t count;
    int64_t smallest = smallest_taken(blocks, &count);
    if (!count || (!reader->background && !(reader->background = fl_background_create())))
        return NULL;
    struct fl_block_reading *reading = fl_block_reading_create(count);
    if (!reading)
        return NULL;
    reading->pid = pid;
    for (uint32_t place = 0; place < blocks->count && reading->count < count; place++) {
        const struct fl_known_block *block = &blocks->items[place];
        if (block->wanted && block->size >= smallest)
            reading->blocks[reading->count++] = (struct fl_read_block){
                .address = block->address,
                .size = block->size,
                .place = place,
                .serial = block->serial,
                .shared = block->shared,
            };
    }
    qsort(reading->blocks, reading->count, sizeof reading->blocks[0], larger_first);
    fl_background_submit(reader->background, &reading->task);
    return reading;
}

bool fl_block_reader_is_idle(const struct fl_block_reader *reader, int64_t now)
{
    return reader->owed_until - now < BURST / 4;
}

void fl_block_reader_collect(struct fl_block_reader *reader, int64_t now)
{
    for (struct fl_task *task;
         reader->background && (task = fl_background_collect(reader->background));) {
        struct fl_block_reading *reading = (struct fl_block_reading *)task;
        reader->owed_until = fl_max(reader->owed_until, now) + reading->cost * BUDGET_DIVISOR;
        reading->done = true;
        if (reading->abandoned)
            release(task);
    }
}

void fl_block_reader_close(struct fl_block_reader *reader)
{
    fl_background_abandon(reader->background);
}

void fl_block_reading_free(struct fl_block_reading *reading)
{
    if (reading && reading->done)
        release(&reading->task);
    else if (reading)
        reading->abandoned = true;
}
