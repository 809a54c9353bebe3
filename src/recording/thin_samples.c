/* Adds up the periodic samples of each bucket of time that have one thread, stack and state. What
 * has no room loses its stack, and its thread unless that is the main one, but keeps its time. */
#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "recording/bucket.h"
#include "recording/stack_blocks.h"
#include "recording/thin_stacks.h"

enum {
    MOST_KINDS = 1 << 17,
    WEIGHT_OF_RUNNING = 8,
};

/* Samples that are added up, or one dump or crash. */
struct kind {
    struct fl_sample_entry all, open; /* the sums of the whole input, and of the current bucket */
    bool is_open, kept;
    bool is_main, is_last; /* its thread's */
    size_t place;          /* the best that it has in any ranking */
};

struct thinner {
    const struct fl_stack_thinning *thinning;
    struct fl_dictionary ids, thread_ids;
    struct kind *kinds;
    uint32_t *lasts; /* by thread: the kind of its latest sample */
    uint32_t *order; /* the kinds that have a stack, the most worth keeping first */
    size_t kind_capacity, last_capacity, order_count;
    int64_t width;
    struct fl_sample_entry *out;
    size_t out_count, out_capacity;
    int result;
};

static struct fl_sample_entry entry_of(const struct thinner *thinner, const struct fl_track *track,
                                       const struct fl_sample *sample, const struct fl_stack *stack)
{
    uint32_t id = stack ? thinner->thinning->table->store->stack_ids[stack->index] : 0;
    return (struct fl_sample_entry){ *sample, track->id, id };
}

static struct kind *kind_of(struct thinner *thinner, const struct fl_sample_entry *entry,
                            bool may_add)
{
    const struct fl_sample *sample = &entry->sample;
    int64_t key[] = { (int64_t)((uint64_t)entry->track << 32 | entry->stack), sample->tid,
                      sample->reason * FL_STATES + sample->state, sample->time };
    size_t len = sizeof key - (sample->reason == FL_SAMPLE_PERIODIC ? sizeof *key : 0);
    size_t count = thinner->ids.count;
    may_add = may_add && FL_RESERVE(thinner->kinds, thinner->kind_capacity, count + 1);
    uint32_t id = fl_dictionary_id(&thinner->ids, key, len, may_add);
    if (id == count) {
        thinner->kinds[id] = (struct kind){ .all = *entry };
        thinner->kinds[id].all.sample.weight = thinner->kinds[id].all.sample.faults = 0;
    }
    return id == FL_NO_ID ? NULL : &thinner->kinds[id];
}

static void survey_sample(void *context, const struct fl_track *track,
                          const struct fl_sample *sample, const struct fl_stack *stack)
{
    struct thinner *thinner = context;
    struct fl_sample_entry entry = entry_of(thinner, track, sample, stack);
    size_t limit = sample->reason == FL_SAMPLE_PERIODIC ? MOST_KINDS : 2 * MOST_KINDS;
    if (!stack && sample->reason == FL_SAMPLE_PERIODIC)
        return;
    struct kind *kind = kind_of(thinner, &entry, thinner->ids.count < limit);
    size_t threads = thinner->thread_ids.count;
    if (!kind || !FL_RESERVE(thinner->lasts, thinner->last_capacity, threads + 1))
        return;
    fl_sample_add(&kind->all.sample, sample);
    kind->is_main = sample->tid == fl_attrs_number(track->attrs, "pid");
    int64_t key[] = { track->id, sample->tid };
    uint32_t thread = fl_dictionary_id(&thinner->thread_ids, key, sizeof key, true);
    if (thread != FL_NO_ID &&
        (thread == threads ||
         thinner->kinds[thinner->lasts[thread]].all.sample.time <= sample->time))
        thinner->lasts[thread] = (uint32_t)(kind - thinner->kinds);
}

/* Each gives what a kind is worth in one ranking, or FL_UNKNOWN if it is not in it. */
typedef int64_t ranking(const struct kind *kind);

static int64_t as_crash(const struct kind *kind)
{
    return kind->all.sample.reason == FL_SAMPLE_CRASH ? kind->all.sample.time : FL_UNKNOWN;
}

static int64_t as_dump(const struct kind *kind)
{
    enum fl_sample_reason reason = kind->all.sample.reason;
    return reason == FL_SAMPLE_DUMP || reason == FL_SAMPLE_GPU_OOM ? kind->all.sample.time
                                                                   : FL_UNKNOWN;
}

static int64_t as_last(const struct kind *kind)
{
    return kind->is_last ? kind->all.sample.time + kind->is_main * (4 * FL_MAX_TIME) : FL_UNKNOWN;
}

static int64_t as_time(const struct kind *kind)
{
    const struct fl_sample *sample = &kind->all.sample;
    if (sample->reason != FL_SAMPLE_PERIODIC)
        return FL_UNKNOWN;
    return sample->weight * (sample->state == FL_STATE_RUNNING ? WEIGHT_OF_RUNNING : 1);
}

static int64_t as_placed(const struct kind *kind)
{
    return -(int64_t)kind->place;
}

struct sorting {
    const struct kind *kinds;
    ranking *worth;
};

