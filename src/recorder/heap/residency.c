#include "recorder/heap/residency.h"

#include <stdlib.h>

/* Up to this size malloc hands out memory that was touched in an earlier life. */
#define LARGEST_REUSED (32 * FL_MIB)
/* A lighter block is read only if it lives on, and then with others. */
#define READ_AT_ONCE (4 * FL_MIB)
#define LARGEST_HEADER (128 * FL_KIB)
#define RISE_FOR_SWEEP FL_MIB
#define FALL_FOR_SWEEP (2 * FL_MIB)
/* Less growth than this may be anything. */
#define TELLING_GROWTH (8 * FL_MIB)

enum {
    YOUNG_LOOKS = 3,
    LOOKS_PER_BATCH = 8,
    LONGEST_REST = 100, /* looks */
};

/* The blocks of one side that are not wholly touched. */
struct candidates {
    struct fl_known_block **items;
    size_t count, capacity;
};

static int64_t scaled(const struct fl_known_block *block, int64_t bytes)
{
    return bytes >= block->size
               ? block->weight
               : (int64_t)((double)block->weight * (double)bytes / (double)block->size);
}

static int64_t loose(const struct fl_ledger *ledger, const struct fl_balance *side)
{
    return fl_max(ledger->unexplained - side->inherited, 0);
}

static void take_reading(struct fl_residency *residency, const struct fl_look *look,
                         const struct fl_block_reading *reading, const struct fl_read_block *read)
{
    struct fl_known_block *block = &residency->blocks.items[read->place];
    if (!read->valid || !block->site || block->serial != read->serial)
        return;
    struct fl_ledger *ledger = &residency->ledgers[block->shared];
    int64_t least = scaled(block, read->touched.least), most = scaled(block, read->touched.most);
    int64_t touched = fl_min(fl_max(block->touched, least), most);
    if (look->has_forked && most - touched <= loose(ledger, &look->sides[block->shared]))
        touched = most;
    if (reading->dying)
        touched = fl_max(touched, block->touched);
    int64_t correction = touched - block->touched;
    ledger->unexplained -= correction;
    if (block->readings && llabs(correction) > block->weight / 4 && !block->gain)
        residency->sweep_rest = residency->next_sweep = 0;
    block->gain = fl_max(block->gain + correction, 0);
    block->touched = touched;
    block->readings += block->readings < UINT8_MAX;
    block->wanted = false;
    block->final = reading->final;
}

static void give(struct fl_known_block *block, int64_t most, int64_t *room)
{
    int64_t bytes = fl_max(fl_min(fl_min(most, fl_block_untouched(block)), *room), 0);
    block->touched += bytes;
    block->gain += bytes;
    *room -= bytes;
}

static int lighter_first(const void *a, const void *b)
{
    int64_t left = (*(struct fl_known_block *const *)a)->weight;
    int64_t right = (*(struct fl_known_block *const *)b)->weight;
    return (left > right) - (left < right);
}

/* Within one look, only the order of peaks and of sites tells which came later. */
static int newer_first(const void *a, const void *b)
{
    const struct fl_known_block *left = *(struct fl_known_block *const *)a;
    const struct fl_known_block *right = *(struct fl_known_block *const *)b;
    if (left->age != right->age)
        return left->age - right->age;
    if (left->born != right->born)
        return left->born < right->born ? 1 : -1;
    return right->site - left->site;
}

static bool is_unread(const struct fl_known_block *block)
{
    return !block->readings && block->age < YOUNG_LOOKS;
}

/* Most blocks are filled as soon as they are made, so those that fit are taken to be full. */
static void fill_new(const struct candidates *candidates, int64_t *room, int64_t reusable)
{
    qsort((void *)candidates->items, candidates->count, sizeof(struct fl_known_block *),
          lighter_first);
    for (size_t i = 0; i < candidates->count; i++) {
        struct fl_known_block *block = candidates->items[i];
        int64_t missing = fl_block_untouched(block);
        bool may_reuse = block->size <= LARGEST_REUSED && !block->shared && !block->age;
        if (!is_unread(block) || missing > fl_max(*room, 0) + (may_reuse ? reusable : 0))
            continue;
        give(block, missing, room);
        give(block, missing, &reusable);
    }
}

