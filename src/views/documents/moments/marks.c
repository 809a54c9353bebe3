/* The document `marks`: what happened at one moment, in words. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "analysis/kills.h"
#include "recording/xids.h"
#include "views/documents/moments/latest.h"
#include "views/documents/owners.h"
#include "views/verdict_forms.h"

enum {
    USUAL_LIMIT = 2000,
    HIGHEST_LIMIT = 20000,
    KEPT_OF_A_KIND = 100000,
};

typedef void wording(struct fl_buffer *out, struct fl_attrs attrs);

static void say_oom_kill(struct fl_buffer *out, struct fl_attrs attrs)
{
    fl_buffer_puts(out, fl_attrs_number(attrs, "proven") ? "killed by the kernel: out of memory"
                                                         : "probably killed for lack of memory");
}

static void say_crash(struct fl_buffer *out, struct fl_attrs attrs)
{
    int64_t signal = fl_attrs_number(attrs, "signal");
    const char *message = fl_attrs_text(attrs, "message", "");
    if (signal > 0)
        fl_buffer_printf(out, "crashed with %s", fl_signal_name((int)signal).text);
    else
        fl_buffer_printf(out, "%s%s%s", fl_attrs_text(attrs, "exception", "crashed"),
                         *message ? ": " : "", message);
}

static void say_gpu_oom(struct fl_buffer *out, struct fl_attrs attrs)
{
    int64_t requested = fl_attrs_number(attrs, "requested");
    fl_buffer_puts(out, "out of GPU memory");
    if (requested != FL_UNKNOWN)
        fl_buffer_printf(out, ", asking for %s", fl_size(requested).text);
}

static void say_gpu_fault(struct fl_buffer *out, struct fl_attrs attrs)
{
    fl_buffer_puts(out, "GPU fault: ");
    fl_name_fault(out, fl_or(fl_attrs_number(attrs, "xid"), FL_GPU_LOST));
}

static void say_killed(struct fl_buffer *out, struct fl_attrs attrs)
{
    fl_buffer_printf(out, "ended by %s",
                     fl_signal_name((int)fl_attrs_number(attrs, "signal")).text);
}

static void say_failed(struct fl_buffer *out, struct fl_attrs attrs)
{
    fl_buffer_printf(out, "exited with status %" PRId64, fl_attrs_number(attrs, "exit_code"));
}

static void say_signal(struct fl_buffer *out, struct fl_attrs attrs)
{
    int64_t sender = fl_attrs_number(attrs, "sender");
    fl_buffer_printf(out, "got %s", fl_signal_name((int)fl_attrs_number(attrs, "signal")).text);
    if (sender > 0)
        fl_buffer_printf(out, " from pid %" PRId64, sender);
}

static void say_text(struct fl_buffer *out, struct fl_attrs attrs)
{
    fl_buffer_puts(out, fl_attrs_text(attrs, "text", fl_attrs_text(attrs, "kind", "")));
}

static void say_health(struct fl_buffer *out, struct fl_attrs attrs)
{
    const char *reason = fl_attrs_text(attrs, "reason", "");
    fl_buffer_printf(out, "%s: %s%s%s", fl_source_subject(fl_attrs_text(attrs, "source", "")),
                     fl_attrs_text(attrs, "state", "?"), *reason ? ", " : "", reason);
}

static void say_cleanup(struct fl_buffer *out, struct fl_attrs attrs)
{
    int64_t released = fl_attrs_number(attrs, "released");
    fl_buffer_puts(out, "the GPU's cache was emptied");
    if (released != FL_UNKNOWN)
        fl_buffer_printf(out, ", which released %s", fl_size(released).text);
}

static void say_unfinished(struct fl_buffer *out, struct fl_attrs attrs)
{
    fl_buffer_printf(out, "a kernel began and was not seen to end: %s",
                     fl_attrs_text(attrs, "name", "?"));
}

/* The gravest first. Those that no recording has as marks are made from how processes ended. */
static const struct kind {
    const char *name;
    wording *say;
} kinds[] = {
    { "oom_kill", say_oom_kill }, { "gpu_fault", say_gpu_fault },
    { "gpu_oom", say_gpu_oom },   { "crash", say_crash },
    { "killed", say_killed },     { "failed", say_failed },
    { "signal", say_signal },     { "unfinished_kernel", say_unfinished },
    { "alert", say_text },        { "health", say_health },
    { "cleanup", say_cleanup },   { "order", say_text },
    { "mark", say_text },
};

