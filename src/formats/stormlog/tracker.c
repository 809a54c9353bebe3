#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "analysis/kills.h"
#include "base/array.h"
#include "formats/stormlog/tracker_state.h"
#include "recording/selection.h"
#include "views/gpu_survey.h"

/* Each span makes two long events, and a tight loop would push all else out of a sink. */
#define TIME_PER_BRIEF_SPAN FL_MILLISECOND
#define LEAST_BRIEF_SPANS 1000

static void choose_first_device(struct fl_tracker *tracker)
{
    const struct fl_tracker_settings *settings = &tracker->settings;
    struct fl_chosen_gpu gpu = { 0 };
    struct fl_error ignored;
    if (settings->tracked != FL_TRACKED_HOST && settings->device >= 0)
        fl_begin_subject(&tracker->whole, settings->device, settings->ordinal, false);
    else if (settings->tracked != FL_TRACKED_HOST && settings->device == FL_UNKNOWN &&
             fl_choose_gpu(0, &gpu, &ignored))
        fl_begin_subject(&tracker->whole, gpu.card, 0, strcmp(gpu.vendor->name, "amd") == 0);
    else
        fl_begin_subject(&tracker->whole, FL_STORMLOG_CPU, FL_STORMLOG_CPU, false);
}

struct fl_tracker *fl_tracker_new(const struct fl_tracker_settings *settings)
{
    struct fl_tracker *tracker = calloc(1, sizeof *tracker);
    if (!tracker)
        return NULL;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    fl_buffer_puts(&tracker->host, fl_unless_blank(host, FL_STORMLOG_NO_HOST));
    fl_buffer_puts(&tracker->job, fl_unless_blank(settings->job_id, ""));
    fl_put_uuid4(&tracker->export.session);
    if (tracker->host.failed || tracker->job.failed || tracker->export.session.failed) {
        fl_tracker_free(tracker);
        return NULL;
    }
    tracker->settings = *settings;
    tracker->head = &tracker->whole;
    tracker->export.emit = fl_emit_tracked;
    tracker->export.facts = &tracker->facts;
    tracker->wall_origin = fl_read_clock(CLOCK_REALTIME);
    tracker->job_memory = tracker->limit = FL_UNKNOWN;
    struct fl_stormlog_origin *origin = &tracker->whole.state.origin;
    *origin = (struct fl_stormlog_origin){
        .session = tracker->export.session.data,
        .host = tracker->host.data,
        .job = tracker->job.len ? tracker->job.data : NULL,
        .numbers = { .version = 3,
                     .interval_ms = (settings->interval + FL_MILLISECOND / 2) / FL_MILLISECOND,
                     .pid = fl_max(settings->pid, FL_STORMLOG_NO_PID) },
    };
    fl_set_ranks(origin, settings->rank, settings->local_rank, settings->world_size);
    choose_first_device(tracker);
    return tracker;
}

void fl_tracker_free(struct fl_tracker *tracker)
{
    if (!tracker)
        return;
    for (struct subject *rank = tracker->whole.next, *next; rank; rank = next) {
        next = rank->next;
        free(rank);
    }
    fl_drop_feeds(&tracker->export, true);
    free((void *)tracker->export.feeds);
    struct fl_buffer *buffers[] = { &tracker->export.session, &tracker->export.scratch,
                                    &tracker->host,           &tracker->job,
                                    &tracker->text,           &tracker->own,
                                    &tracker->metadata };
    for (size_t i = 0; i < FL_COUNT(buffers); i++)
        fl_buffer_free(buffers[i]);
    fl_dictionary_free(&tracker->track_ids);
    free(tracker->held);
    free(tracker);
}

const struct fl_stormlog_origin *fl_tracker_origin(const struct fl_tracker *tracker)
{
    return &tracker->whole.state.origin;
}

/* A track's index changes from one reader to the next. One that a reader lacks has long ended, and
 * is forgotten. */
static int recall_tracks(struct fl_tracker *tracker, const struct fl_run_info *run)
{
    struct fl_dictionary ids = { 0 };
    struct held *held = calloc(run->track_count + 1, sizeof *held);
    bool failed = !held;
    for (size_t i = 0; i < run->track_count && !failed; i++) {
        const int64_t key[] = { (int64_t)run->tracks[i]->stream, run->tracks[i]->id };
        uint32_t before = fl_dictionary_id(&tracker->track_ids, key, sizeof key, false);
        failed = fl_dictionary_id(&ids, key, sizeof key, true) != i;
        if (before != FL_NO_ID)
            held[i] = tracker->held[before];
        for (size_t value = 0; before == FL_NO_ID && value < HELD_VALUES; value++)
            held[i].values[value] = FL_UNKNOWN;
    }
    fl_dictionary_free(failed ? &ids : &tracker->track_ids);
    free(failed ? held : tracker->held);
    if (failed)
        return -ENOMEM;
    tracker->track_ids = ids;
    tracker->held = held;
    return 0;
}