/* The block that was being filled before a new one was made has most likely been finished. */
static void finish_filling(const struct candidates *candidates, int64_t *room)
{
    for (size_t i = 0; i < candidates->count; i++) {
        struct fl_known_block *block = candidates->items[i];
        int64_t missing = fl_block_untouched(block);
        bool just_begun = block->age < YOUNG_LOOKS && block->gain > LARGEST_HEADER;
        if (missing <= *room + *room / 16 && (just_begun || missing <= 3 * block->gain))
            give(block, missing, room);
    }
}

/* With nothing to go by, light blocks count as small ones do. */
static void presume_light(const struct candidates *candidates, int64_t unseen)
{
    for (size_t i = 0; i < candidates->count && unseen; i++)
        if (!candidates->items[i]->readings && candidates->items[i]->size < READ_AT_ONCE)
            give(candidates->items[i], unseen, &unseen);
}

/* Growth that nothing new explains is an old block's only if no other site can have taken it. */
static void fill_old(const struct candidates *candidates, int64_t *room)
{
    struct fl_known_block *only = NULL;
    for (size_t i = 0; i < candidates->count && *room >= TELLING_GROWTH; i++) {
        struct fl_known_block *block = candidates->items[i];
        if (fl_block_untouched(block) < *room / 2)
            continue;
        if (only && only->site != block->site)
            return;
        only = only ? only : block;
    }
    if (only)
        give(only, *room, room);
}

static bool may_be_filling(const struct fl_known_block *block)
{
    return block->age < YOUNG_LOOKS && block->weight >= READ_AT_ONCE &&
           fl_block_untouched(block) >= READ_AT_ONCE / 4 &&
           (!block->readings || block->touched > LARGEST_HEADER);
}

static bool several_sites_may_be_filling(const struct candidates *candidates)
{
    uint16_t site = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        if (!may_be_filling(candidates->items[i]))
            continue;
        if (site && site != candidates->items[i]->site)
            return true;
        site = candidates->items[i]->site;
    }
    return false;
}

/* `gain` holds the last look's on entry, and this one's on return. */
static void give_out(const struct fl_residency *residency, const struct candidates *candidates,
                     const struct fl_look *look, int64_t *room, int64_t reusable)
{
    for (size_t i = 0; i < candidates->count; i++) {
        struct fl_known_block *block = candidates->items[i];
        int64_t pace = block->gain;
        block->gain = 0;
        give(block, pace, room);
    }
    fill_new(candidates, room, reusable);
    finish_filling(candidates, room);
    presume_light(candidates, look->unseen);
    /* No reading will mend a last guess. Only an OOM kill suggests that the newest was filling. */
    if (*room <= 0 || (look->last && !look->ran_out && several_sites_may_be_filling(candidates)))
        return;
    qsort((void *)candidates->items, candidates->count, sizeof(struct fl_known_block *),
          newer_first);
    for (size_t i = 0; i < candidates->count; i++)
        if (is_unread(candidates->items[i]))
            give(candidates->items[i], *room, room);
    /* A header's page is no sign that a block is being filled. */
    for (size_t i = 0; i < candidates->count; i++) {
        struct fl_known_block *block = candidates->items[i];
        if (block->gain > *room / 64 || (block->age < YOUNG_LOOKS && block->readings < 2))
            give(block, *room, room);
    }
    if (residency->blind || (look->last && !look->guessed))
        fill_old(candidates, room);
}

/* If a heavy block that may be filling is left unfilled, the growth may have been its. Then nothing
 * new is blamed until it has been read. */
static void withhold_guesses(const struct candidates *candidates)
{
    bool doubtful = false;
    for (size_t i = 0; i < candidates->count; i++)
        doubtful |= may_be_filling(candidates->items[i]);
    for (size_t i = 0; i < candidates->count && doubtful; i++) {
        struct fl_known_block *block = candidates->items[i];
        block->withheld |= !block->age && block->touched;
        block->wanted |= block->withheld;
    }
}

