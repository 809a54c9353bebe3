/* Writes an import that is in order as a recording in memory. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "inputs/import_sums.h"

enum {
    HEAP_BATCH = 1024,
    PROGRESS_STEP = 4096,
};

/* An id of the import, as one host's writer knows it. */
struct alias {
    const struct fl_import_host *host;
    uint32_t id;
};

struct replay {
    struct fl_import *import;
    struct alias *scopes, *frames, *stacks;
    struct fl_progress progress;
    const struct fl_import_host *host;
    struct fl_writer *writer;
    struct fl_sums sums;
};

static uint32_t scope_of(struct replay *replay, uint32_t id)
{
    if (id >= replay->import->scopes.count)
        return FL_NO_SCOPE;
    if (replay->scopes[id].host != replay->host) {
        struct fl_cursor in = fl_dictionary_entry(&replay->import->scopes, id);
        struct fl_scope scope = fl_get_scope(&in);
        replay->scopes[id] =
            (struct alias){ replay->host, fl_writer_scope(replay->writer, &scope) };
    }
    return replay->scopes[id].id;
}

static uint32_t write_frame(struct replay *replay, uint32_t id)
{
    struct fl_import_frame frame = fl_import_get_frame(replay->import, id);
    if (!frame.module)
        return fl_writer_python_frame(replay->writer, &frame.location);
    /* A recording tells native frames apart by their addresses alone. */
    bool named = *frame.location.function || *frame.location.file;
    uint32_t written =
        fl_writer_native_frame(replay->writer, &(struct fl_module){ frame.module, "" },
                               frame.address || !named ? frame.address : id + 1);
    fl_writer_symbols(replay->writer, written, &frame.location, named);
    return written;
}

static uint32_t stack_of(struct replay *replay, uint32_t id)
{
    if (!id || id > replay->import->stacks.count)
        return 0;
    if (replay->stacks[id].host == replay->host)
        return replay->stacks[id].id;
    uint32_t frames[FL_MAX_STACK_DEPTH];
    struct fl_cursor in = fl_dictionary_entry(&replay->import->stacks, id - 1);
    size_t count = in.left / sizeof *frames;
    memcpy(frames, in.at, in.left);
    for (size_t i = 0; i < count; i++) {
        struct alias *frame = &replay->frames[frames[i]];
        if (frame->host != replay->host)
            *frame = (struct alias){ replay->host, write_frame(replay, frames[i]) };
        frames[i] = frame->id;
    }
    replay->stacks[id] =
        (struct alias){ replay->host, fl_writer_stack(replay->writer, frames, count) };
    return replay->stacks[id].id;
}

static const struct fl_track *definition(const struct fl_import *import, uint32_t id)
{
    return &import->catalog.entries[id - 1]->track;
}

static void write_track(struct replay *replay, uint32_t id)
{
    struct fl_import *import = replay->import;
    const struct fl_track *track = definition(import, id);
    struct fl_attr attrs[FL_MAX_ATTRS];
    for (size_t i = 0; i < track->attrs.count; i++) {
        attrs[i] = track->attrs.items[i];
        if (attrs[i].type == FL_ATTR_TIME)
            attrs[i].number = fl_min(fl_max(attrs[i].number, import->earliest), import->latest) -
                              import->earliest;
    }
    uint32_t parent = track->parent ? import->tracks[track->parent].written_id : 0;
    import->tracks[id].written_id = fl_writer_track(replay->writer, track->kind, parent,
                                                    (struct fl_attrs){ attrs, track->attrs.count });
}

/* Takes the changes that a track has at one moment, and returns how many. */
static size_t write_heap(struct replay *replay, const struct fl_logged *first, uint32_t track,
                         int64_t time)
{
    struct fl_site_update updates[HEAP_BATCH];
    size_t count = 0;
    for (const struct fl_logged *at = first;
         count < HEAP_BATCH && at < replay->host->log + replay->host->count &&
         at->kind == FL_LOGGED_HEAP && at->time == first->time && at->track == first->track;
         at++) {
        struct fl_site_update *update = &updates[count++];
        memcpy(update, replay->import->bodies.data + at->body, sizeof *update);
        update->stack = stack_of(replay, update->stack);
        update->scope = scope_of(replay, update->scope);
    }
    fl_writer_heap(replay->writer, track, time, updates, count);
    return count;
}