struct marks {
    struct fl_latest_items of_kind[FL_COUNT(kinds)]; /* their bytes are attributes */
    struct fl_whereabouts *where;
    size_t track_count;
    struct fl_buffer scratch;
};

static void forget(void *kept)
{
    struct marks *marks = kept;
    for (size_t i = 0; i < FL_COUNT(kinds); i++)
        fl_latest_items_free(&marks->of_kind[i]);
    fl_whereabouts_free(marks->where, marks->track_count);
    fl_buffer_free(&marks->scratch);
    free(marks);
}

static void take_mark(void *context, const struct fl_mark *mark)
{
    struct marks *marks = context;
    size_t kind = 0;
    while (kind < FL_COUNT(kinds) && strcmp(kinds[kind].name, mark->name) != 0)
        kind++;
    if (kind == FL_COUNT(kinds) ||
        (kinds[kind].say == say_health &&
         !fl_source_loses_readings(fl_attrs_text(mark->attrs, "source", ""))))
        return;
    struct fl_latest_items *items = &marks->of_kind[kind];
    fl_buffer_clear(&marks->scratch);
    fl_put_attrs(&marks->scratch, mark->attrs);
    items->failed |= marks->scratch.failed;
    fl_latest_items_offer(items, mark->time, items->offered, mark->track, marks->scratch.data,
                          marks->scratch.len);
}

/* Shells and build tools see many helpers fail, and pools end their workers with a signal. */
static bool ending_matters(const struct fl_analysis *analysis,
                           const struct fl_process_facts *process)
{
    const struct fl_rank_facts *rank = fl_rank_of(&analysis->facts, process);
    bool failed = analysis->status != FL_RUNNING && analysis->exit_code != 0;
    return process == process->node->root || (rank && rank->main == process) ||
           (process->signal > 0 && process->signal != SIGPIPE &&
            (failed || process->signal != SIGTERM));
}

static int take_endings(struct marks *marks, const struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    struct fl_kills kills = { 0 };
    bool *victims = calloc(marks->track_count + 1, sizeof *victims);
    int result = victims ? fl_find_kills(facts, &kills) : -ENOMEM;
    for (size_t i = 0; !result && i < kills.count; i++) {
        const struct fl_kill *kill = &kills.items[i];
        const struct fl_track *track = kill->victim ? kill->victim->track : kill->node->job;
        if (!track)
            continue;
        victims[track->index] = true;
        take_mark(marks, &(struct fl_mark){ track, kill->time, "oom_kill",
                                            FL_ATTRS(FL_FLAG("proven", kill->proven)) });
    }
    for (size_t i = 0; !result && i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        if ((process->signal > 0 || process->exit_code > 0) && process->end != FL_UNKNOWN &&
            !victims[process->track->index] && ending_matters(analysis, process))
            take_mark(marks, &(struct fl_mark){ process->track, process->end,
                                                process->signal > 0 ? "killed" : "failed",
                                                FL_ATTRS(FL_NUMBER("signal", process->signal),
                                                         FL_NUMBER("exit_code", process->exit_code),
                                                         FL_TEXT("command", process->command)) });
    }
    free(kills.items);
    free(victims);
    return result;
}

static struct marks *marks_of(struct fl_view *view)
{
    void **kept = fl_view_kept(view, &fl_marks_document);
    struct marks *marks = *kept ? NULL : calloc(1, sizeof *marks);
    if (!marks)
        return *kept;
    for (size_t i = 0; i < FL_COUNT(kinds); i++)
        marks->of_kind[i].most = KEPT_OF_A_KIND;
    marks->track_count = fl_reader_info(view->reader)->track_count;
    marks->where = fl_place_tracks(&view->analysis.facts);
    bool failed =
        !marks->where || take_endings(marks, &view->analysis) ||
        fl_reader_scan(view->reader, &(struct fl_visitor){ .mark = take_mark, .context = marks });
    for (size_t i = 0; i < FL_COUNT(kinds); i++)
        failed |= fl_latest_items_sort(&marks->of_kind[i]) != 0;
    if (failed)
        forget(marks);
    else
        *kept = marks;
    return *kept;
}

