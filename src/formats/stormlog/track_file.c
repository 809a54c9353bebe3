#include "formats/stormlog/track_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/io.h"
#include "formats/destination.h"
#include "formats/format.h"
#include "formats/stormlog/track_records.h"

enum {
    MOST_WAITING = 256 << 10,
    MOST_NAMES = 100000,
};

static int open_alone(struct fl_track_file *file)
{
    file->fd = open(file->path.data, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file->fd < 0)
        return -errno;
    if (flock(file->fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return 0;
    fl_close(&file->fd);
    return -EWOULDBLOCK;
}

/* "out.json", or else "out.2.json" and so on. */
static int open_free_name(struct fl_track_file *file)
{
    const char *path = file->wanted;
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
    const char *dot = strrchr(base, '.');
    if (!dot || dot == base)
        dot = path + strlen(path);
    int result = open_alone(file);
    for (int number = 2; result == -EWOULDBLOCK && number < MOST_NAMES; number++) {
        fl_buffer_clear(&file->path);
        fl_buffer_printf(&file->path, "%.*s.%d%s", (int)(dot - path), path, number, dot);
        result = file->path.failed ? -ENOMEM : open_alone(file);
        if (!result)
            fl_say("another tracker is writing '%s', so this one writes '%s'", path,
                   file->path.data);
    }
    return result;
}

static int try_writing(const char *path)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : 0;
    if (result == -ENOENT) {
        struct fl_buffer trial = { 0 };
        const char *slash = strrchr(path, '/');
        fl_buffer_printf(&trial, "%.*s.floodline-XXXXXX", slash ? (int)(slash + 1 - path) : 0,
                         path);
        result = trial.failed ? -ENOMEM : (fd = mkostemp(trial.data, O_CLOEXEC)) < 0 ? -errno : 0;
        if (!result)
            unlink(trial.data);
        fl_buffer_free(&trial);
    }
    fl_close(&fd);
    return result;
}

int fl_track_file_prepare(struct fl_track_file *file, const char *path, struct fl_error *error)
{
    const struct fl_export_request request = { .path = path };
    file->fd = -1;
    file->is_stream = fl_export_destination(&fl_csv_format, &request) == FL_TO_STREAM;
    int result = !file->is_stream                                  ? try_writing(path)
                 : (file->fd = fl_export_open_stream(path, 0)) < 0 ? -errno
                                                                   : 0;
    if (result)
        return fl_fail(error, result, "cannot write '%s': %s", path, strerror(-result));
    file->wanted = path;
    return 0;
}

void fl_track_file_free(struct fl_track_file *file)
{
    if (file->wanted)
        fl_close(&file->fd);
    fl_buffer_free(&file->path);
    fl_buffer_free(&file->waiting);
    fl_buffer_free(&file->scratch);
}

static void fail(struct fl_track_file *file, int result)
{
    file->failure = result;
    fl_say("cannot write '%s': %s", fl_buffer_text(&file->path), strerror(-result));
}

static void put_beginning(const struct fl_track_file *file, struct fl_buffer *out)
{
    if (file->json)
        fl_buffer_puts(out, file->snapshots ? "{\"snapshots\": [" : "[");
    else
        (file->snapshots ? fl_put_snapshot_headings : fl_put_event_headings)(out);
}

static void begin(struct fl_track_file *file)
{
    if (file->begun)
        return;
    file->begun = true;
    fl_buffer_puts(&file->path, file->wanted);
    int result = file->path.failed ? -ENOMEM : file->is_stream ? 0 : open_free_name(file);
    if (result)
        fail(file, result);
    put_beginning(file, &file->waiting);
}

static void put_ending(const struct fl_track_file *file, struct fl_buffer *out, int64_t records)
{
    if (file->json && !file->snapshots)
        fl_buffer_puts(out, "\n]\n");
    if (!file->json || !file->snapshots)
        return;
    char now[32];
    struct tm local = { 0 };
    localtime_r(&(time_t){ time(NULL) }, &local);
    strftime(now, sizeof now, "%Y%m%d_%H%M%S", &local);
    fl_buffer_printf(out,
                     "\n], \"results\": [], \"metadata\": {\"export_time\": \"%s\", "
                     "\"num_results\": 0, \"num_snapshots\": %" PRId64 "}}\n",
                     now, records);
}

void fl_track_file_add(struct fl_track_file *file, const struct fl_stormlog_event *event,
                       const char *metadata, const struct fl_tallied_rank *rank)
{
    struct fl_buffer *out = &file->waiting;
    if (!file->wanted || file->failure || (file->snapshots && strcmp(event->type, "sample") != 0))
        return;
    begin(file);
    if (file->json)
        fl_buffer_puts(out, file->records ? ",\n" : "\n");
    if (file->snapshots && !rank)
        out->failed = true;
    else if (file->snapshots)
        file->json ? fl_put_snapshot_object(out, event, rank) : fl_put_snapshot_row(out, event);
    else if (file->json)
        fl_put_stormlog_event(out, event, metadata);
    else
        fl_put_event_row(out, event, metadata, &file->scratch);
    file->records++;
    if (out->len >= MOST_WAITING)
        fl_track_file_flush(file);
}

/* Puts what waits, and the ending for so many records, in place of the previous ending. */
static int store(struct fl_track_file *file, int64_t records)
{
    int64_t len = (int64_t)file->waiting.len;
    put_ending(file, &file->waiting, records);
    if (file->waiting.failed)
        return -ENOMEM;
    if ((!file->stored_bytes && ftruncate(file->fd, 0)) ||
        lseek(file->fd, file->stored_bytes, SEEK_SET) < 0)
        return -errno;
    int result = fl_write_all(file->fd, file->waiting.data, file->waiting.len);
    if (!result) {
        file->stored_bytes += len;
        file->stored_records = records;
    }
    return result;
}

void fl_track_file_flush(struct fl_track_file *file)
{
    struct fl_buffer *waiting = &file->waiting;
    if (!file->wanted || file->failure || (!waiting->len && !waiting->failed))
        return;
    int result = waiting->failed   ? -ENOMEM
                 : file->is_stream ? fl_write_all(file->fd, waiting->data, waiting->len)
                                   : store(file, file->records);
    fl_buffer_clear(waiting);
    if (!result)
        return;
    fail(file, result);
    if (file->is_stream || ftruncate(file->fd, file->stored_bytes))
        return;
    if (!file->stored_bytes)
        put_beginning(file, waiting);
    store(file, file->stored_records);
}

int fl_track_file_close(struct fl_track_file *file)
{
    if (!file->wanted)
        return 0;
    begin(file);
    if (file->is_stream)
        put_ending(file, &file->waiting, file->records);
    fl_track_file_flush(file);
    /* NFS tells of a full quota only now. */
    if (!file->is_stream && !file->failure && fdatasync(file->fd) && errno != EINVAL)
        fail(file, -errno);
    return file->failure;
}