static void write_work(struct replay *replay, const char *body, uint32_t track, int64_t time)
{
    struct fl_work work;
    memcpy(&work, body, sizeof work);
    work.begin = time;
    work.launched = fl_import_time(replay->import, work.launched);
    work.name = scope_of(replay, work.name);
    work.scope = scope_of(replay, work.scope);
    fl_writer_work(replay->writer, track, &work);
}

static void write_sample(struct replay *replay, const char *body, uint32_t track, int64_t time)
{
    struct fl_sample sample;
    uint32_t stack;
    memcpy(&sample, body, sizeof sample);
    memcpy(&stack, body + sizeof sample, sizeof stack);
    sample.time = time;
    fl_writer_sample(replay->writer, track, &sample, stack_of(replay, stack));
}

/* A process starts with the first data of any of its parts. */
static void note_time(struct fl_import *import, uint32_t id, int64_t time)
{
    for (; id && time < fl_or(import->tracks[id].first_time, INT64_MAX);
         id = fl_import_parent(import, id))
        import->tracks[id].first_time = time;
}

/* Returns how many entries of the log it took. */
static size_t write_logged(struct replay *replay, const struct fl_logged *logged)
{
    struct fl_import *import = replay->import;
    struct fl_import_track *track = &import->tracks[logged->track];
    const char *body = fl_buffer_text(&import->bodies) + logged->body;
    int64_t time = logged->time - import->earliest;
    uint32_t id = track->written_id;
    if (logged->kind == FL_LOGGED_EXIT) {
        fl_sums_take_exit(&replay->sums, track);
        return 1;
    }
    note_time(import, logged->track, time);
    if (logged->kind == FL_LOGGED_ROW) {
        int64_t values[FL_MAX_COLUMNS];
        const struct fl_layout *layout = fl_import_get_row(body, values);
        fl_sums_take_row(&replay->sums, track, layout, time, values);
        fl_writer_row(replay->writer, id, layout, time, values);
    } else if (logged->kind == FL_LOGGED_MARK) {
        struct fl_attr attrs[FL_MAX_ATTRS];
        fl_writer_mark(replay->writer, id, time, body,
                       fl_import_get_attrs(import, body + strlen(body) + 1, attrs));
    } else if (logged->kind == FL_LOGGED_LINE) {
        struct fl_cursor in = { body, FL_VARINT_MAX, false };
        uint64_t head = fl_get_unsigned(&in);
        fl_writer_line(replay->writer, id, time, in.at, head >> 1, head & 1);
    } else if (logged->kind == FL_LOGGED_WORK) {
        write_work(replay, body, id, time);
    } else if (logged->kind == FL_LOGGED_SAMPLE) {
        write_sample(replay, body, id, time);
    } else {
        return write_heap(replay, logged, id, time);
    }
    return 1;
}

static void write_spans(struct replay *replay, uint32_t id)
{
    struct fl_import *import = replay->import;
    const struct fl_import_track *track = &import->tracks[id];
    size_t count = track->span_count, finished = 0;
    struct fl_span *spans = count ? reallocarray(NULL, count, sizeof *spans) : NULL;
    if (!spans || !fl_import_nest(import, track, spans)) {
        import->failed |= count > 0;
        free(spans);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct fl_attr attrs[FL_MAX_ATTRS];
        note_time(import, id, spans[i].begin);
        spans[i].scope = scope_of(replay, spans[i].scope);
        if (spans[i].duration == FL_UNKNOWN)
            continue;
        finished++;
        fl_writer_span_with(
            replay->writer, track->written_id, &spans[i],
            fl_import_get_attrs(import, import->bodies.data + track->spans[i].attrs, attrs));
    }
    for (size_t inner = finished, outer = count - 1; inner < outer; inner++, outer--) {
        struct fl_span moved = spans[inner];
        spans[inner] = spans[outer];
        spans[outer] = moved;
    }
    if (finished < count)
        fl_writer_open_spans(replay->writer, track->written_id, spans + finished, count - finished);
    free(spans);
}

