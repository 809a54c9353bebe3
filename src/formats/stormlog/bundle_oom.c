/* A window is only searched for signs of trouble, which is cheap. Whether memory ran out is then
 * decided by the analysis of the whole run, as in any verdict. */
#include "formats/stormlog/bundle_oom.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "formats/stormlog/bundle_dump.h"

/* For the exception, the kill's count and the process's end to follow the first sign. */
#define SETTLING FL_SECOND
/* How long after an OOM its process may end, and so tell of it. */
#define LONGEST_DELAY (60 * FL_SECOND)
/* Two analyses may date an OOM that is known from a message or a counter this far apart. */
#define SAME_OOM (2 * FL_SECOND)
enum {
    REST_FACTOR = 10 /* it rests so many times as long as an analysis took */
};

struct handled {
    enum fl_shortage_kind kind;
    int64_t pid, time;
    char *path; /* NULL if it got no bundle */
    bool matched;
};

struct fl_oom_recorder {
    struct fl_oom_settings settings;
    struct fl_event_ring ring;
    struct fl_bundle_session session; /* its texts are copies */
    struct handled *handled;
    size_t handled_count, handled_capacity;
    size_t passed; /* those before this cannot match another of the list being judged */
    const char *latest;
    int64_t first_sign, last_sign; /* of those not yet judged; or FL_UNKNOWN */
    int64_t last_complaint;        /* of memory, in the job's output; or FL_UNKNOWN */
    int64_t judged_until, rest_until, sequence;
    int64_t held_since; /* the ring has what any OOM from this time of the run needs */
    int failure;
};

int fl_oom_recorder_open(const struct fl_oom_settings *settings, struct fl_oom_recorder **recorder,
                         struct fl_error *error)
{
    int result = fl_check_bundle_folder(settings->folder, error);
    if (result)
        return result;
    if (!(*recorder = malloc(sizeof **recorder)))
        return fl_fail(error, -ENOMEM, "out of memory");
    **recorder = (struct fl_oom_recorder){ .settings = *settings,
                                           .first_sign = FL_UNKNOWN,
                                           .last_sign = FL_UNKNOWN,
                                           .last_complaint = FL_UNKNOWN };
    return 0;
}

void fl_oom_recorder_free(struct fl_oom_recorder *recorder)
{
    if (!recorder)
        return;
    for (size_t i = 0; i < recorder->handled_count; i++)
        free(recorder->handled[i].path);
    free(recorder->handled);
    free((char *)recorder->session.origin.session);
    free((char *)recorder->session.origin.host);
    free((char *)recorder->session.origin.job);
    fl_event_ring_free(&recorder->ring);
    free(recorder);
}

static void fail(struct fl_oom_recorder *recorder, int result)
{
    if (result != recorder->failure)
        fl_say("cannot write an OOM bundle in '%s': %s", recorder->settings.folder,
               strerror(-result));
    recorder->failure = result;
}

void fl_oom_recorder_take(struct fl_oom_recorder *recorder, const struct fl_stormlog_event *event,
                          const char *metadata)
{
    if (!recorder)
        return;
    const struct fl_stormlog_origin *origin = &event->origin;
    if (!recorder->session.source)
        recorder->session = (struct fl_bundle_session){
            .origin = { .session = strdup(origin->session),
                        .host = strdup(origin->host),
                        .job = origin->job ? strdup(origin->job) : NULL,
                        .numbers = origin->numbers },
            .source = "stormlog.tracker",
            .started = event->time,
            .ended = FL_UNKNOWN,
        };
    if (fl_event_ring_add(&recorder->ring, event, metadata))
        fail(recorder, -ENOMEM);
}

