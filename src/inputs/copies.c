/* Copies of a recording's stream have its run and name. Other formats keep neither, so their copies
 * are known by their readings, whose times no two tools share to the microsecond. */
#include "inputs/copies.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "inputs/importer.h"
#include "recording/schema.h"

enum {
    READINGS_COMPARED = 64,
    LENGTH_PARTS = 100, /* copies of one stretch differ by up to a part in so many, and SLACK */
};
#define SLACK (FL_SECOND / 4)

/* What a format keeps of a run, the least last. */
enum form {
    AS_RECORDED,
    STORMLOG_EXPORT,
    MOOSE_LOG, /* ours cannot be told from the logger's */
};

struct copy {
    struct fl_reader *reader; /* of this stream alone; NULL if it cannot be read */
    const struct fl_run_info *run;
    const struct fl_stream_source *source;
    const struct fl_stream_place *place;
    const char *path, *host, *tool;
    enum form form;
    bool has_gpu_oom;  /* only looked for in a bundle's snapshot */
    bool has_trackers; /* of Stormlog; its other series have rows where no sample was taken */
    int64_t origin, from, to; /* Unix times */
    int64_t filters;
    const struct copy *better; /* the one that is read in its place */
};

static void take_track(struct copy *copy, const struct fl_track *track)
{
    if (fl_track_is(track, "host"))
        copy->host = fl_attrs_text(track->attrs, "name", "");
    else if (fl_track_is(track, "job"))
        copy->tool = fl_attrs_text(track->attrs, "imported_from", "");
    if (!fl_track_is(track, "tracker"))
        return;
    copy->has_trackers = true;
    if (fl_starts_with(fl_attrs_text(track->attrs, "collector", ""), "floodline."))
        copy->form = STORMLOG_EXPORT;
}

static bool is_bundled_snapshot(const struct copy *copy)
{
    return strcmp(basename(copy->path), "cuda_allocator_snapshot.pickle") == 0;
}

static void take_mark(void *context, const struct fl_mark *mark)
{
    ((struct copy *)context)->has_gpu_oom |= strcmp(mark->name, "gpu_oom") == 0;
}

static void open_copy(struct copy *copy)
{
    struct fl_run_plan plan = {
        .path = copy->path, .id = "", .streams = copy->place, .stream_count = 1
    };
    struct fl_error ignored;
    if (fl_reader_assemble(&plan, &copy->reader, &ignored))
        return;
    const struct fl_run_info *run = copy->run = fl_reader_info(copy->reader);
    if (!run->stream_count) {
        fl_reader_close(copy->reader);
        copy->reader = NULL;
        return;
    }
    for (size_t i = 0; i < run->track_count; i++)
        take_track(copy, run->tracks[i]);
    if (is_bundled_snapshot(copy))
        fl_reader_scan(copy->reader, &(struct fl_visitor){ .mark = take_mark, .context = copy });
    copy->form = strcmp(copy->tool, "MOOSE") == 0 ? MOOSE_LOG : copy->form;
    copy->host = strcmp(copy->host, "unknown") == 0 ? "" : copy->host;
    for (size_t i = 0; i < run->selected.filter_count; i++)
        copy->filters += strcmp(run->selected.filters[i].key, "host") != 0;
    int64_t last = fl_min(fl_or(run->streams->last_time, 0), fl_or(run->selected.to, INT64_MAX));
    copy->origin = fl_max(run->wall_origin, 0);
    copy->from = fl_saturated_sum(copy->origin, fl_max(fl_run_begin(run), 0));
    copy->to = fl_max(fl_saturated_sum(copy->origin, last), copy->from);
}

struct comparison {
    const struct copy *scanned;
    int64_t from, to;
    struct reading {
        int64_t time, kib;
        bool found;
    } readings[READINGS_COMPARED];
    size_t count;
    bool collected;
};

