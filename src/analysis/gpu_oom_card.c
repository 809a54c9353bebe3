/* Where a card's memory was at an OOM. The allocator's figures and the free memory are of that very
 * moment; the driver's are of the reading nearest to it, and give way where they disagree. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/gpu_ooms.h"
#include "base/array.h"
#include "base/clock.h"

/* A reading so long after the OOM may still show the card as it was. One so long before it, which
 * a hung driver leaves, shows nothing. */
#define LATEST_READING (2 * FL_SECOND)
#define OLDEST_READING (60 * FL_SECOND)
/* A process with no more than this here, and tensors on another GPU, has only a context here. */
#define STRAY_TENSORS (64 * FL_MIB)
#define MESSAGE_ROUNDING (21 * FL_MIB) /* of four figures, each to a hundredth of a GiB */

struct device_row {
    int64_t time, free, reserved, others, processes;
};

/* What one process held, at the time of the device's reading. */
struct holding {
    int64_t used, reserved;
};

struct moment {
    struct fl_gpu_oom *oom;
    const struct fl_gpu_holder *holder; /* or NULL */
    struct device_row row;              /* `time` is FL_UNKNOWN without one */
    int64_t allocated, reserved;        /* at the OOM */
    const struct fl_gpu_holder **peers; /* all on its GPU, itself too */
    struct holding *holdings;
    size_t peer_count;
};

struct reading {
    const struct fl_facts *facts;
    struct moment *moments;
    size_t count;
};

static int64_t bytes_in(const struct fl_rows *rows, const char *column, size_t row)
{
    const int64_t *values = fl_rows_column(rows, column);
    return values ? fl_gpu_bytes(values[row]) : FL_UNKNOWN;
}

/* The index of the first row after `time`. */
static size_t first_after(const struct fl_rows *rows, int64_t time)
{
    size_t at = rows->count;
    while (at && rows->times[at - 1] > time)
        at = rows->times[0] > time ? 0 : at - 1;
    return at;
}

static int64_t misfit(const struct moment *moment, int64_t free)
{
    return free == FL_UNKNOWN ? INT64_MAX : llabs(free - fl_or(moment->oom->said.free, 0));
}

static void take_device_rows(struct moment *moment, const struct fl_rows *rows)
{
    int64_t time = moment->oom->time;
    size_t after = first_after(rows, time);
    for (size_t i = after ? after - 1 : 0; i < rows->count; i++) {
        struct device_row row = { rows->times[i], bytes_in(rows, "free", i),
                                  bytes_in(rows, "reserved", i), bytes_in(rows, "others", i),
                                  bytes_in(rows, "processes", i) };
        if (row.time - LATEST_READING > time ||
            row.time > fl_or(moment->oom->process->end, INT64_MAX))
            return;
        if (row.time >= time - OLDEST_READING && row.free != FL_UNKNOWN &&
            (row.time <= time || misfit(moment, row.free) < misfit(moment, moment->row.free)))
            moment->row = row;
    }
}

static void take_first(void *context, const struct fl_rows *rows)
{
    struct reading *reading = context;
    const struct fl_gpu *gpu = fl_gpu_of(&reading->facts->gpus, rows->track);
    for (struct moment *at = reading->moments; gpu && at < reading->moments + reading->count;
         at++) {
        if (gpu != at->oom->gpu)
            continue;
        /* Another recorder's track takes this process for a stranger. */
        if (strcmp(rows->layout->name, "device") == 0 &&
            rows->track->stream == at->oom->process->track->stream)
            take_device_rows(at, rows);
        size_t after = rows->track == at->oom->allocator ? first_after(rows, at->oom->time) : 0;
        if (after) {
            at->allocated = bytes_in(rows, "allocated", after - 1);
            at->reserved = bytes_in(rows, "reserved", after - 1);
        }
    }
}

static void take_second(void *context, const struct fl_rows *rows)
{
    struct reading *reading = context;
    const struct fl_gpu_holder *holder = fl_gpu_holder_of(&reading->facts->gpus, rows->track);
    for (struct moment *at = reading->moments; holder && at < reading->moments + reading->count;
         at++) {
        for (size_t i = 0; i < at->peer_count; i++) {
            size_t after =
                at->peers[i] == holder ? first_after(rows, fl_or(at->row.time, at->oom->time)) : 0;
            if (after && strcmp(rows->track->kind, "allocator") == 0)
                at->holdings[i].reserved = bytes_in(rows, "reserved", after - 1);
            else if (after)
                at->holdings[i].used = bytes_in(rows, "used", after - 1);
        }
    }
}

static int64_t size_of(const struct fl_gpu_holder *holder)
{
    return fl_max(holder->peak_used, holder->peak_reserved);
}

