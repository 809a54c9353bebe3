#include "recorder/intake/drain.h"

#include "recorder/intake/reports.h"
#include <string.h>

/* Of a span that the job timed itself: about a year. */
#define LONGEST_MEASURED (INT64_C(1) << 55)
#define PREFETCHED_RECORDS 32
#define SPAN_FLAGS (FL_SPAN_REPEATED | FL_SPAN_REPEATED_STAGE | FL_SPAN_FREE)

struct drain {
    struct fl_lane *lane;
    struct fl_guest *guest;
    struct fl_lodging *lodging;
    struct fl_writer *writer;
    struct fl_knot newest;
    uint64_t horizon;
    size_t span_count; /* in the lodging's batch */
    uint64_t lost;
};

/* The compiler must not go back to shared memory for what has been checked. */
static inline struct fl_record copy_record(const struct fl_record *shared)
{
    const volatile struct fl_record *record = shared;
    return (struct fl_record){ record->begin, record->end,  record->inner, record->scope,
                               record->depth, record->kind, record->flags };
}

static int64_t time_of(const struct drain *drain, uint64_t ticks)
{
    return ticks > drain->horizon ? FL_UNKNOWN
                                  : fl_calibration_time(&drain->lodging->calibration, ticks);
}

static int64_t beginning_of(const struct drain *drain, const struct fl_record *record)
{
    const struct fl_open_scopes *stack = &drain->lane->stack;
    if (record->depth < stack->count && stack->places[record->depth].ticks == record->begin &&
        stack->places[record->depth].scope)
        return stack->places[record->depth].time;
    return time_of(drain, record->begin);
}

static size_t drop_disabled(struct fl_lodging *lodging, size_t count)
{
    if (!lodging->obedience.disabled_until)
        return count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (fl_obedience_keeps(&lodging->obedience, &lodging->spans[i]))
            lodging->spans[kept++] = lodging->spans[i];
    return kept;
}

static void flush_spans(struct drain *drain)
{
    if (!drain->span_count)
        return;
    size_t kept = drop_disabled(drain->lodging, drain->span_count);
    if (kept)
        fl_writer_spans(drain->writer, fl_lane_track(drain->lane), drain->lodging->spans, kept);
    drain->span_count = 0;
    drain->lane->stepped = true;
}

static bool deepen(struct fl_lane *lane, size_t count)
{
    if (count <= lane->level_count)
        return true;
    if (!FL_RESERVE(lane->levels, lane->level_capacity, count))
        return false;
    memset(lane->levels + lane->level_count, 0, (count - lane->level_count) * sizeof *lane->levels);
    lane->level_count = count;
    return true;
}

static inline int64_t time_outside(struct fl_knot knot, struct fl_record record, int64_t duration,
                                   uint64_t inner)
{
    if (!inner)
        return duration;
    if (record.flags & FL_RECORD_MEASURED)
        return inner < (uint64_t)duration ? duration - (int64_t)inner : 0;
    uint64_t ticks = record.end - record.begin;
    return inner < ticks ? fl_min(fl_knot_duration(knot, ticks - inner), duration) : 0;
}

/* Counts a span at its level, and returns its self time. Where the probe's inner time is that of
 * the spans that we saw, theirs and this add up to the nanosecond. */
static inline int64_t nest(struct fl_level *level, struct fl_knot knot, struct fl_record record,
                           int64_t duration)
{
    struct fl_level inside = level[1];
    level[1] = (struct fl_level){ 0 };
    level->ticks += record.end - record.begin;
    level->time += (uint64_t)duration;
    if (inside.ticks == record.inner && inside.time <= (uint64_t)duration)
        return duration - (int64_t)inside.time;
    return time_outside(knot, record, duration, record.inner);
}