static void settle(struct fl_residency *residency, const struct fl_look *look, bool shared)
{
    const struct fl_balance *side = &look->sides[shared];
    struct fl_ledger *ledger = &residency->ledgers[shared];
    struct candidates candidates = { 0 };
    bool will_read = !look->last && !residency->blind;
    int64_t known = side->small;
    for (size_t i = 0; i < residency->blocks.count; i++) {
        struct fl_known_block *block = &residency->blocks.items[i];
        if (!block->site || block->shared != shared)
            continue;
        known += block->touched;
        block->withheld &= is_unread(block) && will_read;
        if (!fl_block_untouched(block))
            block->gain = 0;
        else if (!block->final &&
                 FL_RESERVE(candidates.items, candidates.capacity, candidates.count + 1))
            candidates.items[candidates.count++] = block;
    }
    /* A reading that was taken late has already found some of the growth. */
    int64_t before = fl_max(ledger->unexplained, fl_min(ledger->at_sweep, side->inherited));
    int64_t room = side->held - known - before;
    int64_t reusable = fl_max(loose(ledger, side) + fl_min(room, 0), 0), given = 0;
    for (size_t i = 0; i < candidates.count; i++)
        given -= candidates.items[i]->touched;
    if (candidates.count)
        give_out(residency, &candidates, look, &room, reusable);
    for (size_t i = 0; i < candidates.count; i++)
        given += candidates.items[i]->touched;
    if (will_read)
        withhold_guesses(&candidates);
    ledger->unexplained = side->held - known - given;
    ledger->held = side->held;
    free((void *)candidates.items);
}

void fl_residency_update(struct fl_residency *residency, const struct fl_look *look,
                         const struct fl_block_reading *reading)
{
    if (!residency->begun)
        residency->ledgers[0].unexplained = residency->ledgers[0].at_sweep =
            look->sides[0].inherited;
    residency->begun = true;
    residency->withheld = 0;
    residency->blind |= reading && reading->denied;
    for (size_t i = 0; reading && i < reading->count; i++)
        take_reading(residency, look, reading, &reading->blocks[i]);
    settle(residency, look, false);
    settle(residency, look, true);
    for (size_t i = 0; i < residency->blocks.count; i++) {
        struct fl_known_block *block = &residency->blocks.items[i];
        block->age += block->age < UINT8_MAX;
        residency->withheld += block->touched - fl_block_blamed(block);
    }
}

static bool is_in_doubt(const struct fl_known_block *block, bool batch_due)
{
    if (!block->readings)
        return block->weight >= READ_AT_ONCE || (block->age > 1 && batch_due);
    return fl_block_untouched(block) && (block->gain > 0 || block->readings < 2);
}

void fl_residency_choose(struct fl_residency *residency, bool spare_time, bool all)
{
    bool rose[2] = { 0 }, fell[2] = { 0 }, swept[2] = { 0 };
    bool rested = ++residency->looks >= residency->next_sweep;
    bool batch_due = residency->looks % LOOKS_PER_BATCH == 2;
    residency->unsettled = false;
    for (size_t side = 0; side < 2 && !residency->blind; side++) {
        struct fl_ledger *ledger = &residency->ledgers[side];
        int64_t drift = ledger->unexplained - ledger->at_sweep;
        rose[side] = drift >= RISE_FOR_SWEEP;
        fell[side] = all || drift <= -FALL_FOR_SWEEP;
        residency->unsettled |= rose[side] || fell[side];
        swept[side] = spare_time && (rose[side] || fell[side]) &&
                      (all || rested || llabs(drift) >= fl_max(TELLING_GROWTH, ledger->held / 8));
        if (!swept[side])
            continue;
        ledger->at_sweep = ledger->unexplained;
        residency->sweep_rest =
            (uint64_t)fl_min(2 * (int64_t)residency->sweep_rest + 1, LONGEST_REST);
        residency->next_sweep = residency->looks + residency->sweep_rest;
    }
    for (size_t i = 0; i < residency->blocks.count && !residency->blind; i++) {
        struct fl_known_block *block = &residency->blocks.items[i];
        if (!block->site)
            continue;
        /* A few large reservations cost little, and are where most can go wrong. */
        bool afforded = swept[block->shared] || fl_block_untouched(block) >= LARGEST_REUSED;
        block->wanted |= is_in_doubt(block, batch_due) ||
                         (swept[block->shared] && fell[block->shared]) ||
                         (afforded && rose[block->shared] && fl_block_untouched(block));
        residency->unsettled |= block->wanted || !block->readings;
    }
}
