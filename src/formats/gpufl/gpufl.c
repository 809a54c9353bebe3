/* The logs of GPU Flight: docs/gpufl.md. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "formats/gpufl/parts.h"
#include "formats/gpufl/viewer.h"

enum {
    RECORDS_TRIED = 64
};

/* The batch format's lines begin alike, also those of unknown types or longer than the head. */
static bool begins_like_batch(const char *at, size_t len)
{
    static const char start[] = "{\"version\":", type[] = ",\"type\":\"",
                      id[] = "\",\"session_id\":";
    return len > sizeof start + sizeof type && fl_starts_with(at, start) &&
           fl_starts_with(at + sizeof start, type) &&
           memmem(at, (size_t)fl_min((int64_t)len, 80), id, strlen(id));
}

static bool recognises(struct fl_bytes head)
{
    struct fl_json_parser parser = { 0 };
    const char *at = head.data, *end = at + head.len;
    bool found = false;
    for (int i = 0; i < RECORDS_TRIED && !found && (at = memchr(at, '{', (size_t)(end - at)));
         i++) {
        struct fl_json_piece piece = { 0 };
        size_t len = (size_t)(end - at);
        const struct fl_json_value *record = fl_json_parse_piece(&parser, at, len, &piece);
        found = begins_like_batch(at, len) || fl_gpufl_is_event(record);
        at += record ? piece.len : 1;
    }
    fl_json_parser_free(&parser);
    return found;
}

static void on_record(void *context, const struct fl_json_value *record, int64_t line)
{
    struct fl_gpufl_log *log = context;
    log->line = line;
    if (!log->failed)
        fl_gpufl_take_record(log, record);
}

static void on_bad(void *context, int64_t line, const char *cause)
{
    const struct fl_gpufl_log *log = context;
    fl_import_skip(log->import, log->path, line, "%s", cause);
}

static void on_doubt(void *context, int64_t line, const char *cause)
{
    const struct fl_gpufl_log *log = context;
    fl_import_doubt(log->import, log->path, line, "%s", cause);
}

static int read_file(struct fl_gpufl_log *log, const struct fl_input_file *file,
                     struct fl_error *error)
{
    struct fl_source *source;
    int result = fl_import_open(log->import, file->path, &source, error);
    if (result && !file->named) /* a running job may have rotated it meanwhile */
        fl_import_note(log->import, "%s", error->text);
    if (result)
        return file->named ? result : 0;
    log->path = file->path;
    log->part++;
    struct fl_record_visitor visitor = { on_record, on_bad, on_doubt, log, NULL };
    log->failed |= fl_read_json_records(source, NULL, &visitor) != 0;
    fl_import_close(log->import, file->path, source);
    return 0;
}

/* It is the latest of its channel, though its path comes first. */
static bool is_open(const char *path)
{
    return fl_starts_with(path, ".tmp/") || strstr(path, "/.tmp/");
}

/* N of a path that ends with ".N.log" or ".N.log.gz", and in *stem the length before N; or -1. */
static long rotation_of(const char *path, size_t *stem)
{
    size_t end = strlen(path);
    end -= end > 3 && strcmp(path + end - 3, ".gz") == 0 ? 3 : 0;
    if (end < 4 || memcmp(path + end - 4, ".log", 4) != 0)
        return -1;
    end -= 4;
    for (*stem = end; *stem && path[*stem - 1] >= '0' && path[*stem - 1] <= '9';)
        --*stem;
    bool numbered = *stem && path[*stem - 1] == '.' && *stem < end && end - *stem < 9;
    return numbered ? strtol(path + *stem, NULL, 10) : -1;
}

static bool is_channel(const char *path, size_t stem)
{
    static const char *const channels[] = { "device.", "kernel.", "scope.", "system.", "sass." };
    for (size_t i = 0; i < FL_COUNT(channels); i++) {
        size_t len = strlen(channels[i]);
        if (stem >= len && memcmp(path + stem - len, channels[i], len) == 0)
            return true;
    }
    return false;
}

/* Nothing inside the files shows that one between them is gone. */
static void note_gap(struct fl_import *import, const struct fl_input_file *files, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const char *before = files[i - 1].path, *after = files[i].path;
        size_t stem = 0, next_stem = 0;
        long number = rotation_of(before, &stem), next = rotation_of(after, &next_stem);
        if (number >= 0 && next > number + 1 && stem == next_stem &&
            memcmp(before, after, stem) == 0 && is_channel(before, stem) && !is_open(before)) {
            fl_import_note(import, "events may be missing: no file was read between %s and %s",
                           before, after);
            return;
        }
    }
}

static void release(struct fl_gpufl_list *list)
{
    free(list->items);
    *list = (struct fl_gpufl_list){ 0 };
}

static void give(struct fl_gpufl_log *log)
{
    for (size_t i = 0; i < GPUFL_LISTS; i++)
        fl_gpufl_settle(log, &log->lists[i]);
    fl_gpufl_find_working_gpus(log);
    fl_gpufl_give_readings(log);
    release(&log->lists[GPUFL_HOST_READINGS]);
    release(&log->lists[GPUFL_GPU_READINGS]);
    release(&log->lists[GPUFL_GPU_EXTRAS]);
    fl_gpufl_give_scopes(log);
    fl_gpufl_give_work(log);
    fl_gpufl_give_gpu_samples(log);
    fl_gpufl_give_recorded(log);
    fl_gpufl_note_undefined(log);
    fl_gpufl_note_passed_over(log);
}

static int read_events(struct fl_import *import, const struct fl_input_file *files, size_t count,
                       bool is_table, struct fl_error *error)
{
    struct fl_gpufl_log log = { .import = import, .is_table = is_table };
    fl_gpufl_keys_init(&log.keys);
    int result = 0;
    for (int open = 0; open < 2; open++)
        for (size_t i = 0; i < count && !result; i++)
            result = is_open(files[i].path) == open ? read_file(&log, &files[i], error) : 0;
    if (!result && !log.failed)
        result = fl_gpufl_choose_run(&log, fl_input_name(files[0].path), error);
    if (!result && !log.failed) {
        note_gap(import, files, count);
        give(&log);
    }
    if (log.failed)
        result = fl_fail(error, -ENOMEM, "cannot hold gpufl's logs in memory");
    fl_gpufl_log_free(&log);
    return result;
}

static int read_files(struct fl_import *import, const struct fl_input_file *files, size_t count,
                      struct fl_error *error)
{
    return read_events(import, files, count, false, error);
}

static int read_table(struct fl_import *import, const struct fl_input_file *files, size_t count,
                      struct fl_error *error)
{
    return read_events(import, files, count, true, error);
}

static bool is_list(struct fl_bytes head)
{
    return head.len && head.data[0] == '[';
}

const struct fl_importer fl_gpufl_table_importer = {
    .name = "gpufl",
    .title = "gpufl",
    .recognises = is_list,
    .read = read_table,
};

const struct fl_importer fl_gpufl_importer = {
    .name = "gpufl",
    .title = "gpufl",
    .recognises = recognises,
    .read = read_files,
};
