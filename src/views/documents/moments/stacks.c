/* The document `stacks`: where threads were. Dumps and crashes are rare, and the view keeps them.
 * Of the periodic samples in a range, an answer has the latest. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "recording/dictionary.h"
#include "views/documents/moments/latest.h"
#include "views/documents/owners.h"
#include "views/stack_forms.h"

#define FIRST_WIDTH (120 * FL_SECOND)
#define THINNED_WIDTH (128 * FIRST_WIDTH)
enum {
    USUAL_LIMIT = 2000,
    HIGHEST_LIMIT = 20000,
    STORED_LIMIT = 10000,
    KEPT_OF_A_REASON = 200000,
    BACKTRACE = FL_SAMPLE_GPU_OOM + 1, /* what another tool took with each reading */
    REASONS,
};

struct seen {
    const struct fl_stack *stack;
    int64_t tid;
    enum fl_thread_state state;
};

struct stacks {
    const struct fl_facts *facts;
    pthread_mutex_t lock;                      /* while hosts are read side by side */
    struct fl_latest_items of_reason[REASONS]; /* their bytes are a `seen`; none are periodic */
};

struct sampling {
    struct fl_time_range range;
    const struct fl_facts *facts;
    struct fl_latest_items latest;
    pthread_mutex_t lock;
};

static int reason_of(const struct fl_facts *facts, const struct fl_track *process,
                     const struct fl_sample *sample)
{
    bool imported = facts->nodes[process->stream].imported_from;
    return imported && sample->reason == FL_SAMPLE_PERIODIC ? BACKTRACE : (int)sample->reason;
}

static void offer(struct fl_latest_items *items, const struct fl_track *process,
                  const struct fl_sample *sample, const struct fl_stack *stack)
{
    struct seen seen = { stack, sample->tid, sample->state };
    /* The order does not depend on which host is read first. */
    int64_t order = (int64_t)process->index << 32 | (sample->tid & UINT32_MAX);
    fl_latest_items_offer(items, sample->time, order, process, &seen, sizeof seen);
}

static void survey_sample(void *context, const struct fl_track *process,
                          const struct fl_sample *sample, const struct fl_stack *stack)
{
    struct stacks *stacks = context;
    int reason = reason_of(stacks->facts, process, sample);
    if (!stack || reason == FL_SAMPLE_PERIODIC)
        return;
    pthread_mutex_lock(&stacks->lock);
    offer(&stacks->of_reason[reason], process, sample, stack);
    pthread_mutex_unlock(&stacks->lock);
}

static void take_periodic(void *context, const struct fl_track *process,
                          const struct fl_sample *sample, const struct fl_stack *stack)
{
    struct sampling *sampling = context;
    if (!stack || sample->time < sampling->range.from || sample->time > sampling->range.to ||
        reason_of(sampling->facts, process, sample) != FL_SAMPLE_PERIODIC)
        return;
    pthread_mutex_lock(&sampling->lock);
    offer(&sampling->latest, process, sample, stack);
    pthread_mutex_unlock(&sampling->lock);
}

static void forget(void *kept)
{
    struct stacks *stacks = kept;
    for (size_t i = 0; i < REASONS; i++)
        fl_latest_items_free(&stacks->of_reason[i]);
    free(stacks);
}

static struct stacks *stacks_of(struct fl_view *view)
{
    void **kept = fl_view_kept(view, &fl_stacks_document);
    struct stacks *stacks = *kept ? NULL : calloc(1, sizeof *stacks);
    if (!stacks)
        return *kept;
    *stacks = (struct stacks){ &view->analysis.facts, .lock = PTHREAD_MUTEX_INITIALIZER };
    /* Summaries add up periodic samples, and keep the others. */
    struct fl_visitor visitor = {
        .sample = survey_sample, .context = stacks, .resolution = INT64_MAX, .side_by_side = true
    };
    for (size_t i = 0; i < stacks->facts->node_count; i++)
        if (stacks->facts->nodes[i].imported_from)
            visitor.resolution = 0;
    for (size_t i = 0; i < REASONS; i++)
        stacks->of_reason[i].most = KEPT_OF_A_REASON;
    bool failed = fl_reader_scan(view->reader, &visitor);
    for (size_t i = 0; i < REASONS; i++)
        failed |= fl_latest_items_sort(&stacks->of_reason[i]) != 0;
    if (failed)
        forget(stacks);
    else
        *kept = stacks;
    return *kept;
}

/* Reads no further back than is needed to have enough. */
static int read_periodic(struct fl_view *view, struct sampling *sampling)
{
    struct fl_time_range *range = &sampling->range;
    struct fl_visitor visitor = {
        .sample = take_periodic, .context = sampling, .range = range, .side_by_side = true
    };
    const struct fl_run_info *run = sampling->facts->run;
    int64_t first = range->from, width = FIRST_WIDTH;
    /* An archive's samples are few, and each scan decodes hours of them. */
    for (size_t i = 0; i < run->stream_count; i++)
        width = run->streams[i].thinned_until >= range->to ? THINNED_WIDTH : width;
    int result = 0;
    range->from = fl_min(range->to, view->to) + 1;
    while (!result && range->from > first && sampling->latest.count < sampling->latest.most) {
        range->to = range->from - 1;
        range->from = range->to - width > fl_max(first, view->from) ? range->to - width : first;
        width = fl_min(4 * width, FL_MAX_TIME);
        result = fl_reader_scan(view->reader, &visitor);
    }
    if (!result)
        result = fl_latest_items_sort(&sampling->latest);
    if (sampling->latest.count && sampling->latest.offered > (int64_t)sampling->latest.count)
        sampling->range.from = sampling->latest.items[0].time;
    return result;
}