/* A refusal may turn out to have ended its process, and is then dated at that end. */
static struct handled *find_handled(struct fl_oom_recorder *recorder, const struct handled *new)
{
    int64_t reach = new->kind == FL_SHORTAGE_GPU ? SAME_OOM : LONGEST_DELAY;
    while (recorder->passed < recorder->handled_count &&
           recorder->handled[recorder->passed].time < new->time - LONGEST_DELAY)
        recorder->passed++;
    for (size_t i = recorder->passed; i < recorder->handled_count; i++) {
        struct handled *old = &recorder->handled[i];
        if (!old->matched && old->kind == new->kind &&llabs(old->time - new->time) <= reach &&
            (old->pid == new->pid || old->pid == FL_UNKNOWN))
            return old;
    }
    return NULL;
}

static void handle(struct fl_oom_recorder *recorder, const struct fl_oom_dump *dump, bool wanted,
                   bool final)
{
    const struct fl_shortage *shortage = dump->shortage;
    struct handled new = { shortage->kind, shortage->process ? shortage->process->pid : FL_UNKNOWN,
                           shortage->time, .matched = true };
    struct handled *old = find_handled(recorder, &new);
    if (old) {
        old->matched = true;
        if (final && old->path && !shortage->superseded && old->time >= recorder->held_since)
            fl_update_oom_bundle(dump, old->path);
        return;
    }
    if (!FL_RESERVE(recorder->handled, recorder->handled_capacity, recorder->handled_count + 1)) {
        fail(recorder, -ENOMEM);
        return;
    }
    struct fl_buffer path = { 0 };
    recorder->sequence += !wanted;
    int result = wanted ? fl_write_oom_bundle(dump, &recorder->sequence, &path) : 0;
    if (result) {
        fail(recorder, result);
        fl_buffer_free(&path);
    } else if (wanted) {
        fl_say("OOM flight recorder dump saved to: %s", path.data);
        recorder->latest = new.path = path.data;
    }
    recorder->handled[recorder->handled_count++] = new;
    if (new.path)
        fl_prune_oom_bundles(recorder->settings.folder, recorder->settings.most_dumps,
                             recorder->settings.most_bytes);
}

/* Handles the OOMs up to `until`, which is FL_NEVER at the end. */
static void judge(struct fl_oom_recorder *recorder, struct fl_reader *reader, int64_t until)
{
    struct fl_analysis analysis;
    struct fl_shortages shortages = { 0 };
    int result = fl_analyze(&analysis, reader);
    result = result ? result : fl_list_shortages(&analysis, &shortages);
    if (result)
        fail(recorder, result);
    size_t count = result ? 0 : shortages.count;
    while (count && shortages.items[count - 1].time > until)
        count--;
    for (size_t i = 0; i < recorder->handled_count; i++)
        recorder->handled[i].matched = false;
    recorder->passed = 0;
    int64_t most = recorder->settings.most_dumps;
    for (size_t i = 0; i < count; i++) {
        struct fl_oom_dump dump = { &recorder->settings, &recorder->session, &recorder->ring,
                                    &analysis, &shortages.items[i] };
        /* Retention would remove the others at once. */
        handle(recorder, &dump, !most || (int64_t)(count - i) <= most, until == FL_NEVER);
    }
    free(shortages.items);
    fl_analysis_free(&analysis);
}

struct search {
    struct fl_oom_recorder *recorder;
    const struct fl_run_info *run;
    struct fl_time_range window;
    int64_t read_until; /* the lines up to this were read before */
};

static void note_sign(const struct search *search, int64_t time)
{
    struct fl_oom_recorder *recorder = search->recorder;
    if (time < search->window.from || time > search->window.to)
        return;
    recorder->first_sign = fl_min(fl_or(recorder->first_sign, time), time);
    recorder->last_sign = fl_max(recorder->last_sign, time);
}

static bool has_process(const struct fl_run_info *run, int64_t pid)
{
    for (size_t i = 0; i < run->track_count; i++)
        if (fl_track_is(run->tracks[i], "process") &&
            fl_attrs_number(run->tracks[i]->attrs, "pid") == pid)
            return true;
    return false;
}