static const struct fl_gpu_holder *choose_holder(const struct fl_gpus *gpus,
                                                 const struct fl_gpu_oom *oom)
{
    const struct fl_gpu_holder *best = NULL;
    for (const struct fl_gpu_holder *at = gpus->holders; at < gpus->holders + gpus->holder_count;
         at++) {
        if (at->process != oom->process)
            continue;
        if (at->allocator && oom->said.ordinal != FL_UNKNOWN &&
            fl_attrs_number(at->allocator->attrs, "ordinal") == oom->said.ordinal)
            return at;
        best = !best || size_of(at) > size_of(best) ? at : best;
    }
    return best;
}

/* The only one that the job can have used. */
static const struct fl_gpu *only_gpu(const struct fl_gpus *gpus, const struct fl_node *node)
{
    const struct fl_gpu *only = NULL;
    for (enum fl_gpu_use least = FL_GPU_PERHAPS; least > FL_GPU_NOT_USED && !only; least--) {
        for (const struct fl_gpu *gpu = gpus->items; gpu < gpus->items + gpus->count; gpu++) {
            if (gpu->node != node || gpu->partitioned || gpu->use < least)
                continue;
            if (only)
                return NULL;
            only = gpu;
        }
    }
    return only;
}

static bool prepare(struct fl_analysis *analysis, struct moment *moment, struct fl_gpu_oom *oom)
{
    const struct fl_gpus *gpus = &analysis->facts.gpus;
    const struct fl_gpu_holder *holder =
        oom->allocator ? fl_gpu_holder_of(gpus, oom->allocator) : choose_holder(gpus, oom);
    *moment =
        (struct moment){ .oom = oom,
                         .holder = holder,
                         .row = { FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN },
                         .allocated = FL_UNKNOWN,
                         .reserved = FL_UNKNOWN };
    oom->gpu = holder ? holder->gpu : only_gpu(gpus, oom->process->node);
    if (holder && !oom->allocator)
        oom->allocator = holder->allocator;
    size_t count = 0;
    for (size_t i = 0; i < gpus->holder_count; i++)
        count += gpus->holders[i].gpu == oom->gpu;
    moment->peers = fl_analysis_allocate(analysis, count * sizeof(struct fl_gpu_holder *));
    moment->holdings = fl_analysis_allocate(analysis, count * sizeof *moment->holdings);
    if (!moment->peers || !moment->holdings)
        return false;
    for (size_t i = 0; i < gpus->holder_count; i++) {
        const struct fl_gpu_holder *peer = &gpus->holders[i];
        if (peer->gpu != oom->gpu ||
            (peer != holder && fl_or(peer->process->end, INT64_MAX) < oom->time))
            continue;
        moment->holdings[moment->peer_count] = (struct holding){ FL_UNKNOWN, FL_UNKNOWN };
        moment->peers[moment->peer_count++] = peer;
    }
    return true;
}

static bool is_stray(const struct fl_gpus *gpus, const struct fl_gpu_holder *peer)
{
    for (size_t i = 0; i < gpus->holder_count; i++)
        if (gpus->holders[i].process == peer->process && gpus->holders[i].gpu != peer->gpu &&
            (size_of(&gpus->holders[i]) / 2 > size_of(peer) ||
             (gpus->holders[i].peak_reserved > 0 && peer->peak_reserved <= STRAY_TENSORS)))
            return true;
    return false;
}

/* Returns what other recorders' processes held, which this one's took for strangers'. */
static int64_t count_siblings(struct fl_card *card, const struct moment *moment,
                              const struct fl_gpus *gpus)
{
    const struct fl_process_facts *process = moment->oom->process;
    int64_t elsewhere = 0;
    for (size_t i = 0; i < moment->peer_count; i++) {
        const struct fl_gpu_holder *peer = moment->peers[i];
        int64_t bytes = fl_max(moment->holdings[i].used, moment->holdings[i].reserved);
        if (peer == moment->holder || bytes <= 0)
            continue;
        card->siblings = fl_or(card->siblings, 0) + bytes;
        elsewhere += peer->process->track->stream != process->track->stream ? bytes : 0;
        if (is_stray(gpus, peer)) {
            card->strays += bytes;
            card->stray_count++;
        } else {
            card->sharer_count++;
            card->sharing_ranks += peer->process->rank != process->rank;
        }
    }
    return elsewhere;
}

/* Takes a part out of what is left. */
static int64_t take(int64_t *left, int64_t part)
{
    if (part == FL_UNKNOWN || *left == FL_UNKNOWN)
        return part;
    part = fl_min(fl_max(part, 0), *left);
    *left -= part;
    return part;
}

static int64_t less(int64_t whole, int64_t part)
{
    return whole == FL_UNKNOWN || part == FL_UNKNOWN ? FL_UNKNOWN : fl_max(whole - part, 0);
}

