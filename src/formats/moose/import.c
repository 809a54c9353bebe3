/* Imports a memory_logger log. On each host, one process stands for all that the logger counted. */
#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "formats/format.h"
#include "formats/moose/backtrace.h"
#include "formats/moose/choice.h"
#include "formats/moose/parser.h"
#include "formats/moose/spread.h"
#include "parsing/csv_rows.h"
#include "parsing/decimal.h"
#include "recorder/output_lines.h"
#include "recording/dictionary.h"
#include "recording/schema.h"

#define EARLIEST_ROW (1000000000 * FL_SECOND) /* in 2001 */

struct host {
    uint32_t job, console;
    uint32_t process; /* 0 while none runs */
    bool has_run;
    int64_t time, memory; /* of its latest row */
    uint32_t first_stack; /* waits for the next row, which tells how long it stands for */
};

struct log {
    struct fl_import *import;
    const char *path;
    struct fl_source *source;
    struct fl_moose_parser parser;
    struct fl_moose_spread spread;
    struct fl_backtrace backtrace;
    struct fl_buffer text;
    struct fl_secrets secrets;
    struct fl_output_lines lines;
    uint32_t console; /* the job has one output, whichever host's row carries it */
    struct fl_dictionary names;
    struct host *hosts;
    size_t host_capacity;
    int64_t rows, coarse_rows, total, peak_total, restarts;
    bool told_of_cells, failed;
};

static const char *terminated(struct log *log, const char *data, size_t len)
{
    fl_buffer_clear(&log->text);
    fl_buffer_append(&log->text, data, len);
    log->failed |= log->text.failed;
    return fl_buffer_text(&log->text);
}

static struct host *find_host(struct log *log, struct fl_moose_text name, bool may_add)
{
    size_t known = log->names.count;
    bool room = may_add && FL_RESERVE(log->hosts, log->host_capacity, known + 1);
    uint32_t id = fl_dictionary_id(&log->names, name.data, name.len, room);
    log->failed |= may_add && id == FL_NO_ID;
    if (id == known)
        log->hosts[id] = (struct host){ .job = fl_import_job(
                                            log->import, terminated(log, name.data, name.len)) };
    return id == FL_NO_ID ? NULL : &log->hosts[id];
}

static uint32_t console_of(struct log *log, struct host *host)
{
    if (!host->console)
        host->console =
            fl_import_track(log->import, "console", host->job, FL_ATTRS(FL_TEXT("name", "output")));
    return host->console;
}

/* Lines and stacks leave out colours, arguments and where a row ended, so the text is kept too. */
static void keep_text(struct log *log, uint32_t track, int64_t time, const char *name,
                      struct fl_moose_text text)
{
    for (size_t at = 0; at < text.len;) {
        size_t most = (size_t)fl_min((int64_t)(text.len - at), FL_MAX_TEXT / 2);
        size_t len = strnlen(text.data + at, most), nuls = 0;
        while (len + nuls < most && !text.data[at + len + nuls])
            nuls++;
        fl_import_mark(log->import, track, time, name,
                       FL_ATTRS(FL_NUMBER("row", log->rows),
                                FL_TEXT("text", terminated(log, text.data + at, len)),
                                FL_NUMBER("nuls", nuls ? (int64_t)nuls : FL_UNKNOWN)));
        at += len + nuls;
    }
}

static void take_line(void *context, int64_t time, const char *text, size_t len)
{
    struct log *log = context;
    fl_import_line(log->import, log->console, time, text, len, false);
}

static void add_sample(struct log *log, const struct host *host, int64_t weight, uint32_t stack)
{
    struct fl_sample sample = { .time = host->time, .tid = FL_UNKNOWN, .weight = weight };
    if (stack)
        fl_import_sample(log->import, host->process, &sample, stack);
}

static void add_process(struct log *log, struct host *host)
{
    host->process =
        fl_import_track(log->import, "process", host->job, FL_ATTRS(FL_FLAG("root", true)));
    host->has_run = true;
}

static void add_memory(struct log *log, const struct host *host)
{
    int64_t values[FL_PROCESS_COLUMNS];
    for (size_t i = 0; i < FL_PROCESS_COLUMNS; i++)
        values[i] = i == FL_PROCESS_RSS ? host->memory : FL_UNKNOWN;
    fl_import_row(log->import, host->process, &fl_process_layout, host->time, values);
}

