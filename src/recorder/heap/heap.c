#include "recorder/heap/heap.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "recorder/heap/heap_copy.h"
#include "recorder/heap/last_growth.h"

/* Nothing is written of a process until it has this much live, or holds four times as much. */
#define WORTH_WRITING (8 * FL_MIB)
#define SMALLEST_PEAK (4 * FL_MIB)
/* A peak that is no record is written only this often. */
#define PEAK_PERIOD (10 * FL_SECOND)
#define SHORTEST_FINE_PERIOD (500 * FL_MILLISECOND)
#define LONGEST_FINE_PERIOD (10 * FL_SECOND)
/* A look goes through every site. With thousands, looks take one part in so many of our time. */
#define REST_PER_COST 1000
#define LONGEST_REST (2 * FL_SECOND)
#define REFUSAL_PERIOD FL_SECOND
#define READING_TIME (10 * FL_MILLISECOND)
#define SWEEP_PERIOD (30 * FL_SECOND)

struct fl_heap_watch {
    struct fl_guest *guest;
    struct fl_heap_page *page;
    struct fl_heap_sites sites;
    struct fl_residency residency;
    struct fl_block_reading *reading;
    struct fl_vitals vitals;          /* at the last look */
    uint64_t changes, latest_changes; /* at the last close look, and at the last glance */
    uint64_t dropped, runs;
    int64_t highest, peak_written_at;
    int64_t fine_due, sweep_due, refusal_due;
    int64_t rests_until, rests_below; /* a time, and a size of the process */
    double scale; /* of private memory, where the kernel counts less than we do */
    unsigned looks_over;
    bool writing, owes_fine, crashed, emptied;
};

static struct fl_session *session_of(const struct fl_heap_watch *heap)
{
    return heap->guest->lodging->session;
}

struct fl_heap_watch *fl_heap_create(struct fl_guest *guest, const struct fl_mapping *page)
{
    struct fl_heap_watch *heap = malloc(sizeof *heap);
    if (!heap) {
        munmap(page->memory, page->size);
        return NULL;
    }
    struct fl_session *session = guest->lodging->session;
    struct fl_heap_page *shared = page->memory;
    *heap = (struct fl_heap_watch){
        .guest = guest,
        .page = shared,
        .sites = { .guest = guest,
                   .page = shared,
                   .stacks = { session, &shared->tables, guest->member->process.pid } },
        .vitals = fl_vitals_of(guest->member, fl_session_now(session)),
        .sweep_due = guest->arrived + SWEEP_PERIOD,
        .scale = 1,
    };
    fl_writer_annotate(session->writer, guest->member->track, FL_ATTRS(FL_TEXT("heap", "sampled")));
    return heap;
}

static void record_crash(struct fl_heap_watch *heap, int64_t time)
{
    const volatile struct fl_page_crash *crash = &heap->page->crash;
    int32_t signal = atomic_load_explicit(&heap->page->crash.signal, memory_order_acquire);
    if (signal <= 0 || signal >= NSIG || heap->crashed)
        return;
    heap->crashed = true;
    struct fl_writer *writer = session_of(heap)->writer;
    uint32_t track = heap->guest->member->track;
    struct fl_sample sample = { .time = time, .tid = crash->tid, .reason = FL_SAMPLE_CRASH };
    int32_t sender = crash->sender;
    fl_writer_mark(writer, track, time, "crash",
                   FL_ATTRS(FL_NUMBER("tid", sample.tid), FL_NUMBER("signal", signal),
                            FL_NUMBER("code", crash->code),
                            FL_NUMBER("address", sender ? FL_UNKNOWN : (int64_t)crash->address),
                            FL_NUMBER("stack_pointer", (int64_t)crash->stack_pointer),
                            FL_NUMBER("sender", sender ? sender : FL_UNKNOWN)));
    fl_writer_sample(writer, track, &sample, fl_page_stack(&heap->sites.stacks, crash->stack));
}