/* A message that does not know its own process has the pids of another namespace. */
static int64_t foreign_pid(const struct moment *moment)
{
    const struct fl_gpu_oom_text *said = &moment->oom->said;
    for (size_t i = 0; i < moment->peer_count; i++)
        if (moment->peers[i]->process->pid == said->largest_other)
            return FL_UNKNOWN;
    return said->own == FL_UNKNOWN ? FL_UNKNOWN : said->largest_other;
}

static void share_out(const struct moment *moment, const struct fl_gpus *gpus)
{
    struct fl_gpu_oom *oom = moment->oom;
    const struct fl_gpu_oom_text *said = &oom->said;
    const struct device_row *row = &moment->row;
    struct fl_card *card = &oom->card;
    int64_t total = oom->allocator ? fl_attrs_number(oom->allocator->attrs, "total") : FL_UNKNOWN;
    total = fl_or(fl_gpu_bytes(total), said->total);
    if (total == FL_UNKNOWN && oom->gpu)
        total = less(fl_gpu_bytes(oom->gpu->total), fl_or(row->reserved, 0));
    *card = (struct fl_card){ .total = total ? total : FL_UNKNOWN, .siblings = FL_UNKNOWN };

    bool exact = oom->source == FL_OOM_OBSERVED && moment->allocated != FL_UNKNOWN;
    int64_t allocated = exact ? moment->allocated : fl_or(said->allocated, moment->allocated);
    int64_t cached = less(moment->reserved, moment->allocated);
    cached = exact ? cached : fl_or(said->cached, cached);
    int64_t reserved = allocated == FL_UNKNOWN ? FL_UNKNOWN : allocated + fl_or(cached, 0);
    struct holding own = { FL_UNKNOWN, FL_UNKNOWN };
    for (size_t i = 0; i < moment->peer_count; i++)
        own = moment->peers[i] == moment->holder ? moment->holdings[i] : own;
    int64_t outside =
        fl_or(less(said->own, reserved), less(own.used, fl_or(own.reserved, reserved)));

    int64_t elsewhere = count_siblings(card, moment, gpus);
    int64_t foreign = less(row->others, elsewhere);
    int64_t listed = said->other_count == FL_UNKNOWN ? row->processes : said->other_count;
    int64_t ours = 1 + (int64_t)(card->stray_count + card->sharer_count);
    if (said->own != FL_UNKNOWN) { /* then the message lists every other process */
        listed = fl_or(said->other_count, 0) + 1;
        if (own.used != FL_UNKNOWN || listed == 1)
            foreign = less(fl_or(said->others, 0), fl_or(card->siblings, 0));
    }
    if (own.used != FL_UNKNOWN || listed == 1)
        card->siblings = fl_or(card->siblings, 0);
    card->has_strangers = listed > ours;
    card->foreign_pid = foreign_pid(moment);

    int64_t left = card->total, free = fl_or(said->free, row->free);
    bool alone = listed == 1 && said->own == FL_UNKNOWN && own.used == FL_UNKNOWN;
    card->allocated = take(&left, allocated);
    card->cached = take(&left, cached);
    card->free = said->free == FL_UNKNOWN ? FL_UNKNOWN : take(&left, free);
    card->foreign = take(&left, listed == 1 ? 0 : foreign);
    card->siblings = take(&left, card->siblings);
    card->strays = fl_min(card->strays, fl_or(card->siblings, 0));
    int64_t rest = alone ? less(left, card->free == FL_UNKNOWN ? free : 0) : FL_UNKNOWN;
    card->outside = reserved == FL_UNKNOWN ? FL_UNKNOWN : take(&left, fl_or(outside, rest));
    card->undivided = reserved == FL_UNKNOWN ? take(&left, fl_or(own.used, rest)) : FL_UNKNOWN;
    if (card->free == FL_UNKNOWN)
        card->free = take(&left, free);
    /* A message rounds what the process holds. */
    if (said->own != FL_UNKNOWN && card->outside != FL_UNKNOWN && free != FL_UNKNOWN &&
        left != FL_UNKNOWN && left <= MESSAGE_ROUNDING)
        card->outside += take(&left, left);
    card->unattributed = free == FL_UNKNOWN ? FL_UNKNOWN : left;
}

int fl_read_cards(struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    size_t count = analysis->gpu_oom_count;
    struct reading reading = { facts, fl_analysis_allocate(analysis, count * sizeof(struct moment)),
                               count };
    if (!reading.moments)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        if (!prepare(analysis, &reading.moments[i], &analysis->gpu_ooms[i]))
            return -ENOMEM;
    struct fl_visitor visitor = { .rows = take_first,
                                  .context = &reading,
                                  .tracks = fl_tracks_near_gpu_ooms(analysis) };
    int result = facts->gpus.count ? fl_reader_scan(facts->reader, &visitor) : 0;
    visitor.rows = take_second;
    if (!result && facts->gpus.holder_count)
        result = fl_reader_scan(facts->reader, &visitor);
    for (size_t i = 0; i < count && !result; i++)
        share_out(&reading.moments[i], &facts->gpus);
    return result;
}