/* Formats add memory up in different ways, so sizes decide only where a time is round. */
static void look_up(struct comparison *comparison, int64_t time, int64_t kib)
{
    bool by_time = time % FL_MILLISECOND || comparison->scanned->form == STORMLOG_EXPORT;
    for (struct reading *at = comparison->readings; at < comparison->readings + comparison->count;
         at++)
        at->found |= llabs(at->time - time) < FL_MICROSECOND && (by_time || at->kib == kib);
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct comparison *comparison = context;
    const int64_t *memory = fl_rows_memory(rows), *is_sample = fl_rows_column(rows, "sample");
    for (size_t i = 0; memory && i < rows->count; i++) {
        int64_t time = fl_saturated_sum(comparison->scanned->origin, rows->times[i]);
        if (memory[i] <= 0 || time < comparison->from || time > comparison->to)
            continue;
        if (comparison->collected)
            look_up(comparison, time, memory[i] / FL_KIB);
        else if (comparison->count < READINGS_COMPARED &&
                 (is_sample ? is_sample[i] : !comparison->scanned->has_trackers))
            comparison->readings[comparison->count++] =
                (struct reading){ time, memory[i] / FL_KIB, false };
    }
}

/* Whether most of the first readings of `part`, in the time that both cover, are in `whole`. */
static bool repeats_readings(const struct copy *part, const struct copy *whole)
{
    int64_t thinned = fl_saturated_sum(whole->origin, fl_or(whole->run->streams->thinned_until, 0));
    struct comparison comparison = {
        .scanned = part,
        .from = fl_max(fl_max(part->from, whole->from), thinned) - FL_MICROSECOND,
        .to = fl_saturated_sum(fl_min(part->to, whole->to), FL_MICROSECOND),
    };
    struct fl_visitor visitor = { .rows = take_rows, .context = &comparison };
    if (comparison.from > comparison.to || fl_reader_scan(part->reader, &visitor) ||
        !comparison.count)
        return false;
    comparison.scanned = whole;
    comparison.collected = true;
    comparison.to = 0;
    for (size_t i = 0; i < comparison.count; i++)
        comparison.to =
            fl_max(comparison.to, fl_saturated_sum(comparison.readings[i].time, FL_MICROSECOND));
    size_t found = 0;
    if (fl_reader_scan(whole->reader, &visitor))
        return false;
    for (size_t i = 0; i < comparison.count; i++)
        found += comparison.readings[i].found;
    return found > comparison.count / 2;
}

static int64_t pid_of(const struct fl_track *track)
{
    return fl_track_is(track, "process") ? fl_attrs_number(track->attrs, "pid") : FL_UNKNOWN;
}

static bool watch_different_processes(const struct fl_run_info *a, const struct fl_run_info *b)
{
    bool compared = false;
    for (size_t i = 0; i < a->track_count; i++) {
        int64_t pid = pid_of(a->tracks[i]);
        for (size_t j = 0; pid > 0 && j < b->track_count; j++) {
            if (pid_of(b->tracks[j]) == pid)
                return false;
            compared |= pid_of(b->tracks[j]) > 0;
        }
    }
    return compared;
}

static bool are_one_stream(const struct copy *a, const struct copy *b)
{
    return a->source->run && b->source->run && strcmp(a->source->run, b->source->run) == 0 &&
           strcmp(a->place->name, b->place->name) == 0;
}

/* A snapshot names no host or process, but that of a diagnosis is of the one that it measured. */
static bool is_snapshot_of(const struct copy *snapshot, const struct copy *diagnosis)
{
    size_t folder = (size_t)(basename(snapshot->path) - snapshot->path);
    return snapshot->reader && is_bundled_snapshot(snapshot) && diagnosis->has_trackers &&
           strncmp(snapshot->path, diagnosis->path, folder) == 0 &&
           !strchr(diagnosis->path + folder, '/');
}

static bool are_copies(const struct copy *a, const struct copy *b)
{
    if (a->source->input == b->source->input)
        return false;
    if (are_one_stream(a, b) || is_snapshot_of(a, b) || is_snapshot_of(b, a))
        return true;
    if (!a->reader || !b->reader || strcmp(a->host, b->host) != 0 ||
        (!a->form && !b->form && (!*a->tool || strcmp(a->tool, b->tool) != 0)) ||
        watch_different_processes(a->run, b->run))
        return false;
    /* Either may be only some of the processes. */
    return repeats_readings(a, b) || repeats_readings(b, a);
}

