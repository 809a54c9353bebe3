/* Imports PyTorch's memory snapshots: the newest of each process. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "formats/format.h"
#include "formats/snapshot/snapshot.h"

enum {
    DEEPEST_ANNOTATION = 256
};

/* A snapshot does not say whose it is, but its file's name may. */
struct owner {
    char host[256]; /* or "" */
    int64_t pid, rank;
    size_t ordinal; /* of the GPU on which it has the most segments */
};

struct process {
    struct owner owner;
    struct fl_snapshot snapshot;
};

struct job {
    struct fl_import *import;
    struct process *processes;
    size_t count, capacity, superseded;
};

static bool is_snapshot(struct fl_bytes head)
{
    static const char *const keys[] = { "device_traces", "total_size", "allocator_settings" };
    if (head.len < 3 || (uint8_t)head.data[0] != 0x80 || head.data[1] < 2 || head.data[1] > 5)
        return false;
    for (size_t i = 0; i < FL_COUNT(keys); i++)
        if (memmem(head.data, head.len, keys[i], strlen(keys[i])))
            return true;
    const char *segments = memmem(head.data, head.len, "segments", strlen("segments"));
    return segments && segments < head.data + 32;
}

/* The last "rank3", "rank_3" or the like, but no "lora_rank8". */
static int64_t rank_in(const char *path)
{
    int64_t rank = FL_UNKNOWN;
    for (const char *at = path; (at = strcasestr(at, "rank")); at++) {
        const char *digits = at + strlen("rank");
        digits += *digits && strchr("-_=.", *digits);
        if (isdigit((unsigned char)*digits) && (at == path || !isalpha((unsigned char)at[-1])) &&
            (at - path < 5 || strncasecmp(at - 5, "lora", 4) != 0))
            rank = fl_min(strtoll(digits, NULL, 10), INT32_MAX);
    }
    return rank;
}

/* As `run --native-history` names them: torch-HOST-PID-oom.pickle. */
static void read_own_name(struct owner *owner, const char *name)
{
    const char *occasion = strrchr(name, '-'), *host = name + strlen("torch-");
    if (!fl_starts_with(name, "torch-") || occasion < host ||
        !(fl_starts_with(occasion, "-oom.") || fl_starts_with(occasion, "-exit.")))
        return;
    const char *pid = memrchr(host, '-', (size_t)(occasion - host));
    if (!pid || !isdigit((unsigned char)pid[1]))
        return;
    owner->pid = fl_min(strtoll(pid + 1, NULL, 10), INT32_MAX);
    snprintf(owner->host, sizeof owner->host, "%.*s", (int)(pid - host), host);
}

static struct owner owner_of(const struct fl_snapshot *snapshot)
{
    struct owner owner = { .pid = FL_UNKNOWN, .rank = rank_in(snapshot->path) };
    read_own_name(&owner, fl_base_name(snapshot->path));
    for (size_t i = 0; i < FL_MAX_ALLOCATORS; i++)
        if (snapshot->devices[i].segment_count > snapshot->devices[owner.ordinal].segment_count)
            owner.ordinal = i;
    return owner;
}

static bool is_same(const struct owner *a, const struct owner *b)
{
    return strcmp(a->host, b->host) == 0 && a->pid == b->pid && a->rank == b->rank &&
           (a->ordinal == b->ordinal || a->pid != FL_UNKNOWN || a->rank != FL_UNKNOWN);
}

/* Takes the snapshot, and leaves in its place what is to be freed. */
static bool keep(struct job *job, struct fl_snapshot *snapshot)
{
    struct owner owner = owner_of(snapshot);
    size_t at = 0;
    while (at < job->count && !is_same(&job->processes[at].owner, &owner))
        at++;
    if (!FL_RESERVE(job->processes, job->capacity, at + 1))
        return false;
    struct fl_snapshot older = { .last_time = FL_UNKNOWN };
    if (at < job->count) {
        older = job->processes[at].snapshot;
        job->superseded++;
    } else {
        job->count++;
    }
    if (snapshot->last_time >= older.last_time) {
        job->processes[at] = (struct process){ owner, *snapshot };
        *snapshot = older;
    }
    return true;
}

static int read_file(struct job *job, const char *path, struct fl_error *cause)
{
    struct fl_source *source;
    int result = fl_import_open(job->import, path, &source, cause);
    if (result)
        return result;
    struct fl_snapshot snapshot = { .path = path };
    result = fl_snapshot_read(&snapshot, job->import, source, cause);
    if (result)
        fl_source_close(source);
    else
        fl_import_close(job->import, path, source);
    if (!result && !keep(job, &snapshot))
        result = fl_fail(cause, -ENOMEM, "there is not enough memory to read it");
    fl_snapshot_free(&snapshot);
    return result;
}

/* They name no thread, so an end belongs to the latest beginning of its name. Those from before the
 * trace are left out, as the two are kept in rings that fill at different paces. */
