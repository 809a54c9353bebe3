#include "inputs/unread.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "recording/block.h"

enum {
    FILES_NAMED = 3
};

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define OTHER_PICKLE "is a pickle, but no memory snapshot of PyTorch; none of it was run"
#define NAME_ITS_SOURCE "name the recording or events that it was made from"
#define UTF_32 "is in UTF-32; save it as UTF-8"
#define ONLY_GZIP ", and only gzip is read as it is; unpack it first"

static const struct {
    const char *magic;
    size_t len, offset;
    const char *problem;
} wrappings[] = {
    { MAGIC("PK\x03\x04"), 0, "is a zip archive; unpack it first" },
    { MAGIC("PK\x05\x06"), 0, "is an empty zip archive" },
    { MAGIC("\xd0\xcf\x11\xe0"), 0, "is a spreadsheet's workbook; save it as CSV" },
    { MAGIC("ustar"), 257, "is a tar archive; unpack it first" },
    { MAGIC("\x28\xb5\x2f\xfd"), 0, "is compressed with zstd" ONLY_GZIP },
    { MAGIC("\xfd\x37\x7a\x58\x5a"), 0, "is compressed with xz" ONLY_GZIP },
    { MAGIC("BZh"), 0, "is compressed with bzip2" ONLY_GZIP },
    { MAGIC("\x1f\x8b\x08"), 0, "is gzipped twice; gunzip it once" },
    { MAGIC("\xff\xfe\0\0"), 0, UTF_32 },
    { MAGIC("\0\0\xfe\xff"), 0, UTF_32 },
    { MAGIC("\x80\x02"), 0, OTHER_PICKLE },
    { MAGIC("\x80\x03"), 0, OTHER_PICKLE },
    { MAGIC("\x80\x04"), 0, OTHER_PICKLE },
    { MAGIC("\x80\x05"), 0, OTHER_PICKLE },
    { MAGIC(FL_BLOCK_MAGIC), 0, "is only a part of a recording; name the recording's folder" },
    { MAGIC("version https://git-lfs"), 0, "is a Git LFS pointer; fetch it with 'git lfs pull'" },
};

static const char *const data_endings[] = { ".json", ".jsonl",  ".ndjson", ".csv", ".tsv", ".log",
                                            ".gz",   ".pickle", ".pkl",    ".zip", ".xlsx" };

bool fl_is_blank(struct fl_bytes head)
{
    for (size_t i = 0; i < head.len; i++)
        if (!isspace((unsigned char)head.data[i]))
            return false;
    return head.len < FL_HEAD_SIZE;
}

static bool holds(struct fl_bytes head, const char *text)
{
    return memmem(head.data, head.len, text, strlen(text)) != NULL;
}

/* Whether it starts with this, apart from white space and quotes. */
static bool opens_with(struct fl_bytes head, const char *text)
{
    for (size_t i = 0; i < head.len && *text; i++)
        if (!isspace((unsigned char)head.data[i]) && head.data[i] != '"' && head.data[i] != *text++)
            return false;
    return !*text;
}

bool fl_is_exported_json(struct fl_bytes head)
{
    static const char *const tables[] = { "runs",  "findings", "processes",  "tracks", "series",
                                          "spans", "scopes",   "marks",      "output", "samples",
                                          "heap",  "work",     "work_totals" };
    for (size_t i = 0; i < FL_COUNT(tables); i++) {
        char opening[32];
        snprintf(opening, sizeof opening, "{%s:[", tables[i]);
        if (opens_with(head, opening) &&
            (holds(head, "\"unix_ns\"") || holds(head, "\"rank\":") || holds(head, "\"notes\":")) &&
            !holds(head, "\"timestamp"))
            return true;
    }
    return false;
}

const char *fl_name_product(struct fl_bytes head)
{
    static const char *const headers[] = {
        "time_ns,unix_ns,host,", "id,unix_ns,host,",    "kind,confidence,summary,",
        "moment,host,rank,",     "host,rank,pid,ppid,", "host,rank,name,stage,",
        "host,rank,pid,gpu,",
    };
    if (head.len >= 4 && memcmp(head.data, "PAR1", 4) == 0)
        return "a Parquet table, as floodline exports for DuckDB or Spark";
    /* A packet of sequence 1 that clears its state and gives the clocks. */
    if (head.len >= 7 && head.data[0] == '\n' &&
        memcmp(head.data + 2,
               "P\1h\1"
               "2",
               5) == 0)
        return "a Perfetto trace, as floodline exports for ui.perfetto.dev";
    for (size_t i = 0; i < FL_COUNT(headers); i++)
        if (opens_with(head, headers[i]))
            return "a table that floodline exported as CSV";
    if (fl_is_exported_json(head))
        return "floodline's JSON export of tables";
    if (opens_with(head, "{") && !holds(head, "\"sampling_interval_ms\"") &&
        (holds(head, "\"optimization_score\":") || holds(head, "\"cross_rank_analysis\":")))
        return "a report of Stormlog's analysis";
    return NULL;
}

static const char *wrapping_of(struct fl_bytes head)
{
    for (size_t i = 0; i < FL_COUNT(wrappings); i++) {
        if (head.len < wrappings[i].offset + wrappings[i].len ||
            memcmp(head.data + wrappings[i].offset, wrappings[i].magic, wrappings[i].len) != 0)
            continue;
        bool workbook = !i && (holds(head, "xl/") || holds(head, "opendocument.spreadsheet"));
        return workbook ? "is a spreadsheet's workbook; save it as CSV" : wrappings[i].problem;
    }
    return NULL;
}