static void track_spans(void *export, const struct fl_spans *spans)
{
    fl_queue_spans(export, spans);
}

static int read_window(struct fl_tracker *tracker, struct fl_reader *reader)
{
    struct fl_stormlog_export *export = &tracker->export;
    const struct fl_run_info *run = fl_reader_info(reader);
    fl_find_subjects(tracker);
    for (size_t i = 0; i < export->feed_count; i++)
        export->feeds[i]->kind->resume(export, export->feeds[i]);
    /* A span that began in the window may have ended since. */
    struct fl_time_range range = { export->after, FL_NEVER };
    struct fl_visitor visitor = { .rows = fl_track_rows,
                                  .mark = fl_track_mark,
                                  .spans = track_spans,
                                  .context = tracker,
                                  .layouts = "job process host device device_use allocator",
                                  .range = &range };
    int result = export->spool.failure ? 0 : fl_reader_scan(reader, &visitor);
    for (size_t i = 0; i < run->track_count; i++)
        fl_queue_open_spans(export, run->tracks[i]);
    fl_merge_feeds(export);
    fl_drop_feeds(export, false);
    return result ? result : export->spool.failure;
}

int fl_tracker_advance(struct fl_tracker *tracker, struct fl_reader *reader, int64_t after,
                       int64_t until)
{
    struct fl_stormlog_export *export = &tracker->export;
    const struct fl_run_info *run = fl_reader_info(reader);
    tracker->wall_origin = fl_or(run->wall_origin, tracker->wall_origin);
    export->after = after;
    export->until = until;
    export->brief_spans =
        fl_max((until - fl_max(after, 0)) / TIME_PER_BRIEF_SPAN, LEAST_BRIEF_SPANS);
    export->tracks = calloc(run->track_count + 1, sizeof *export->tracks);
    tracker->tracks = calloc(run->track_count + 1, sizeof *tracker->tracks);
    fl_spool_open(&export->spool, 0);
    int result = fl_facts_begin(&tracker->facts, reader);
    if (!result)
        result = export->tracks && tracker->tracks ? recall_tracks(tracker, run) : -ENOMEM;
    if (!result)
        result = read_window(tracker, reader);
    fl_spool_close(&export->spool);
    fl_facts_free(&tracker->facts);
    free(tracker->tracks);
    free(export->tracks);
    return result;
}

/* Only the whole run tells the job's kills from its neighbours'. */
static void tell_of_kills(struct fl_tracker *tracker, struct fl_reader *reader)
{
    struct fl_facts facts;
    struct fl_kills kills = { 0 };
    struct fl_buffer *text = &tracker->text;
    bool found = fl_facts_gather(&facts, reader) == 0 && fl_find_kills(&facts, &kills) == 0;
    for (size_t i = 0; found && i < kills.count; i++) {
        const struct fl_process_facts *victim = kills.items[i].victim;
        if (!kills.items[i].proven || !victim)
            continue;
        struct fl_stormlog_event event = fl_series_of(tracker, victim->rank)->state;
        fl_buffer_clear(text);
        fl_buffer_puts(text, "Out of memory: the kernel killed ");
        fl_name_briefly(text, victim);
        event.time = kills.items[i].time;
        event.type = "error";
        event.context = fl_buffer_text(text);
        struct fl_json json = fl_begin_metadata(tracker);
        fl_json_flag(&json, FL_STORMLOG_KILLED, true);
        fl_json_integer(&json, FL_STORMLOG_VICTIM, victim->pid);
        fl_json_integer(&json, FL_STORMLOG_KILLED_AT,
                        fl_saturated_sum(tracker->wall_origin, event.time));
        fl_emit_tracked(&tracker->export, &event, fl_end_metadata(tracker));
    }
    free(kills.items);
    fl_facts_free(&facts);
}

void fl_tracker_finish(struct fl_tracker *tracker, struct fl_reader *reader)
{
    const struct fl_run_info *run = reader ? fl_reader_info(reader) : NULL;
    const struct fl_track *job = NULL;
    for (size_t i = 0; run && i < run->track_count; i++)
        if (fl_track_is(run->tracks[i], "job"))
            job = run->tracks[i];
    if (run && tracker->kills_seen && tracker->settings.tracked == FL_TRACKED_JOB)
        tell_of_kills(tracker, reader);
    struct fl_stormlog_event event = tracker->head->state;
    event.time = run ? fl_run_end(run) : FL_UNKNOWN;
    event.type = "stop";
    event.context = tracker->whole.card == FL_STORMLOG_CPU ? "CPU memory tracking stopped"
                                                           : "Memory tracking stopped";
    fl_buffer_clear(&tracker->own);
    fl_put_ending(&tracker->own, tracker->settings.tracked == FL_TRACKED_JOB ? job : NULL);
    fl_emit_tracked(&tracker->export, &event, tracker->own.failed ? "{}" : tracker->own.data);
    if (tracker->export.spans_left_out)
        fl_say("%lld scopes have no phase events: they came too fast, or nested too deeply",
               (long long)tracker->export.spans_left_out);
}