static bool make_span(struct drain *drain, const struct fl_record *record, struct fl_span *span)
{
    bool measured = record->flags & FL_RECORD_MEASURED, nested = !(record->flags & FL_SPAN_FREE);
    int64_t end = time_of(drain, record->end);
    if (end == FL_UNKNOWN || (measured && record->begin > LONGEST_MEASURED) ||
        (nested && record->depth >= FL_MAX_DEPTH))
        return false;
    int64_t begin = measured ? end - (int64_t)record->begin : beginning_of(drain, record);
    /* The counters of two cores may be a few ticks apart. */
    if (begin == FL_UNKNOWN || begin > end + FL_MILLISECOND)
        return false;
    const struct fl_guest_scope *scope = fl_guest_scope(drain->guest, record->scope);
    if (!scope)
        return false;
    int64_t duration = fl_max(end - begin, 0);
    *span = (struct fl_span){
        .begin = end - duration,
        .duration = duration,
        .self = time_outside(drain->newest, *record, duration, record->inner),
        .scope = scope->id,
        .depth = nested ? record->depth : 0,
        .flags = record->flags & SPAN_FLAGS,
    };
    if (nested && !measured && deepen(drain->lane, record->depth + 2U))
        span->self = nest(drain->lane->levels + record->depth, drain->newest, *record, duration);
    span->stage_self = span->self;
    drain->guest->first_event = fl_min(drain->guest->first_event, measured ? end : begin);
    return true;
}

/* False if the span has attributes, and has been written with them. */
static bool add_details(struct drain *drain, const struct fl_record *record, struct fl_span *span)
{
    struct fl_span_details *details = &drain->lodging->details;
    if (fl_span_details_have(details, FL_RECORD_STAGE_INNER))
        span->stage_self =
            time_outside(drain->newest, *record, span->duration, details->stage_inner);
    if (details->kinds == 1U << FL_RECORD_STAGE_INNER ||
        !fl_obedience_keeps(&drain->lodging->obedience, span))
        return true;
    int64_t peak = fl_memory_trail_peak(&drain->guest->member->probe.trail, span->begin,
                                        span->begin + span->duration);
    flush_spans(drain);
    fl_writer_span_with(drain->writer, fl_lane_track(drain->lane), span,
                        fl_span_details_attrs(details, &drain->lodging->session->secrets, peak));
    return false;
}

static void take_span(struct drain *drain, const struct fl_record *record)
{
    struct fl_span *span = &drain->lodging->spans[drain->span_count];
    if (!make_span(drain, record, span))
        drain->lost += 2;
    else if (!drain->lodging->details.kinds || add_details(drain, record, span))
        drain->span_count++;
    drain->lodging->details.kinds = 0;
    drain->lane->last_span = *record;
    drain->lane->stepped = true;
}

static bool take_moment(struct drain *drain, const struct fl_record *record, const char *note)
{
    int64_t time = time_of(drain, record->end);
    if (time == FL_UNKNOWN)
        return false;
    drain->guest->first_event = fl_min(drain->guest->first_event, time);
    drain->lane->stepped |= record->kind != FL_RECORD_REPORT;
    if (record->kind == FL_RECORD_MARK) {
        fl_guest_mark(drain->guest, fl_lane_track(drain->lane), time, note);
        return true;
    }
    if (record->kind == FL_RECORD_REPORT) {
        const struct fl_report report = { time, note, record->depth };
        return fl_take_report(drain->guest, record->scope, &report);
    }
    double value;
    memcpy(&value, &record->inner, sizeof value);
    return fl_guest_counter(drain->guest, record->scope, time, value);
}

static bool has_note(unsigned kind)
{
    return kind == FL_RECORD_THREAD || kind == FL_RECORD_MARK || kind == FL_RECORD_ERROR ||
           kind == FL_RECORD_METADATA || kind == FL_RECORD_REPORT;
}

/* Takes a record that is no span. Returns how many of the `left` that follow it are its own. */
static size_t take_other(struct drain *drain, const struct fl_record *record,
                         const struct fl_record *following, size_t left)
{
    if (record->kind == FL_RECORD_PADDING)
        return left;
    _Alignas(8) char note[FL_MAX_NOTE + 1];
    size_t len = has_note(record->kind) ? record->depth : 0;
    size_t filled = (len + sizeof *record - 1) / sizeof *record;
    if (len > FL_MAX_NOTE || filled > left) {
        drain->lost++;
        return 0;
    }
    memcpy(note, following, len);
    note[len] = '\0';
    if (record->kind == FL_RECORD_THREAD) {
        flush_spans(drain);
        fl_lane_change_thread(drain->lane, record->scope, note);
    } else if (record->kind == FL_RECORD_COUNTER || record->kind == FL_RECORD_MARK ||
               record->kind == FL_RECORD_REPORT) {
        drain->lost += !take_moment(drain, record, note);
    } else if (record->kind >= FL_RECORD_STAGE_INNER && record->kind <= FL_RECORD_METADATA) {
        fl_span_details_add(&drain->lodging->details, record, note);
    } else {
        drain->lost++;
    }
    return filled;
}

