#include "views/documents/flames/scales.h"

#include <stdlib.h>

/* A call's grade rises by 4 each time that its total doubles. */
enum {
    USERS_BONUS = 20,
    BLAMED = 64 * 4 + USERS_BONUS,
    GRADES,
};

int fl_scales_begin(struct fl_scales *scales, struct fl_calls *calls)
{
    *scales = (struct fl_scales){ calls, calloc(calls->count + 1, sizeof *scales->places),
                                  calloc(calls->count + 1, sizeof *scales->pans), 0 };
    if (calls->failed || !scales->places || !scales->pans)
        return -ENOMEM;
    fl_scales_empty(scales);
    return 0;
}

void fl_scales_free(struct fl_scales *scales)
{
    free(scales->places);
    free(scales->pans);
}

void fl_scales_empty(struct fl_scales *scales)
{
    for (size_t i = 0; i < scales->count; i++)
        scales->places[scales->pans[i].call] = 0;
    scales->pans[0] = (struct fl_pan){ .call = FL_ROOT_CALL };
    scales->places[FL_ROOT_CALL] = 1;
    scales->count = 1;
}

static void add_pans(struct fl_scales *scales, uint32_t call)
{
    const struct fl_call *calls = scales->calls->items;
    uint32_t first = (uint32_t)scales->count, known = call;
    for (; !scales->places[known]; known = calls[known].caller)
        scales->count++;
    for (uint32_t place = (uint32_t)scales->count; place-- > first; call = calls[call].caller) {
        uint32_t caller = place > first ? place - 1 : scales->places[known] - 1;
        scales->pans[place] = (struct fl_pan){ .call = call, .caller = caller };
        scales->places[call] = place + 1;
    }
}

void fl_scales_add(struct fl_scales *scales, uint32_t call, int64_t amount)
{
    if (!scales->places[call])
        add_pans(scales, call);
    struct fl_pan *pan = &scales->pans[scales->places[call] - 1];
    pan->own = fl_saturated_sum(pan->own, amount);
}

static uint16_t grade_of(const struct fl_calls *calls, const struct fl_pan *pan)
{
    const struct fl_call_frame *frame = &calls->frames[calls->items[pan->call].frame];
    if (frame->finding >= 0)
        return BLAMED;
    int bits = 63 - __builtin_clzll((uint64_t)pan->total);
    int quarters = bits < 2 ? 0 : (int)(pan->total >> (bits - 2) & 3);
    return (uint16_t)(4 * bits + quarters + (frame->is_users ? USERS_BONUS : 0));
}

/* A call that only passes all on to one callee is not listed, and is free. */
static bool counts(const struct fl_pan *pan)
{
    return pan->own > 0 || pan->callees > 1;
}

/* No caller gets a lower grade than its callees. */
static void weigh(struct fl_scales *scales, size_t by_grade[static GRADES])
{
    for (struct fl_pan *pan = scales->pans; pan < scales->pans + scales->count; pan++) {
        pan->total = pan->shown = fl_max(pan->own, 0);
        pan->grade = pan->callees = 0;
    }
    for (struct fl_pan *pan = scales->pans + scales->count; --pan > scales->pans;) {
        if (!pan->total)
            continue;
        struct fl_pan *caller = &scales->pans[pan->caller];
        pan->grade = (uint16_t)fl_max(pan->grade, grade_of(scales->calls, pan));
        by_grade[pan->grade] += counts(pan);
        caller->total = fl_saturated_sum(caller->total, pan->total);
        caller->grade = (uint16_t)fl_max(caller->grade, pan->grade);
        caller->callees += caller->callees < 2;
    }
}

static void prune(struct fl_scales *scales, size_t room)
{
    size_t by_grade[GRADES] = { 0 };
    weigh(scales, by_grade);
    int lowest = GRADES - 1;
    for (; lowest > 0 && by_grade[lowest] <= room; lowest--)
        room -= by_grade[lowest];
    fl_calls_number(scales->calls, FL_ROOT_CALL);
    for (uint32_t place = 1; place < scales->count; place++) {
        struct fl_pan *pan = &scales->pans[place];
        pan->holder = scales->pans[pan->caller].holder;
        if (pan->total && pan->holder == pan->caller &&
            (pan->grade > lowest || (pan->grade == lowest && room))) {
            room -= pan->grade == lowest && counts(pan);
            pan->holder = place;
            fl_calls_number(scales->calls, pan->call);
        } else if (pan->shown) {
            int64_t *held = &scales->pans[pan->holder].shown;
            *held = fl_saturated_sum(*held, pan->shown);
            pan->shown = 0;
        }
    }
}

void fl_scales_write(struct fl_scales *scales, size_t limit, bool as_seconds, struct fl_json *json)
{
    void (*write)(struct fl_json *, const char *, int64_t) =
        as_seconds ? fl_json_seconds : fl_json_integer;
    prune(scales, limit);
    write(json, "total", scales->pans->total);
    fl_json_open(json, "calls", '[');
    for (const struct fl_pan *pan = scales->pans; pan < scales->pans + scales->count; pan++)
        if (pan->shown)
            fl_json_integer(json, NULL, scales->calls->items[pan->call].written);
    fl_json_close(json, ']');
    fl_json_open(json, "amounts", '[');
    for (const struct fl_pan *pan = scales->pans; pan < scales->pans + scales->count; pan++)
        if (pan->shown)
            write(json, NULL, pan->shown);
    fl_json_close(json, ']');
}