static void list_formats(const struct fl_importer *const *importers, struct fl_buffer *out)
{
    fl_buffer_puts(out, "it reads its own recordings");
    size_t left = 0;
    for (const struct fl_importer *const *each = importers; *each; each++)
        left += (*each)->read != NULL;
    for (const char *lead = ", and the files of "; *importers; importers++) {
        if (!(*importers)->read)
            continue;
        fl_buffer_printf(out, "%s%s", lead, (*importers)->title);
        lead = --left == 1 ? " and " : ", ";
    }
}

int fl_refuse_file(const char *path, struct fl_bytes head, const char *failure,
                   const struct fl_importer *const *importers, struct fl_error *error)
{
    const char *product = fl_name_product(head), *wrapping = wrapping_of(head);
    if (product)
        return fl_fail(error, -EINVAL, "'%s' is %s, and cannot be read back; " NAME_ITS_SOURCE,
                       path, product);
    if (wrapping)
        return fl_fail(error, -EINVAL, "'%s' %s", path, wrapping);
    if (failure)
        return fl_fail(error, -EINVAL, "cannot read '%s': %s", path, failure);
    struct fl_buffer formats = { 0 };
    list_formats(importers, &formats);
    fl_fail(error, -EINVAL, "'%s' is not a recording, or in any format that floodline knows: %s",
            path, fl_buffer_text(&formats));
    fl_buffer_free(&formats);
    return -EINVAL;
}

static bool was_passed_over(const struct fl_found_file *file)
{
    if (file->is_recording || file->importer || file->opened || file->empty || file->unreadable ||
        file->product)
        return false;
    const char *ending = strrchr(file->path, '.');
    for (size_t i = 0; ending && i < FL_COUNT(data_endings); i++)
        if (strcasecmp(ending, data_endings[i]) == 0)
            return true;
    return false;
}

/* Whatever they are called, as nothing shows what they hold. */
static void list_unreadable(const struct fl_found_files *found, struct fl_buffer *out)
{
    size_t count = 0;
    for (const struct fl_found_file *file = found->items; file < found->items + found->count;
         file++)
        if (file->unreadable && !count++)
            fl_buffer_printf(out, "%scannot open %s: %s", out->len ? "; " : "", file->path,
                             strerror(file->unreadable));
    if (count > 1)
        fl_buffer_printf(out, " (and %zu more)", count - 1);
}

/* The first of each kind, and how many more there are. */
static void list_products(const struct fl_found_files *found, struct fl_buffer *out)
{
    const struct fl_found_file *end = found->items + found->count;
    for (const struct fl_found_file *file = found->items; file < end; file++) {
        const struct fl_found_file *other = file;
        while (file->product && other > found->items && other[-1].product != file->product)
            other--;
        if (!file->product || other > found->items)
            continue;
        size_t more = 0;
        for (other = file + 1; other < end; other++)
            more += other->product == file->product;
        fl_buffer_printf(out, "%spassed over %s", out->len ? "; " : "", file->path);
        if (more)
            fl_buffer_printf(out, " and %zu more", more);
        fl_buffer_printf(out, ": %s", file->product);
    }
}

static void list_passed_over(const struct fl_found_files *found, struct fl_buffer *out)
{
    size_t count = 0;
    for (size_t i = 0; i < found->count; i++)
        if (was_passed_over(&found->items[i]) && count++ < FILES_NAMED)
            fl_buffer_printf(out, "%s%s", count == 1 ? "passed over " : ", ", found->items[i].path);
    if (count > FILES_NAMED)
        fl_buffer_printf(out, " and %zu more", count - FILES_NAMED);
    if (count)
        fl_buffer_puts(out, ": in no format that floodline knows");
    list_products(found, out);
    list_unreadable(found, out);
    if (!found->unsearched)
        return;
    fl_buffer_printf(out, "%sdid not search %s: ", out->len ? "; " : "", found->unsearched);
    if (found->unsearched_cause == ELOOP)
        fl_buffer_printf(out, "it is over %d folders deep", FL_MAX_FOLDER_DEPTH);
    else
        fl_buffer_puts(out, strerror(found->unsearched_cause));
}

int fl_refuse_all(const struct fl_inputs_request *request, const struct fl_found_files *found,
                  struct fl_error *error)
{
    for (size_t i = 0; i < found->count; i++)
        if (found->items[i].named && found->items[i].empty)
            return fl_fail(error, -EINVAL, "'%s' is empty", found->items[i].path);
    struct fl_buffer rest = { 0 };
    list_passed_over(found, &rest);
    if (!rest.len)
        list_formats(request->importers, &rest);
    fl_fail(error, -EINVAL,
            "'%s' is not a recording: it holds no run, and no file that floodline reads; %s",
            request->operands[0], fl_buffer_text(&rest));
    fl_buffer_free(&rest);
    return -EINVAL;
}

void fl_note_unread(struct fl_gathering *gathering, const struct fl_found_files *found)
{
    for (size_t i = 0; i < found->count; i++)
        if (found->items[i].named && found->items[i].empty)
            fl_gather_note(gathering, "%s is empty", fl_input_name(found->items[i].path));
    struct fl_buffer text = { 0 };
    list_passed_over(found, &text);
    if (text.len)
        fl_gather_note(gathering, "%s", text.data);
    fl_buffer_free(&text);
}