static int by_worth(const void *left, const void *right, void *context)
{
    const struct sorting *sorting = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int64_t first = sorting->worth(&sorting->kinds[a]), second = sorting->worth(&sorting->kinds[b]);
    return first != second ? (first < second) - (first > second) : (a > b) - (a < b);
}

static void sort_by(struct thinner *thinner, ranking *worth)
{
    qsort_r(thinner->order, thinner->order_count, sizeof *thinner->order, by_worth,
            &(struct sorting){ thinner->kinds, worth });
}

/* The rankings take turns, so that none crowds out another. */
static int rank_kinds(struct thinner *thinner)
{
    static ranking *const rankings[] = { as_crash, as_time, as_last, as_dump };
    thinner->order_count = thinner->ids.count;
    thinner->order = calloc(thinner->order_count + 1, sizeof *thinner->order);
    if (!thinner->order)
        return -ENOMEM;
    for (size_t i = 0; i < thinner->thread_ids.count; i++)
        thinner->kinds[thinner->lasts[i]].is_last = true;
    for (uint32_t i = 0; i < thinner->order_count; i++) {
        thinner->order[i] = i;
        thinner->kinds[i].place = INT32_MAX;
    }
    for (size_t turn = 0; turn < FL_COUNT(rankings); turn++) {
        sort_by(thinner, rankings[turn]);
        for (size_t i = 0; i < thinner->order_count; i++) {
            struct kind *kind = &thinner->kinds[thinner->order[i]];
            size_t place = i * FL_COUNT(rankings) + turn;
            if (rankings[turn](kind) != FL_UNKNOWN && place < kind->place)
                kind->place = place;
        }
    }
    sort_by(thinner, as_placed);
    return 0;
}

static int survey(const struct fl_stack_thinning *thinning, void **state)
{
    struct thinner *thinner = *state = calloc(1, sizeof *thinner);
    if (!thinner)
        return -ENOMEM;
    thinner->thinning = thinning;
    int result = thinning->scan(
        thinning->context, &(struct fl_visitor){ .sample = survey_sample, .context = thinner });
    return result ? result : rank_kinds(thinner);
}

static void write_sum(struct thinner *thinner, struct kind *kind)
{
    if (!kind->is_open)
        return;
    kind->is_open = false;
    if (thinner->out_count == FL_MAX_ENTRIES)
        thinner->result = -E2BIG;
    else if (FL_RESERVE(thinner->out, thinner->out_capacity, thinner->out_count + 1))
        thinner->out[thinner->out_count++] = kind->open;
    else
        thinner->result = -ENOMEM;
}

static void take_sample(void *context, const struct fl_track *track, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    struct thinner *thinner = context;
    struct fl_sample_entry entry = entry_of(thinner, track, sample, stack);
    struct kind *kind = kind_of(thinner, &entry, false);
    if (thinner->result || ((!kind || !kind->kept) && sample->reason != FL_SAMPLE_PERIODIC))
        return;
    if (!kind || !kind->kept) {
        entry.stack = 0;
        if (sample->tid != fl_attrs_number(track->attrs, "pid"))
            entry.sample.tid = 0;
        kind = kind_of(thinner, &entry, true);
    }
    if (!kind) {
        thinner->result = -ENOMEM;
        return;
    }
    if (kind->open.sample.time < fl_bucket_start(sample->time, thinner->width))
        write_sum(thinner, kind);
    if (kind->is_open)
        fl_sample_add(&kind->open.sample, sample);
    else
        kind->open = entry;
    kind->is_open = true;
}

static int attempt(void *state, struct fl_detail_kept *detail, struct fl_buffer *drafts)
{
    struct thinner *thinner = state;
    const struct fl_stack_thinning *thinning = thinner->thinning;
    detail->most = (size_t)fl_min((int64_t)detail->most, (int64_t)thinner->order_count + 1);
    thinner->width = detail->width;
    thinner->out_count = 0;
    thinner->result = 0;
    for (size_t i = 0; i < thinner->order_count; i++) {
        struct kind *kind = &thinner->kinds[thinner->order[i]];
        kind->kept = i + 1 < detail->most; /* the last attempt keeps no stack, only time */
        if (kind->kept && !fl_parts_pick_anyway(&thinning->table->store->parts, kind->all.stack,
                                                FL_PICK_FOR_FILE))
            return -ENOMEM;
    }
    int result = thinning->scan(thinning->context,
                                &(struct fl_visitor){ .sample = take_sample, .context = thinner });
    for (size_t i = 0; i < thinner->ids.count; i++)
        write_sum(thinner, &thinner->kinds[i]);
    if (!thinner->result)
        fl_samples_draft(thinner->out, thinner->out_count, drafts);
    return result ? result : thinner->result;
}

static void free_thinner(void *state)
{
    struct thinner *thinner = state;
    if (!thinner)
        return;
    fl_dictionary_free(&thinner->ids);
    fl_dictionary_free(&thinner->thread_ids);
    free(thinner->kinds);
    free(thinner->lasts);
    free(thinner->order);
    free(thinner->out);
    free(thinner);
}

const struct fl_thinner_kind fl_sample_thinner = { survey, attempt, free_thinner };