/* take_span for the common case, with all that it needs in registers: recent, nested spans of
 * known scopes, with no details. Returns how many it took. */
static size_t take_plain_spans(struct drain *drain, const struct fl_record *records, size_t count)
{
    struct fl_lane *lane = drain->lane;
    const struct fl_knot knot = drain->newest;
    const uint64_t horizon = drain->horizon;
    const struct fl_guest_scope *scopes = drain->guest->scopes;
    const size_t scope_count = drain->guest->scope_count, level_count = lane->level_count;
    struct fl_level *levels = lane->levels;
    struct fl_span *first = drain->lodging->spans + drain->span_count, *span = first;
    struct fl_span *end =
        first + fl_min((int64_t)count, FL_SPAN_BATCH - (int64_t)drain->span_count);
    for (const struct fl_record *shared = records; span < end; span++, shared++) {
        __builtin_prefetch(shared + PREFETCHED_RECORDS);
        const struct fl_record record = copy_record(shared);
        if (record.kind != FL_RECORD_SPAN || record.flags & (FL_RECORD_MEASURED | FL_SPAN_FREE) ||
            record.begin < knot.ticks || record.end < record.begin || record.end > horizon ||
            record.depth + 2U > level_count || record.scope >= scope_count ||
            !scopes[record.scope].known)
            break;
        int64_t begin = fl_knot_time(knot, record.begin);
        int64_t duration = fl_knot_time(knot, record.end) - begin;
        int64_t self = nest(levels + record.depth, knot, record, duration);
        *span = (struct fl_span){ begin,
                                  duration,
                                  self,
                                  self,
                                  scopes[record.scope].id,
                                  record.depth,
                                  record.flags & SPAN_FLAGS };
    }
    size_t taken = (size_t)(span - first);
    if (taken)
        lane->last_span = copy_record(records + taken - 1);
    drain->span_count += taken;
    return taken;
}

static void take_records(struct drain *drain, const struct fl_record *records, size_t count)
{
    for (size_t at = 0; at < count;) {
        if (drain->span_count == FL_SPAN_BATCH)
            flush_spans(drain);
        size_t plain =
            drain->lodging->details.kinds ? 0 : take_plain_spans(drain, records + at, count - at);
        at += plain;
        if (plain)
            continue;
        struct fl_record record = copy_record(&records[at++]);
        if (record.kind == FL_RECORD_SPAN)
            take_span(drain, &record);
        else
            at += take_other(drain, &record, records + at, count - at);
    }
}

uint64_t fl_drain(struct fl_lane *lane, uint64_t most)
{
    uint64_t start = lane->read, written = start + fl_lane_backlog(lane);
    struct fl_lodging *lodging = lane->guest->lodging;
    struct drain drain = {
        .lane = lane,
        .guest = lane->guest,
        .lodging = lodging,
        .writer = lodging->session->writer,
        .newest = fl_calibration_newest(&lodging->calibration),
        .horizon = fl_lodging_horizon(lodging),
    };
    lane->stepped = false;
    /* Details and their span may lie in different chunks, and are never parted. */
    while (lane->read < written && (lane->read - start < most || lodging->details.kinds)) {
        const struct fl_record *chunk = fl_lane_chunk(lane, lane->read);
        size_t first = lane->read % FL_CHUNK_RECORDS;
        size_t count =
            (size_t)fl_min(FL_CHUNK_RECORDS - (int64_t)first, (int64_t)(written - lane->read));
        if (chunk)
            take_records(&drain, chunk + first, count);
        else
            drain.lost += count;
        lane->read += count;
        atomic_store_explicit(&lane->ring->read, lane->read, memory_order_release);
    }
    flush_spans(&drain);
    lodging->details.kinds = 0;
    if (drain.lost)
        fl_writer_lost(drain.writer, drain.lost);
    return lane->read - start;
}
