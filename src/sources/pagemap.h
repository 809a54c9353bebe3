/* How much of a range of a process's memory has been touched, from /proc/PID/pagemap.
 * Reading it waits for the process's memory map. */
#ifndef FL_PAGEMAP_H
#define FL_PAGEMAP_H
#include <stdbool.h>
#include <stdint.h>

/* In bytes. A page that a fork shares and one that was only read look alike: each is in `most` but
 * not in `least`. */
struct fl_touched {
    int64_t least, most;
};

/* Exact up to 16,384 pages. A larger range is sampled, at a bounded cost, and is exact only if its
 * touched pages lie in a few long runs. False if the file can't be read. */
bool fl_pagemap_touched(int pagemap, uint64_t address, int64_t size, bool shared,
                        struct fl_touched *touched);
#endif