static void write_mark(struct fl_json *json, struct marks *marks, const struct kind *kind,
                       const struct fl_moment_item *item, size_t count)
{
    struct fl_attr items[FL_MAX_ATTRS];
    struct fl_attrs attrs =
        fl_get_attrs(&(struct fl_cursor){ item->bytes.data, item->bytes.len, false }, items, 0);
    struct fl_whereabouts where = marks->where[item->track->index];
    where.pid = fl_or(where.pid, fl_attrs_number(attrs, "pid"));
    fl_buffer_clear(&marks->scratch);
    kind->say(&marks->scratch, attrs);
    fl_json_open(json, NULL, '{');
    fl_json_seconds(json, "time_s", item->time);
    fl_json_text(json, "kind", kind->name);
    fl_json_text(json, "text", fl_buffer_text(&marks->scratch));
    fl_json_integer(json, "count", (int64_t)count);
    fl_owner_keys(json, &where);
    fl_json_integer(json, "gpu", where.gpu);
    fl_json_attrs(json, "attributes", attrs);
    fl_json_close(json, '}');
}

/* The marks of one kind that are still to be written. With `merging.points`, the first of each
 * stretch stands for the others. */
struct queue {
    const struct fl_moment_item *items;
    size_t next, end;
    struct fl_query merging;
};

static size_t take_from(struct queue *queue)
{
    size_t first = queue->next++;
    while (queue->merging.points && queue->next < queue->end &&
           fl_stretch_of(&queue->merging, queue->items[queue->next].time) ==
               fl_stretch_of(&queue->merging, queue->items[first].time))
        queue->next++;
    return queue->next - first;
}

/* Each kind has a share of the limit, so that a flood of one never hides another. */
static void share_limit(struct queue queues[static FL_COUNT(kinds)], size_t limit)
{
    size_t left = 0;
    for (size_t i = 0; i < FL_COUNT(kinds); i++)
        left += queues[i].next < queues[i].end;
    for (size_t i = 0; i < FL_COUNT(kinds) && left; i++) {
        size_t count = queues[i].end - queues[i].next, share = limit > left ? limit / left : 1;
        queues[i].merging.points = count > share ? share : 0;
        limit -= (size_t)fl_min((int64_t)limit, fl_min((int64_t)count, (int64_t)share));
        left -= count > 0;
    }
}

static int write_marks(struct fl_view *view, const struct fl_query *query, struct fl_json *json)
{
    struct marks *marks = marks_of(view);
    if (!marks)
        return -ENOMEM;
    struct queue queues[FL_COUNT(kinds)];
    int64_t left_out = 0;
    for (size_t i = 0; i < FL_COUNT(kinds); i++) {
        const struct fl_latest_items *all = &marks->of_kind[i];
        queues[i] = (struct queue){ all->items, fl_latest_items_before(all, query->from),
                                    fl_latest_items_before(all, query->to + 1), *query };
        left_out += all->offered - (int64_t)all->count;
    }
    share_limit(queues, fl_limit_of(query, USUAL_LIMIT, HIGHEST_LIMIT));
    fl_json_integer(json, "left_out", left_out);
    fl_json_open(json, "marks", '[');
    int written = 0;
    for (;; written++) {
        struct queue *first = NULL;
        for (struct queue *each = queues; each < queues + FL_COUNT(kinds); each++)
            if (each->next < each->end &&
                (!first || each->items[each->next].time < first->items[first->next].time))
                first = each;
        if (!first)
            break;
        const struct fl_moment_item *item = &first->items[first->next];
        write_mark(json, marks, &kinds[first - queues], item, take_from(first));
    }
    fl_json_close(json, ']');
    return written;
}

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    (void)error;
    return (int)fl_min(write_marks(view, query, json), 0);
}

static int embed(struct fl_view *view, struct fl_page *page, size_t room)
{
    return fl_store_fitting(view, page, "marks", room, HIGHEST_LIMIT, write_marks);
}

const struct fl_document fl_marks_document = {
    .name = "marks",
    .answer = answer,
    .embed = embed,
    .share = 1,
    .forget = forget,
};