static int64_t add_annotations(struct fl_import *import, const struct fl_snapshot *snapshot,
                               uint32_t process)
{
    const struct fl_snapshot_annotation *open[DEEPEST_ANNOTATION];
    size_t depth = 0;
    uint32_t thread = 0, counter = 0;
    int64_t steps = 0, last = FL_UNKNOWN;
    for (size_t i = 0; i < snapshot->annotation_count; i++) {
        const struct fl_snapshot_annotation *annotation = &snapshot->annotations[i];
        size_t at = depth;
        while (at && open[at - 1]->scope != annotation->scope)
            at--;
        if (annotation->begins && depth < DEEPEST_ANNOTATION)
            open[depth++] = annotation;
        if (annotation->begins || !at)
            continue;
        int64_t begin = open[at - 1]->time;
        memmove((void *)(open + at - 1), (const void *)(open + at),
                (depth-- - at) * sizeof(void *));
        if (annotation->time < fl_or(snapshot->first_time, INT64_MAX))
            continue;
        last = fl_max(last, annotation->time);
        thread =
            thread ? thread : fl_import_track(import, "thread", process, (struct fl_attrs){ 0 });
        fl_import_span(import, thread, annotation->scope, begin, annotation->time,
                       (struct fl_attrs){ 0 });
        if (!annotation->is_step)
            continue;
        counter = counter ? counter
                          : fl_import_track(import, "counter", process,
                                            FL_ATTRS(FL_TEXT("name", "step")));
        int64_t value = fl_real_to_number((double)++steps);
        fl_import_row(import, counter, &fl_counter_layout, annotation->time, &value);
    }
    for (size_t i = 0; i < depth && snapshot->first_time != FL_UNKNOWN; i++) {
        thread =
            thread ? thread : fl_import_track(import, "thread", process, (struct fl_attrs){ 0 });
        fl_import_span(import, thread, open[i]->scope, open[i]->time, FL_UNKNOWN,
                       (struct fl_attrs){ 0 });
    }
    return last;
}

static void tell_of_gaps(struct fl_import *import, const struct fl_snapshot *snapshot)
{
    const char *name = fl_input_name(snapshot->path);
    bool traced = false;
    for (size_t i = 0; i < FL_MAX_ALLOCATORS; i++)
        traced |= snapshot->devices[i].event_count > 0;
    if (!traced)
        fl_import_note(import,
                       "%s has no trace, so it shows one moment and no earlier peak; call "
                       "torch.cuda.memory._record_memory_history() first",
                       name);
    else if (snapshot->first_time == FL_UNKNOWN)
        fl_import_note(import, "%s has no times, so each event counts as a microsecond", name);
}

/* Returns the time of its end, or FL_UNKNOWN when out of memory. */
static int64_t add_process(struct fl_import *import, const struct process *process, uint32_t job,
                           int64_t origin)
{
    const struct fl_snapshot *snapshot = &process->snapshot;
    uint32_t track =
        fl_import_track(import, "process", job,
                        FL_ATTRS(FL_FLAG("root", true), FL_NUMBER("pid", process->owner.pid),
                                 FL_NUMBER("rank", process->owner.rank)));
    int64_t end = add_annotations(import, snapshot, track);
    for (size_t i = 0; i < FL_MAX_ALLOCATORS; i++) {
        if (!fl_snapshot_uses(&snapshot->devices[i]))
            continue;
        int64_t last =
            fl_snapshot_replay(snapshot, i, import, track, fl_or(snapshot->first_time, origin));
        if (last == FL_UNKNOWN)
            return FL_UNKNOWN;
        end = fl_max(end, last);
    }
    return end;
}

static int add_processes(const struct job *job, struct fl_error *error)
{
    int64_t origin = FL_UNKNOWN, end = FL_UNKNOWN;
    for (size_t i = 0; i < job->count; i++)
        origin = fl_max(origin, job->processes[i].snapshot.first_time);
    if (origin == FL_UNKNOWN)
        fl_import_has_no_date(job->import);
    for (size_t i = 0; i < job->count; i++) {
        const struct process *process = &job->processes[i];
        int64_t last =
            add_process(job->import, process, fl_import_job(job->import, process->owner.host),
                        fl_or(origin, 1));
        if (last == FL_UNKNOWN)
            return fl_fail(error, -ENOMEM, "out of memory");
        end = fl_max(end, last);
        if (i < 3)
            tell_of_gaps(job->import, &process->snapshot);
    }
    for (size_t i = 0; i < job->count; i++)
        fl_import_annotate(job->import, fl_import_job(job->import, job->processes[i].owner.host),
                           FL_ATTRS(FL_TIME("end", end)));
    if (job->superseded)
        fl_import_note(
            job->import,
            "left out %zu older snapshot%s, taken to be of the same process as a newer "
            "one such as %s; to read ranks together, put \"rank0\" and so on in their names",
            job->superseded, job->superseded == 1 ? "" : "s",
            fl_input_name(job->processes[0].snapshot.path));
    return 0;
}

static int read_snapshots(struct fl_import *import, const struct fl_input_file *files, size_t count,
                          struct fl_error *error)
{
    struct job job = { .import = import };
    int result = 0;
    for (size_t i = 0; i < count; i++) {
        struct fl_error cause;
        int failure = read_file(&job, files[i].path, &cause);
        if (failure)
            fl_import_skip(import, files[i].path, 0, "%s", cause.text);
        if (failure && !result)
            result = fl_fail(error, failure, "cannot read the snapshot '%s': %s",
                             fl_input_name(files[i].path), cause.text);
    }
    if (job.count)
        result = add_processes(&job, error);
    for (size_t i = 0; i < job.count; i++)
        fl_snapshot_free(&job.processes[i].snapshot);
    free(job.processes);
    return result;
}

const struct fl_importer fl_snapshot_importer = {
    .name = "torch_snapshot",
    .title = "PyTorch",
    .recognises = is_snapshot,
    .read = read_snapshots,
};