static void record_refusal(struct fl_heap_watch *heap, int64_t time)
{
    float bytes = heap->page->refused;
    if (!(bytes > 0 && bytes < (float)INT64_MAX))
        return;
    heap->page->refused = 0;
    heap->refusal_due = time + REFUSAL_PERIOD;
    fl_writer_mark(session_of(heap)->writer, heap->guest->member->track, time, "refusal",
                   FL_ATTRS(FL_NUMBER("requested", (int64_t)bytes)));
}

static void count_dropped(struct fl_heap_watch *heap)
{
    uint64_t dropped = atomic_load(&heap->page->dropped);
    if (dropped <= heap->dropped || dropped > (uint64_t)FL_MOST_BYTES)
        return;
    heap->dropped = dropped;
    fl_writer_annotate(session_of(heap)->writer, heap->guest->member->track,
                       FL_ATTRS(FL_NUMBER("heap_dropped", (int64_t)dropped)));
}

/* Sampling's own error is let through, and so is an excess that the next reading may explain. */
static void choose_scale(struct fl_heap_watch *heap, int64_t held)
{
    int64_t known = held - heap->residency.ledgers[0].unexplained;
    heap->looks_over = known > held + held / 8 + 2 * FL_MIB ? heap->looks_over + 1 : 0;
    heap->scale = heap->looks_over > 2 ? (double)held / (double)known : 1;
    heap->residency.unsettled |= heap->looks_over && heap->looks_over <= 2;
}

static int64_t total_of(struct fl_heap_watch *heap, struct fl_holding *holdings)
{
    int64_t row[FL_HEAP_COLUMNS];
    for (size_t id = 1; id < heap->sites.count && heap->scale < 1; id++) {
        if (heap->sites.items[id].kind == FL_HEAP_SHARED)
            continue;
        int64_t excess = (int64_t)((double)holdings[id].bytes * (1 - heap->scale));
        holdings[id].bytes -= excess;
        holdings[id].untouched += excess;
    }
    fl_heap_sites_total(&heap->sites, holdings, row);
    return row[FL_HEAP_LIVE] + row[FL_HEAP_IN_SHARED];
}

static void record_peak(struct fl_heap_watch *heap, struct fl_peak peak,
                        struct fl_holding *holdings, int64_t total_now, int64_t now)
{
    if (!fl_copy_peak(&heap->sites, heap->page, &heap->residency.blocks, holdings, &peak))
        return;
    const int64_t *row = heap->sites.row;
    int64_t total = total_of(heap, holdings);
    int64_t around = fl_max(total_now, row[FL_HEAP_LIVE] + row[FL_HEAP_IN_SHARED]);
    bool is_record = total > heap->highest + heap->highest / 64;
    if (total < WORTH_WRITING || total - around < fl_max(SMALLEST_PEAK, around / 32) ||
        (!is_record && now - heap->peak_written_at < PEAK_PERIOD))
        return;
    heap->writing = true;
    heap->highest = fl_max(heap->highest, total);
    heap->peak_written_at = now;
    int64_t time = fl_max(peak.time, session_of(heap)->origin) - session_of(heap)->origin;
    fl_heap_sites_write(&heap->sites, holdings, fl_min(time, now - 1), FL_HEAP_FINE);
}

static enum fl_heap_detail detail_due(struct fl_heap_watch *heap, int64_t now)
{
    heap->owes_fine = now < heap->fine_due;
    if (heap->owes_fine)
        return FL_HEAP_ROUGH;
    int64_t period = (now - heap->guest->arrived) / 20;
    heap->fine_due = now + fl_min(fl_max(period, SHORTEST_FINE_PERIOD), LONGEST_FINE_PERIOD);
    count_dropped(heap);
    return FL_HEAP_FINE;
}

static int64_t most_held(const struct fl_member *member)
{
    if (member->ended && !fl_peak_is_final(member))
        return FL_MOST_BYTES;
    return fl_or(member->peak_rss, FL_MOST_BYTES) + fl_or(member->memory.swap, 0);
}