static void fill_in(struct replay *replay, uint32_t id, struct fl_attr attr)
{
    if (fl_attrs_number(definition(replay->import, id)->attrs, attr.key) == FL_UNKNOWN)
        fl_writer_annotate(replay->writer, replay->import->tracks[id].written_id,
                           (struct fl_attrs){ &attr, 1 });
}

static void write_contents(struct replay *replay)
{
    struct fl_import *import = replay->import;
    const struct fl_import_host *host = replay->host;
    replay->sums = (struct fl_sums){ .writer = replay->writer, .job = &import->tracks[host->job] };
    for (uint32_t id = host->first_track; id; id = import->tracks[id].next)
        write_track(replay, id);
    for (size_t at = 0, told = 0; at < host->count;) {
        at +=
            fl_import_covers(import, host->log[at].time) ? write_logged(replay, &host->log[at]) : 1;
        if (at - told >= PROGRESS_STEP) {
            fl_progress_advance(&replay->progress, (int64_t)(at - told));
            told = at;
        }
    }
    fill_in(replay, host->job, FL_NUMBER("interval", fl_sums_finish(&replay->sums)));
    for (uint32_t id = host->first_track; id; id = import->tracks[id].next)
        write_spans(replay, id);
    for (uint32_t id = host->first_track; id; id = import->tracks[id].next) {
        int64_t device = fl_attrs_number(definition(import, id)->attrs, "device");
        if (device > 0 && device <= (int64_t)import->catalog.count)
            fl_writer_annotate(replay->writer, import->tracks[id].written_id,
                               FL_ATTRS(FL_NUMBER("device", import->tracks[device].written_id)));
        if (import->tracks[id].is_process) {
            fill_in(replay, id, FL_TIME("start", import->tracks[id].first_time));
            fill_in(replay, id, FL_NUMBER("peak_rss", import->tracks[id].peak_rss));
        }
    }
}

static int write_host(struct replay *replay, int fd)
{
    struct fl_import *import = replay->import;
    char name[64];
    snprintf(name, sizeof name, "%s-%zu", import->importer->name,
             import->gathering->stream_count + 1);
    struct fl_held_file file = { FL_FILE_SEGMENT, 1, fd, lseek(fd, 0, SEEK_CUR), 0, true };
    replay->writer = fl_writer_open_file(&(struct fl_file_options){
        .fd = fd,
        .run = import->run_id ? import->run_id : "",
        .stream = name,
        .wall_origin = import->dateless ? FL_UNKNOWN : import->earliest,
        .hasty = true,
    });
    if (!replay->writer)
        return -ENOMEM;
    write_contents(replay);
    int result = fl_writer_close(replay->writer, 0, 0);
    file.size = lseek(fd, 0, SEEK_CUR) - file.offset;
    fl_gather_stream(
        import->gathering, NULL,
        &(struct fl_stream_place){ .name = name, .folder = -1, .files = &file, .file_count = 1 });
    return result;
}

int fl_import_write(struct fl_import *import)
{
    int fd = memfd_create("floodline-import", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    fl_gather_descriptor(import->gathering, fd);
    struct replay replay = { .import = import,
                             .scopes = calloc(import->scopes.count + 1, sizeof(struct alias)),
                             .frames = calloc(import->frames.count + 1, sizeof(struct alias)),
                             .stacks = calloc(import->stacks.count + 1, sizeof(struct alias)),
                             .progress = fl_progress_begin("arranging", 0) };
    for (size_t i = 0; i < import->host_names.count; i++)
        replay.progress.total += (int64_t)import->hosts[i].count;
    bool ready = replay.scopes && replay.frames && replay.stacks && !import->gathering->failed;
    int result = ready ? 0 : -ENOMEM;
    /* The limit on a file's size holds for one in memory too. */
    struct sigaction before;
    sigaction(SIGXFSZ, &(struct sigaction){ .sa_handler = SIG_IGN }, &before);
    for (size_t i = 0; i < import->host_names.count && !result; i++) {
        replay.host = &import->hosts[i];
        result = write_host(&replay, fd);
    }
    sigaction(SIGXFSZ, &before, NULL);
    fl_progress_erase(&replay.progress);
    free(replay.scopes);
    free(replay.frames);
    free(replay.stacks);
    return result;
}