/* A row of 0 is no reading: it comes before the job has started, or after it has ended. */
static void follow_process(struct log *log, struct host *host, const struct fl_moose_row *row)
{
    int64_t elapsed = fl_max(row->time - host->time, 0);
    add_sample(log, host, elapsed, host->first_stack);
    host->first_stack = 0;
    log->total += row->memory - host->memory;
    host->time = row->time;
    host->memory = row->memory;
    if (!row->memory) {
        fl_import_annotate(log->import, host->process, FL_ATTRS(FL_TIME("end", row->time)));
        host->process = 0;
        return;
    }
    fl_backtrace_read(&log->backtrace, row->backtrace);
    uint32_t stack = fl_import_stack(log->import, log->backtrace.frames, log->backtrace.count);
    if (host->process) {
        add_sample(log, host, elapsed, stack);
    } else {
        log->restarts += host->has_run && host == log->hosts;
        add_process(log, host);
        host->first_stack = stack;
    }
    add_memory(log, host);
}

static void take_row(struct log *log, const struct fl_moose_row *row)
{
    struct host *host = find_host(log, row->host, true);
    if (!host)
        return;
    int64_t values[FL_MOOSE_COLUMNS] = {
        [FL_MOOSE_TOTAL] = row->total, [FL_MOOSE_MEMORY] = row->memory, [FL_MOOSE_ROW] = log->rows
    };
    fl_import_row(log->import, host->job, &fl_moose_layout, row->time, values);
    follow_process(log, host, row);
    log->peak_total = fl_max(log->peak_total, row->total);
    keep_text(log, host->job, row->time, "backtrace", row->backtrace);
    if (row->output.len) {
        keep_text(log, console_of(log, host), row->time, "output", row->output);
        log->console = log->console ? log->console : host->console;
        fl_output_lines_feed(&log->lines, row->output.data, row->output.len, row->time);
    }
    log->rows++;
}

static void finish_host(struct log *log, struct host *host)
{
    add_sample(log, host, 0, host->first_stack);
    if (!host->memory)
        fl_import_annotate(log->import, host->job, FL_ATTRS(FL_TIME("end", host->time)));
    if (host->has_run)
        return;
    add_process(log, host);
    add_memory(log, host);
    fl_import_annotate(log->import, host->process, FL_ATTRS(FL_TIME("end", host->time)));
}

/* Without a line end its last number may lack digits, which the total shows. */
static bool is_torn(struct log *log, const struct fl_moose_parsed *parsed, struct fl_bytes text)
{
    if (!parsed->ran_out || text.data[text.len - 1] == '\n' || text.data[text.len - 1] == '\r')
        return false;
    const struct host *host = parsed->failure ? NULL : find_host(log, parsed->row.host, false);
    return parsed->failure ||
           parsed->row.total != log->total - (host ? host->memory : 0) + parsed->row.memory;
}

static struct fl_moose_parsed parse_next(struct log *log, struct fl_bytes *text)
{
    for (size_t wanted = FL_HEAD_SIZE;; wanted = 2 * text->len) {
        *text = fl_source_peek(log->source, wanted);
        struct fl_moose_parsed parsed = fl_moose_parse(&log->parser, *text);
        if (parsed.ran_out && text->len >= (size_t)FL_MAX_RECORD && parsed.failure) {
            parsed.failure = "it is over 64 MiB long, or its quoting is never closed";
            return parsed;
        }
        if (parsed.ran_out && text->len >= wanted && text->len < (size_t)FL_MAX_RECORD)
            continue;
        if (text->len && is_torn(log, &parsed, *text) && !parsed.failure)
            parsed.failure = "the file ends within it";
        return parsed;
    }
}

static void tell_doubts(struct log *log, const struct fl_moose_parsed *parsed, int64_t line)
{
    log->coarse_rows += parsed->coarse;
    if (parsed->rounded)
        fl_import_doubt(log->import, log->path, line, "a spreadsheet has rounded a number");
    if (parsed->cut_into_cells && !log->told_of_cells)
        fl_import_doubt(log->import, log->path, line,
                        "a spreadsheet cut the output and backtraces into cells, so their commas "
                        "and quotes may differ");
    log->told_of_cells |= parsed->cut_into_cells;
}

/* An empty row, or a title or header that someone added. */
static bool is_decoration(const struct log *log, struct fl_bytes line)
{
    size_t number = strspn(line.data, "0123456789.");
    bool has_words = !number || !strchr(",;\t\r\nEe", line.data[number]);
    size_t filler = 0; /* not strspn, which would run on through all the blank lines that follow */
    while (filler < line.len && line.data[filler] && strchr(" \t,;\"\r\n", line.data[filler]))
        filler++;
    return filler == line.len || (!log->rows && has_words && !memchr(line.data, '|', line.len));
}