static bool is_more_complete(const struct copy *a, const struct copy *b)
{
    if (!a->reader || !b->reader)
        return a->reader;
    /* A snapshot says more of an OOM, and a timeline more of anything else. */
    if (is_snapshot_of(a, b) || is_snapshot_of(b, a))
        return is_bundled_snapshot(a) ? a->has_gpu_oom : !b->has_gpu_oom;
    int64_t lead = (a->to - a->from) - (b->to - b->from);
    int64_t slack = SLACK + fl_max(a->to - a->from, b->to - b->from) / LENGTH_PARTS;
    const int64_t advantages[] = {
        llabs(lead) > slack ? lead : 0,
        b->filters - a->filters,
        (int64_t)b->form - (int64_t)a->form,
        fl_is_selected(b->run) - fl_is_selected(a->run),
        (a->run->streams->state == FL_STREAM_FINISHED) -
            (b->run->streams->state == FL_STREAM_FINISHED),
        (int64_t)b->run->damage_count - (int64_t)a->run->damage_count,
        a->source->original - b->source->original,
        lead,
        fl_reader_extent(a->reader, NULL) - fl_reader_extent(b->reader, NULL),
    };
    for (size_t i = 0; i < FL_COUNT(advantages); i++)
        if (advantages[i])
            return advantages[i] > 0;
    return strcmp(a->path, b->path) < 0;
}

static void choose(struct copy *copies, size_t count)
{
    for (struct copy *late = copies; late < copies + count; late++) {
        for (struct copy *early = copies; early < late && !late->better; early++) {
            if (early->better || !are_copies(early, late))
                continue;
            if (is_more_complete(late, early))
                early->better = late;
            else
                late->better = early;
        }
    }
}

/* Of the streams from `first` to `end`, which are one input's. False if none of them is read. */
static bool tell_of_input(struct fl_gathering *gathering, const struct copy *first,
                          const struct copy *end)
{
    const struct copy *read = NULL;
    bool kept = false;
    for (const struct copy *copy = first; copy < end; copy++) {
        kept |= !copy->better;
        read = read ? read : copy->better;
    }
    while (read && read->better)
        read = read->better;
    if (read)
        fl_gather_note(gathering, "passed over %s%s: the same run is in %s, which is read instead",
                       kept ? "some hosts of " : "", fl_input_name(first->path),
                       fl_input_name(read->path));
    return kept;
}

static void keep_chosen(struct fl_gathering *gathering, const struct copy *copies, size_t count)
{
    size_t inputs = 0, streams = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t input = copies[first].source->input;
        while (end < count && copies[end].source->input == input)
            end++;
        /* A pack may stand for several inputs. */
        size_t next = end < count ? copies[end].source->input : gathering->input_count;
        if (tell_of_input(gathering, copies + first, copies + end))
            while (input < next)
                gathering->inputs[inputs++] = gathering->inputs[input++];
    }
    for (size_t i = 0; i < count; i++)
        if (!copies[i].better)
            gathering->streams[streams++] = gathering->streams[i];
    gathering->input_count = inputs;
    gathering->stream_count = streams;
}

/* Different recordings need not be opened twice. */
static bool may_have_copies(const struct copy *copies, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!copies[i].source->run)
            return true;
        for (size_t j = 0; j < i; j++)
            if (are_one_stream(&copies[i], &copies[j]))
                return true;
    }
    return false;
}

void fl_drop_copies(struct fl_gathering *gathering)
{
    size_t count = gathering->stream_count;
    if (gathering->failed || !count || gathering->sources[count - 1].input == 0 ||
        gathering->sources[count - 1].input >= gathering->input_count)
        return;
    struct copy *copies = calloc(count, sizeof *copies);
    gathering->failed = !copies;
    if (!copies)
        return;
    for (size_t i = 0; i < count; i++)
        copies[i] = (struct copy){ .source = &gathering->sources[i],
                                   .place = &gathering->streams[i],
                                   .path = gathering->inputs[gathering->sources[i].input].files[0],
                                   .host = "",
                                   .tool = "" };
    if (may_have_copies(copies, count)) {
        for (size_t i = 0; i < count; i++)
            open_copy(&copies[i]);
        choose(copies, count);
        for (size_t i = 0; i < count; i++)
            fl_reader_close(copies[i].reader);
        keep_chosen(gathering, copies, count);
    }
    free(copies);
}