static void look_closely(struct fl_heap_watch *heap, struct fl_look *look, int64_t now)
{
    struct fl_heap_sites *sites = &heap->sites;
    struct fl_peak peak = { atomic_load(&heap->page->peak.serial), most_held(heap->guest->member),
                            0 };
    struct fl_holding *holdings =
        fl_heap_sites_extend(sites) ? malloc(2 * sites->count * sizeof *holdings) : NULL;
    if (!holdings)
        return;
    fl_copy_blocks(sites, &heap->residency.blocks);
    fl_copy_small(sites, holdings, look);
    struct fl_block_reading *last =
        look->last ? fl_copy_last_reading(heap->page, heap->residency.blocks.count) : NULL;
    if (last) {
        fl_block_reading_free(heap->reading);
        heap->reading = last;
    }
    bool was_in_doubt = heap->residency.withheld;
    bool read = heap->reading && heap->reading->done;
    fl_residency_update(&heap->residency, look, read ? heap->reading : NULL);
    if (read) {
        fl_block_reading_free(heap->reading);
        heap->reading = NULL;
    }
    fl_add_blocks(&heap->residency.blocks, holdings);
    if (!look->last) {
        bool spare_time = fl_block_reader_is_idle(&heap->guest->lodging->reader, now);
        bool all = spare_time && now >= heap->sweep_due;
        heap->sweep_due = all ? now + SWEEP_PERIOD : heap->sweep_due;
        fl_residency_choose(&heap->residency, spare_time, all);
        choose_scale(heap, look->sides[0].held);
    }
    int64_t total = total_of(heap, holdings);
    if (!heap->residency.withheld || was_in_doubt)
        record_peak(heap, peak, holdings + sites->count, total, now);
    heap->highest = fl_max(heap->highest, total);
    heap->writing |=
        total >= WORTH_WRITING ||
        (!look->guessed && look->sides[0].held - look->sides[0].inherited >= 4 * WORTH_WRITING);
    if (heap->writing)
        fl_heap_sites_write(sites, holdings, now,
                            look->last ? FL_HEAP_EXACT : detail_due(heap, now));
    free(holdings);
}

static struct fl_look look_from(const struct fl_vitals *vitals, const struct fl_member *member)
{
    return (struct fl_look){
        .sides = { { .held = vitals->held, .inherited = vitals->inherited },
                   { .held = vitals->shmem } },
        .has_forked = member->sharing.has_forked,
    };
}

static bool is_due(const struct fl_heap_watch *heap, int64_t now)
{
    const struct fl_vitals *vitals = &heap->vitals;
    const struct fl_ledger *ledgers = heap->residency.ledgers;
    if (now < heap->rests_until && vitals->held + vitals->shmem < heap->rests_below)
        return false;
    return heap->latest_changes != heap->changes || vitals->held != ledgers[0].held ||
           vitals->shmem != ledgers[1].held || heap->reading || heap->residency.unsettled ||
           (heap->owes_fine && now >= heap->fine_due);
}

static void plan_next_look(struct fl_heap_watch *heap, int64_t now, int64_t cost, bool was_in_doubt)
{
    int64_t size = heap->vitals.held + heap->vitals.shmem;
    bool grown = size >= heap->rests_below;
    heap->rests_below = fl_max(heap->rests_below, size + fl_max(size / 64, FL_MIB));
    heap->rests_until = now + fl_min(cost * REST_PER_COST, LONGEST_REST);
    if (!grown || heap->residency.withheld < WORTH_WRITING)
        return;
    /* Much is at stake, and we may be killed with the job before the next tick. */
    heap->rests_until = now;
    if (!was_in_doubt)
        fl_session_want_sample(session_of(heap), now + READING_TIME);
}

