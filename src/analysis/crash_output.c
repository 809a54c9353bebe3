/* Finds tracebacks in the job's output, and the failed Python process that printed each. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/crashes.h"
#include "analysis/whole_run.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/traceback.h"

enum {
    LINES = 2000, /* each stream's last so many are searched */
    MOST_TRACEBACKS = 64
};
/* Output is timed when the recorder reads it, and a large Python takes a while to end. */
#define OUTPUT_DELAY FL_SECOND
#define SHUTDOWN (15 * FL_SECOND)

struct line {
    const struct fl_track *track;
    int64_t time;
    struct fl_buffer text;
    bool used;
};

struct lines {
    struct fl_analysis *analysis;
    struct fl_crashes *crashes;
    int result;
    struct line items[LINES]; /* a ring */
    size_t count;             /* ever */
};

struct printed {
    struct fl_buffer text;
    const struct line *first;
    int64_t rank;
    bool by_worker; /* of multiprocessing, which names itself first */
};

size_t fl_label_length(const char *text)
{
    size_t len = strspn(text, "0123456789");
    if (*text == '[')
        len = strcspn(text, ": ");
    if (!len || text[len] != ':')
        return 0;
    len += 1 + (text[len + 1] == ' ' && !fl_starts_with(text + len + 1, "  File"));
    return len;
}

static bool same_writer(const struct line *a, const struct line *b)
{
    const char *text = fl_buffer_text(&a->text), *other = fl_buffer_text(&b->text);
    size_t len = fl_label_length(text) ? strcspn(text, ":") : 0;
    return a->track == b->track &&
           (len ? strncmp(text, other, len + 1) == 0 : !fl_label_length(other));
}

static const char *body_of(const struct line *line)
{
    return fl_buffer_text(&line->text) + fl_label_length(fl_buffer_text(&line->text));
}

/* Whether a traceback belongs with the one before. `previous` is the last line that had text. */
static bool continues(const char *heading, const char *previous)
{
    return strstr(previous, FL_TRACEBACK_CAUSE) || strstr(previous, FL_TRACEBACK_CONTEXT) ||
           strstr(previous, "terminated with the following error") ||
           fl_starts_with(heading, "Original ") ||
           (*heading == ' ' && !fl_starts_with(heading, "  + Exception Group"));
}

static void collect(struct lines *lines, size_t at, struct fl_buffer *text)
{
    const struct line *first = &lines->items[at % LINES];
    const char *previous = "";
    for (; at < lines->count; at++) {
        struct line *line = &lines->items[at % LINES];
        const char *body = body_of(line);
        if (!same_writer(first, line))
            continue;
        if (line != first && strstr(body, FL_TRACEBACK_HEADING) && !continues(body, previous))
            return;
        line->used = true;
        fl_buffer_printf(text, "%s\n", body);
        previous = *body ? body : previous;
    }
}

static const char *line_before(const struct lines *lines, size_t oldest, size_t at)
{
    for (size_t i = at; i-- > oldest;)
        if (same_writer(&lines->items[at % LINES], &lines->items[i % LINES]))
            return body_of(&lines->items[i % LINES]);
    return "";
}

/* Python and `logging` introduce the tracebacks that end nothing. */
static bool is_merely_told(const char *introduction)
{
    return fl_starts_with(introduction, "Exception in ") ||
           fl_starts_with(introduction, "Exception ignored") || strstr(introduction, "ERROR") ||
           strstr(introduction, "CRITICAL");
}

static bool starts_at_the_top(const struct fl_traceback *traceback)
{
    static const char *const tops[] = { "<module>", "_run_module_as_main", "_bootstrap" };
    for (size_t i = 0; i < FL_COUNT(tops) && traceback->call_count; i++)
        if (strcmp(traceback->calls[traceback->call_count - 1].function, tops[i]) == 0)
            return true;
    return false;
}

static bool has_probe(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    while (process && fl_attrs_number(process->track->attrs, "python") != 1)
        process = process->forked ? fl_parent_of(facts, process) : NULL;
    return process;
}

/* A launcher may end a rank that has printed its traceback and is shutting down. */
static bool was_cleaned_up(const struct fl_process_facts *process)
{
    return process->signal == SIGTERM && process->rank != FL_UNKNOWN && !process->forked;
}