/* As opposed to a further line of a row's text. */
static bool starts_row(const struct log *log, const struct fl_moose_row *row, struct fl_bytes line)
{
    size_t delimiters = 0;
    for (size_t i = 0; i < line.len; i++)
        delimiters += line.data[i] == log->parser.delimiter;
    while (line.len && strchr(" \r\n", line.data[line.len - 1]))
        line.len--;
    return row->total || row->time > EARLIEST_ROW ||
           (delimiters >= FL_MOOSE_FIELDS - 1 && line.len && fl_is_digit(line.data[line.len - 1]));
}

static void read_rows(struct log *log)
{
    bool skipping = false;
    for (struct fl_bytes text; !log->failed;) {
        int64_t line = fl_source_line(log->source);
        struct fl_moose_parsed parsed = parse_next(log, &text);
        if (!text.len)
            return;
        if (!parsed.failure && log->rows && fl_is_stray_time(parsed.row.time, log->hosts->time)) {
            fl_import_skip(log->import, log->path, line, FL_STRAY_TIME);
            fl_source_take(log->source, parsed.len);
            continue;
        }
        if (!parsed.failure) {
            tell_doubts(log, &parsed, line);
            parsed.row.time = fl_moose_spread(&log->spread, &log->parser, &parsed, log->source);
            take_row(log, &parsed.row);
            fl_source_take(log->source, parsed.len);
            skipping = false;
            continue;
        }
        text.len = fl_first_line_len(text.data, text.len);
        if (starts_row(log, &parsed.row, text) || (!skipping && !is_decoration(log, text))) {
            fl_import_skip(log->import, log->path, line, "%s", parsed.failure);
            skipping = true;
        }
        fl_source_take(log->source, text.len);
    }
}

static void tell_of_log(const struct log *log)
{
    const char *name = fl_input_name(log->path);
    if (log->spread.used)
        fl_import_doubt(log->import, log->path, 0,
                        "its times are whole seconds, so each second's rows were spread evenly "
                        "over it, in their order");
    else if (log->rows && log->coarse_rows == log->rows)
        fl_import_doubt(log->import, log->path, 0,
                        "its times have lost their microseconds, as in a spreadsheet");
    if (log->restarts)
        fl_import_note(log->import,
                       "%s holds %lld runs, as after --recover, with which memory_logger.py hides "
                       "the time between them",
                       name, (long long)log->restarts + 1);
    if (log->names.count > 1)
        fl_import_note(log->import, "the %zu hosts of %s" FL_MOOSE_JOINT_PEAK "%s (%lld KiB)",
                       log->names.count, name, fl_size(log->peak_total).text,
                       (long long)(log->peak_total / FL_KIB));
    bool has_run = false;
    for (size_t i = 0; i < log->names.count; i++)
        has_run |= log->hosts[i].has_run;
    if (log->rows && !has_run)
        fl_import_note(log->import,
                       "%s has only rows of 0: the job ended before its first sample, or the "
                       "logger did not find it",
                       name);
}

static int read_log(struct fl_import *import, const char *path, struct fl_source *source,
                    struct fl_error *error)
{
    struct log log = { .import = import, .path = path, .source = source };
    log.lines.secrets = &log.secrets;
    log.lines.take = take_line;
    log.lines.context = &log;
    fl_moose_learn_dialect(&log.parser, fl_source_peek(source, FL_HEAD_SIZE));
    read_rows(&log);
    fl_output_lines_finish(&log.lines);
    tell_of_log(&log);
    for (size_t i = 0; i < log.names.count; i++)
        finish_host(&log, &log.hosts[i]);
    fl_moose_parser_free(&log.parser);
    fl_backtrace_free(&log.backtrace);
    fl_buffer_free(&log.text);
    fl_dictionary_free(&log.names);
    free(log.hosts);
    return log.failed ? fl_fail(error, -ENOMEM, "out of memory") : 0;
}

static bool is_log(struct fl_bytes head)
{
    return fl_moose_first_time(head) != FL_UNKNOWN;
}

static int read_logs(struct fl_import *import, const struct fl_input_file *files, size_t count,
                     struct fl_error *error)
{
    const char **paths = (const char **)calloc(count, sizeof *paths), *path = NULL;
    if (!paths)
        return fl_fail(error, -ENOMEM, "out of memory");
    for (size_t i = 0; i < count; i++)
        paths[i] = files[i].path;
    struct fl_source *source = NULL;
    int result = fl_moose_choose_log(import, paths, count, &path, &source, error);
    result = result ? result : read_log(import, path, source, error);
    fl_import_close(import, path, source);
    free((void *)paths);
    return result;
}

const struct fl_importer fl_moose_importer = {
    .name = "moose",
    .title = "MOOSE",
    .recognises = is_log,
    .read = read_logs,
};