struct writing {
    struct fl_json *json;
    const struct fl_facts *facts;
    struct fl_dictionary stacks, frames; /* of their addresses */
    int written;
};

static int64_t number_of(struct writing *writing, struct fl_dictionary *all, const void *address)
{
    uint32_t number = fl_dictionary_id(all, (const void *)&address, sizeof address, true);
    writing->json->out->failed |= number == FL_NO_ID;
    return number;
}

static const void *address_of(const struct fl_dictionary *all, uint32_t number)
{
    const void *address;
    memcpy((void *)&address, fl_dictionary_entry(all, number).at, sizeof address);
    return address;
}

static void write_sample(struct writing *writing, const struct fl_moment_item *item, int reason)
{
    struct fl_json *json = writing->json;
    const struct fl_process_facts *process = fl_facts_process(writing->facts, item->track);
    struct seen seen;
    memcpy(&seen, item->bytes.data, sizeof seen);
    fl_json_open(json, NULL, '{');
    fl_json_seconds(json, "time_s", item->time);
    fl_json_text(json, "reason", reason == BACKTRACE ? "backtrace" : fl_reason_names[reason]);
    fl_json_text(json, "state", fl_state_name(seen.state));
    fl_owner_keys(json, &(struct fl_whereabouts){ writing->facts->nodes[item->track->stream].name,
                                                  process ? process->rank : FL_UNKNOWN,
                                                  .pid = process ? process->pid : FL_UNKNOWN });
    fl_json_integer(json, "tid", seen.tid);
    fl_json_integer(json, "stack", number_of(writing, &writing->stacks, seen.stack));
    fl_json_close(json, '}');
    writing->written++;
}

/* Of too many, backtraces are spread over the range, and of others the latest stay. Returns how
 * many are left out. */
static size_t write_rare(struct writing *writing, const struct fl_latest_items *all, int reason,
                         const struct fl_query *query, size_t limit)
{
    size_t first = fl_latest_items_before(all, query->from);
    size_t count = fl_latest_items_before(all, query->to + 1) - first;
    size_t shown = count < limit ? count : limit;
    for (size_t i = 0; i < shown; i++) {
        size_t at = reason == BACKTRACE ? (i + 1) * count / shown - 1 : count - shown + i;
        write_sample(writing, &all->items[first + at], reason);
    }
    return count - shown;
}

static void write_stack(struct writing *writing, const struct fl_stack *stack,
                        struct fl_buffer *text)
{
    struct fl_json *json = writing->json;
    struct fl_place place = fl_blame(stack);
    fl_buffer_clear(text);
    fl_name_place(text, &place);
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "place", fl_buffer_text(text));
    fl_json_integer(json, "blamed",
                    place.frame ? number_of(writing, &writing->frames, place.frame) : FL_UNKNOWN);
    fl_json_open(json, "frames", '[');
    for (; stack; stack = stack->caller)
        fl_json_integer(json, NULL, number_of(writing, &writing->frames, stack->frame));
    fl_json_close(json, ']');
    fl_json_close(json, '}');
}

static void write_stacks_and_frames(struct writing *writing)
{
    struct fl_json *json = writing->json;
    struct fl_buffer text = { 0 };
    fl_json_open(json, "stacks", '[');
    for (uint32_t i = 0; i < writing->stacks.count; i++)
        write_stack(writing, address_of(&writing->stacks, i), &text);
    fl_json_close(json, ']');
    fl_json_open(json, "frames", '[');
    for (uint32_t i = 0; i < writing->frames.count; i++)
        fl_stack_json(json, NULL, &(struct fl_stack){ .frame = address_of(&writing->frames, i) });
    fl_json_close(json, ']');
    fl_buffer_free(&text);
}

static int write_samples(struct fl_view *view, const struct fl_query *query, struct fl_json *json)
{
    const struct stacks *stacks = stacks_of(view);
    size_t limit = fl_limit_of(query, USUAL_LIMIT, HIGHEST_LIMIT), left_out = 0;
    struct sampling sampling = { { query->from, query->to },
                                 &view->analysis.facts,
                                 { .most = limit },
                                 PTHREAD_MUTEX_INITIALIZER };
    struct writing writing = { .json = json, .facts = sampling.facts };
    int result = stacks ? read_periodic(view, &sampling) : -ENOMEM;
    if (!result) {
        fl_json_open(json, "samples", '[');
        for (int reason = FL_SAMPLE_DUMP; reason < REASONS; reason++)
            left_out += write_rare(&writing, &stacks->of_reason[reason], reason, query, limit);
        for (size_t i = 0; i < sampling.latest.count; i++)
            write_sample(&writing, &sampling.latest.items[i], FL_SAMPLE_PERIODIC);
        fl_json_close(json, ']');
        fl_json_seconds(json, "periodic_from_s", sampling.range.from);
        fl_json_integer(json, "left_out", (int64_t)left_out);
        write_stacks_and_frames(&writing);
    }
    fl_latest_items_free(&sampling.latest);
    fl_dictionary_free(&writing.stacks);
    fl_dictionary_free(&writing.frames);
    return result ? result : writing.written;
}

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    (void)error;
    return (int)fl_min(write_samples(view, query, json), 0);
}

static int embed(struct fl_view *view, struct fl_page *page, size_t room)
{
    return fl_store_fitting(view, page, "stacks", room, STORED_LIMIT, write_samples);
}

const struct fl_document fl_stacks_document = {
    .name = "stacks",
    .answer = answer,
    .embed = embed,
    .share = 1,
    .forget = forget,
};