static void take_mark(void *context, const struct fl_mark *mark)
{
    const struct search *search = context;
    /* The host also tells of other jobs' kills. */
    if (fl_track_is(mark->track, "host") &&
        !has_process(search->run, fl_attrs_number(mark->attrs, "pid")))
        return;
    static const char *const signs[] = { "gpu_oom", "crash", "refusal", "oom_counter", "oom_log" };
    for (size_t i = 0; i < FL_COUNT(signs); i++)
        if (strcmp(mark->name, signs[i]) == 0)
            note_sign(search, mark->time);
}

static void take_line(void *context, const struct fl_line *line)
{
    struct search *search = context;
    struct fl_gpu_oom_text said;
    if (line->time > search->read_until && line->time <= search->window.to &&
        (fl_words_of_refusal(line->text) || fl_read_gpu_oom(line->text, &said)))
        search->recorder->last_complaint = line->time;
}

/* Scripts have many commands that fail, and the analysis of a long run takes memory from the job.
 */
static bool is_suspect(const struct fl_oom_recorder *recorder, struct fl_attrs process)
{
    int64_t signal = fl_attrs_number(process, "signal");
    return signal == SIGKILL || signal == SIGABRT ||
           ((signal > 0 || fl_attrs_number(process, "exit_code") > 0) &&
            recorder->last_complaint != FL_UNKNOWN &&
            recorder->last_complaint + LONGEST_DELAY >= fl_attrs_number(process, "end"));
}

static void judge_so_far(struct fl_oom_recorder *recorder, const struct fl_run_info *run,
                         int64_t settled)
{
    struct fl_reader *whole;
    struct fl_error error;
    int64_t began = fl_now();
    if (fl_reader_open(run->path, run->id, &whole, &error) == 0) {
        judge(recorder, whole, settled);
        fl_reader_close(whole);
        malloc_trim(0); /* it counts against the job's limit */
    }
    recorder->rest_until = fl_now() + REST_FACTOR * (fl_now() - began);
    recorder->judged_until = settled;
    recorder->first_sign = recorder->last_sign > settled ? settled : FL_UNKNOWN;
}

void fl_oom_recorder_look(struct fl_oom_recorder *recorder, struct fl_reader *reader, int64_t after,
                          int64_t until)
{
    if (!recorder)
        return;
    const struct fl_run_info *run = fl_reader_info(reader);
    /* A sign may reach the recording after its own window. */
    struct search search = {
        recorder, run, { fl_max(recorder->judged_until, after - 5 * SETTLING) + 1, until }, after
    };
    fl_reader_scan(reader, &(struct fl_visitor){ .mark = take_mark,
                                                 .line = take_line,
                                                 .range = &search.window,
                                                 .context = &search });
    for (size_t i = 0; i < run->track_count; i++) {
        struct fl_attrs attrs = run->tracks[i]->attrs;
        if (fl_track_is(run->tracks[i], "process") && is_suspect(recorder, attrs))
            note_sign(&search, fl_attrs_number(attrs, "end"));
    }
    int64_t settled = fl_min(after, until - SETTLING);
    if (recorder->first_sign != FL_UNKNOWN && recorder->first_sign <= settled &&
        fl_now() >= recorder->rest_until && recorder->session.source)
        judge_so_far(recorder, run, settled);
    recorder->held_since = fl_min(fl_or(recorder->first_sign, after), after) - LONGEST_DELAY;
    fl_event_ring_trim(&recorder->ring, fl_or(run->wall_origin, 0) + recorder->held_since,
                       (size_t)recorder->settings.events);
}

int fl_oom_recorder_finish(struct fl_oom_recorder *recorder, struct fl_reader *reader)
{
    if (recorder && reader && recorder->session.source)
        judge(recorder, reader, FL_NEVER);
    return recorder ? recorder->failure : 0;
}

const char *fl_oom_recorder_latest(const struct fl_oom_recorder *recorder)
{
    return recorder ? recorder->latest : NULL;
}