void fl_heap_look(struct fl_heap_watch *heap, int64_t now)
{
    if (!heap || heap->emptied || heap->guest->member->ended)
        return;
    const struct fl_member *member = heap->guest->member;
    /* Even a glance at the page costs a miss in every cache, and it can't change by itself. */
    bool ran = member->runs + 1 != heap->runs;
    heap->runs = member->runs + 1; /* the first glance is always taken */
    if (ran)
        record_crash(heap, now);
    if (ran && now >= heap->refusal_due)
        record_refusal(heap, now);
    if (!fl_member_holds_memory(member) || member->stat.dying)
        return;
    heap->vitals = fl_vitals_of(member, now);
    if (ran)
        heap->latest_changes = atomic_load_explicit(&heap->page->changes, memory_order_acquire);
    if (!is_due(heap, now))
        return;
    heap->changes = heap->latest_changes;
    struct fl_look look = look_from(&heap->vitals, member);
    bool was_in_doubt = heap->residency.withheld;
    int64_t start = fl_read_clock(CLOCK_THREAD_CPUTIME_ID);
    look_closely(heap, &look, now);
    plan_next_look(heap, now, fl_read_clock(CLOCK_THREAD_CPUTIME_ID) - start, was_in_doubt);
    if (!heap->reading && !heap->residency.blind)
        heap->reading = fl_block_reader_ask(&heap->guest->lodging->reader, member->process.pid,
                                            &heap->residency.blocks, now);
}

void fl_heap_empty(struct fl_heap_watch *heap, int64_t now)
{
    if (!heap || heap->emptied)
        return;
    heap->emptied = true;
    struct fl_holding *nothing = heap->writing ? calloc(heap->sites.count, sizeof *nothing) : NULL;
    if (nothing)
        fl_heap_sites_write(&heap->sites, nothing, now, FL_HEAP_EXACT);
    free(nothing);
}

static void look_last(struct fl_heap_watch *heap)
{
    const struct fl_member *member = heap->guest->member;
    int64_t now = fl_session_now(session_of(heap));
    fl_block_reader_collect(&heap->guest->lodging->reader, now);
    record_refusal(heap, member->ended ? member->ended_at : now);
    record_crash(heap, member->ended ? member->ended_at : now);
    int64_t time = fl_or(member->dying_since, now);
    struct fl_look look = look_from(&heap->vitals, member);
    int64_t freed = fl_heap_sites_extend(&heap->sites) ? fl_freed_since_peak(&heap->sites) : 0;
    struct fl_last_growth growth = fl_last_growth(&heap->vitals, member, time, freed);
    look.sides[0].held += growth.bytes;
    look.sides[1].held += fl_max(growth.bytes, 0);
    look.guessed = growth.guessed;
    look.unseen = growth.unseen;
    look.last = true;
    look.ran_out = fl_may_have_run_out(&heap->vitals, member);
    look_closely(heap, &look, time);
    count_dropped(heap);
}

void fl_heap_close(struct fl_heap_watch *heap)
{
    if (!heap)
        return;
    if (!heap->emptied)
        look_last(heap);
    fl_block_reading_free(heap->reading);
    fl_heap_sites_free(&heap->sites);
    free(heap->residency.blocks.items);
    munmap(heap->page, sizeof *heap->page);
    free(heap);
}

bool fl_heap_growing_line(struct fl_heap_watch *heap, struct fl_buffer *out)
{
    return heap && fl_heap_sites_growing_line(&heap->sites, out);
}

int64_t fl_heap_weight(const struct fl_heap_watch *heap)
{
    if (!heap)
        return 0;
    const struct fl_heap_page *page = heap->page;
    int64_t sites = fl_min(atomic_load(&page->site_count), FL_PAGE_SITES - 1);
    int64_t blocks = fl_min(atomic_load(&page->large_count), FL_PAGE_LARGE_BLOCKS);
    return fl_whole_pages((const char *)&page->sites[sites + 1] - (const char *)page) +
           fl_whole_pages(blocks * (int64_t)sizeof page->large[0]) + 2 * fl_page_size() +
           fl_page_stacks_weight(&heap->sites.stacks);
}
