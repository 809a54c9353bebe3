#include "recorder/intake/counters.h"

#include <stdlib.h>
#include <string.h>

#include "recording/schema.h"

#define MAX_COUNTERS 1024
/* 2,000 values a second, after the first 100,000. */
#define VALUE_COST (500 * FL_MICROSECOND)
#define BURST (100000 * VALUE_COST)

struct point {
    int64_t time, value;
};

struct fl_counter {
    char *name;
    uint32_t track;
    bool holding;
    int64_t written_until;
    struct point last, least, greatest;
};

uint32_t fl_counters_find(struct fl_counters *counters, const char *name)
{
    for (size_t i = 0; i < counters->count; i++)
        if (strcmp(counters->items[i].name, name) == 0)
            return (uint32_t)i + 1;
    if (counters->count == MAX_COUNTERS ||
        !FL_RESERVE(counters->items, counters->capacity, counters->count + 1))
        return 0;
    char *copy = strdup(name);
    if (!copy)
        return 0;
    counters->items[counters->count++] = (struct fl_counter){
        .name = copy,
        .track = fl_writer_track(counters->writer, "counter", counters->process,
                                 FL_ATTRS(FL_TEXT("name", name))),
        .last.time = FL_UNKNOWN,
    };
    return (uint32_t)counters->count;
}

static void write_point(struct fl_counters *counters, struct fl_counter *counter,
                        struct point point)
{
    counter->written_until = fl_max(counter->written_until, point.time);
    fl_writer_row(counters->writer, counter->track, &fl_counter_layout, counter->written_until,
                  &point.value);
}

static void flush(struct fl_counters *counters, struct fl_counter *counter)
{
    if (!counter->holding)
        return;
    counter->holding = false;
    bool rose = counter->least.time <= counter->greatest.time;
    struct point first = rose ? counter->least : counter->greatest;
    struct point second = rose ? counter->greatest : counter->least;
    if (first.value != second.value && first.value != FL_UNKNOWN)
        write_point(counters, counter, first);
    if (second.value != counter->last.value && second.value != FL_UNKNOWN)
        write_point(counters, counter, second);
    write_point(counters, counter, counter->last);
}

void fl_counters_set(struct fl_counters *counters, uint32_t number, int64_t time, double value)
{
    struct fl_counter *counter = &counters->items[number - 1];
    struct point point = { time, fl_real_to_number(value) };
    /* Threads are drained in turn, so a value may arrive after a newer one. */
    bool newest = time >= counter->last.time;
    if (newest)
        counter->last = point;
    if (newest && !counter->holding &&
        fl_allowance_take(&counters->allowance, time, VALUE_COST, BURST)) {
        write_point(counters, counter, point);
        return;
    }
    if (!counter->holding || counter->least.value == FL_UNKNOWN)
        counter->least = counter->greatest = point;
    else if (point.value > counter->greatest.value)
        counter->greatest = point;
    else if (point.value < counter->least.value && point.value != FL_UNKNOWN)
        counter->least = point;
    counter->holding = counters->holding = true;
}

void fl_counters_flush(struct fl_counters *counters)
{
    for (size_t i = 0; counters->holding && i < counters->count; i++)
        flush(counters, &counters->items[i]);
    counters->holding = false;
}

void fl_counters_close(struct fl_counters *counters, int64_t importance)
{
    fl_counters_flush(counters);
    for (size_t i = 0; i < counters->count; i++) {
        fl_writer_retire(counters->writer, counters->items[i].track, importance);
        free(counters->items[i].name);
    }
    free(counters->items);
}