static bool is_suspect(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    const char *python = strstr(process->command, "python");
    bool is_python =
        (python && (size_t)(python - process->command) < strcspn(process->command, " ")) ||
        fl_attrs_text(process->track->attrs, "stacks", NULL);
    /* The probe needs a descriptor to report the first thing that it has to say. */
    bool silenced = !has_probe(facts, process) || fl_facts_last_said(facts, FL_NO_DESCRIPTORS);
    return is_python && process->end != FL_UNKNOWN && process->exit_code != 0 && silenced &&
           (process->signal == FL_UNKNOWN || was_cleaned_up(process));
}

/* Whether a program that starts with this call could have been run so. */
static bool fits_command(const struct fl_traceback_call *outermost, const char *command)
{
    if (strcmp(outermost->function, "_run_module_as_main") == 0)
        return strstr(command, " -m");
    if (strcmp(outermost->file, "<string>") == 0)
        return strstr(command, " -c");
    const char *slash = strrchr(outermost->file, '/');
    return strstr(command, slash ? slash + 1 : outermost->file);
}

/* Each sign against a process counts for more than any distance in time. */
static int64_t doubt(const struct fl_process_facts *process, const struct printed *printed,
                     const struct fl_traceback *traceback)
{
    bool is_worker = process->forked || strstr(process->command, "--multiprocessing-fork");
    int signs = 2 * (is_worker != printed->by_worker) + (process->exit_code == FL_UNKNOWN) +
                !fits_command(&traceback->calls[traceback->call_count - 1], process->command);
    return signs * SHUTDOWN + llabs(process->end - printed->first->time);
}

static bool is_on(const struct fl_facts *facts, const struct fl_node *node, int64_t rank)
{
    for (size_t i = 0; i < node->process_count; i++)
        if (facts->processes[node->first_process + i].rank == rank)
            return true;
    return false;
}

static const struct fl_process_facts *printer_of(const struct fl_facts *facts,
                                                 const struct fl_crashes *crashes,
                                                 const struct printed *printed,
                                                 const struct fl_traceback *traceback)
{
    const struct fl_process_facts *best = NULL;
    int64_t time = printed->first->time;
    const struct fl_node *node = &facts->nodes[printed->first->track->stream];
    /* A launcher passes on the output of ranks on other hosts. */
    bool anywhere = printed->rank != FL_UNKNOWN && node->root && node->root->rank == FL_UNKNOWN &&
                    !is_on(facts, node, printed->rank);
    size_t begin = anywhere ? 0 : node->first_process;
    size_t end = anywhere ? facts->process_count : begin + node->process_count;
    for (size_t i = begin; i < end; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        if ((process->node != node && process->rank != printed->rank) ||
            process->end < time - OUTPUT_DELAY || process->end > time + SHUTDOWN ||
            (printed->by_worker && process == process->node->root) ||
            (printed->rank != FL_UNKNOWN && printed->rank != fl_or(process->rank, printed->rank)) ||
            (was_cleaned_up(process) && printed->rank == FL_UNKNOWN) ||
            !is_suspect(facts, process) || fl_crash_of(crashes, process))
            continue;
        if (!best || doubt(process, printed, traceback) < doubt(best, printed, traceback))
            best = process;
    }
    return best;
}

const struct fl_stack *fl_stack_of_traceback(struct fl_analysis *analysis,
                                             const struct fl_traceback *traceback)
{
    struct call {
        struct fl_stack stack;
        struct fl_frame frame;
        struct fl_location location;
    } *calls = fl_analysis_allocate(analysis, traceback->call_count * sizeof *calls);
    for (size_t i = 0; calls && i < traceback->call_count; i++) {
        const struct fl_traceback_call *call = &traceback->calls[i];
        calls[i] = (struct call){
            .stack = { .caller = i + 1 < traceback->call_count ? &calls[i + 1].stack : NULL,
                       .frame = &calls[i].frame },
            .frame = { .locations = &calls[i].location, .location_count = 1 },
            .location = { call->function, call->file, call->line },
        };
    }
    return calls ? &calls->stack : NULL;
}

static bool was_reported(const struct fl_crashes *crashes, const struct fl_traceback *traceback)
{
    for (size_t i = 0; i < crashes->count; i++) {
        const struct fl_crash *crash = &crashes->items[i];
        if (crash->source == FL_CRASH_CAUGHT &&
            strcmp(crash->exception, traceback->origin.type) == 0 &&
            strcmp(crash->message, traceback->origin.message) == 0)
            return true;
    }
    return false;
}

static int add_printed(struct fl_analysis *analysis, struct fl_crashes *crashes,
                       const struct printed *printed)
{
    char *text = fl_analysis_allocate(analysis, printed->text.len + 1);
    if (!text)
        return -ENOMEM;
    memcpy(text, fl_buffer_text(&printed->text), printed->text.len + 1);
    struct fl_traceback traceback;
    if (!fl_parse_traceback(text, &traceback) || !starts_at_the_top(&traceback) ||
        strcmp(traceback.last.type, "KeyboardInterrupt") == 0 ||
        strcmp(traceback.last.type, "SystemExit") == 0 || was_reported(crashes, &traceback))
        return 0;
    const struct fl_process_facts *process =
        printer_of(&analysis->facts, crashes, printed, &traceback);
    /* One that was not selected may have printed it. */
    if (!process || (analysis->facts.run->selected.some_processes && printed->rank == FL_UNKNOWN &&
                     !fl_whole_run_has(analysis->facts.run, "crash", process)))
        return 0;
    struct fl_crash *crash =
        fl_begin_crash(crashes, process, fl_min(printed->first->time, process->end));
    if (!crash)
        return -ENOMEM;
    crash->source = FL_CRASH_PRINTED;
    crash->exception = traceback.origin.type;
    crash->message = traceback.origin.message;
    if (traceback.last.type != traceback.origin.type) {
        crash->raised_as = traceback.last.type;
        crash->raised_with = traceback.last.message;
    }
    crash->remote = traceback.remote;
    crash->stack = fl_stack_of_traceback(analysis, &traceback);
    return 0;
}

static int match(struct fl_analysis *analysis, struct fl_crashes *crashes, struct lines *lines)
{
    struct printed found[MOST_TRACEBACKS] = { 0 }; /* a ring */
    size_t count = 0, oldest = lines->count > LINES ? lines->count - LINES : 0;
    for (size_t at = oldest; at < lines->count; at++) {
        const struct line *line = &lines->items[at % LINES];
        if (line->used || !strstr(body_of(line), FL_TRACEBACK_HEADING))
            continue;
        const char *introduction = line_before(lines, oldest, at);
        const char *text = fl_buffer_text(&line->text);
        struct printed *printed = &found[count % MOST_TRACEBACKS];
        fl_buffer_clear(&printed->text);
        collect(lines, at, &printed->text);
        printed->first = line;
        printed->rank = fl_rank_of_line(line->track, text);
        printed->by_worker = fl_starts_with(introduction, "Process ");
        count += !is_merely_told(introduction);
    }
    /* The newest first: of a process's tracebacks, it is the last that ended it. */
    int result = 0;
    for (size_t i = count; i-- && count - i < MOST_TRACEBACKS && !result;)
        result = add_printed(analysis, crashes, &found[i % MOST_TRACEBACKS]);
    for (size_t i = 0; i < MOST_TRACEBACKS; i++)
        fl_buffer_free(&found[i].text);
    return result;
}

static void finish_stream(struct lines *lines)
{
    if (!lines->result)
        lines->result = match(lines->analysis, lines->crashes, lines);
    lines->count = 0;
}

static void on_line(void *context, const struct fl_line *line)
{
    struct lines *lines = context;
    if (lines->count && lines->items[0].track->stream != line->track->stream)
        finish_stream(lines);
    struct line *kept = &lines->items[lines->count++ % LINES];
    kept->track = line->track;
    kept->time = line->time;
    kept->used = false;
    fl_buffer_clear(&kept->text);
    fl_buffer_puts(&kept->text, line->text);
}

int fl_read_printed_crashes(struct fl_analysis *analysis, struct fl_crashes *crashes)
{
    const struct fl_facts *facts = &analysis->facts;
    bool needed = false;
    for (size_t i = 0; i < facts->process_count && !needed; i++)
        needed = is_suspect(facts, &facts->processes[i]);
    if (!needed || !facts->line_count)
        return 0;
    struct lines *lines = calloc(1, sizeof *lines);
    if (!lines)
        return -ENOMEM;
    lines->analysis = analysis;
    lines->crashes = crashes;
    int result = fl_reader_scan(
        facts->reader,
        &(struct fl_visitor){ .line = on_line, .context = lines, .last_lines = LINES });
    finish_stream(lines);
    result = result ? result : lines->result;
    for (size_t i = 0; i < LINES; i++)
        fl_buffer_free(&lines->items[i].text);
    free(lines);
    return result;
}
