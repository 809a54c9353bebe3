/* Reads the output of many ranks for the few lines that tell what happened. */
#include <stdlib.h>
#include <string.h>

#include "analysis/endings.h"
#include "base/array.h"

/* Output is timed when the recorder reads it. */
#define OUTPUT_DELAY (200 * FL_MILLISECOND)
enum {
    SEARCHED_LINES = 2000
};

static int64_t number_after(const char *text, const char *words)
{
    const char *at = strstr(text, words);
    at = at ? at + strlen(words) : "";
    return *at >= '0' && *at <= '9' ? strtoll(at, NULL, 10) : FL_UNKNOWN;
}

struct listening {
    const struct fl_analysis *analysis;
    struct fl_rank_words *words;
};

/* PyTorch's watchdog aborts the process for every reason alike, and only its words differ. */
static enum fl_ending_kind reason_in(const char *text)
{
    static const struct {
        const char *text;
        enum fl_ending_kind kind;
    } reasons[] = {
        { "Watchdog caught collective operation timeout", FL_END_TIMED_OUT },
        { "watchdog detected operation timeout", FL_END_TIMED_OUT },
        { "collective operation timed out", FL_END_TIMED_OUT },
        { "remote process exit", FL_END_LOST_PEER },
        { "terminated with exception: CUDA error", FL_END_CRASHED },
        { "watchdog caught exception: CUDA error", FL_END_CRASHED },
        /* Even the rank that all wait for is told to end. */
        { "dump signal from another rank", FL_END_STOPPED },
    };
    for (size_t i = 0; i < FL_COUNT(reasons); i++)
        if (strstr(text, reasons[i].text))
            return reasons[i].kind;
    return FL_END_NONE;
}

static void note_reason(const struct fl_analysis *analysis, const struct fl_line *line,
                        enum fl_ending_kind reason)
{
    const struct fl_ranks *ranks = &analysis->facts.ranks;
    /* The label may follow a progress bar. "[Rank 3]" counts within a group, and won't do. */
    int64_t number =
        fl_or(number_after(line->text, "[rank"), fl_rank_of_line(line->track, line->text));
    int64_t time = fl_clamp_time(line->time);
    for (size_t i = 0; i < ranks->attempt_count; i++) {
        const struct fl_attempt *attempt = &ranks->attempts[i];
        const struct fl_rank_facts *rank = fl_rank_numbered(attempt, number);
        struct fl_ending *ending = rank ? &analysis->endings->items[rank - ranks->items] : NULL;
        if (!ending || time < ending->process->start || time < ending->time - FL_WATCHDOG_DELAY ||
            time > ending->time + FL_SECOND || ending->said > FL_END_STOPPED)
            continue;
        ending->said = reason;
        ending->said_at = time;
    }
}

static void take_words(void *context, const struct fl_line *line)
{
    const struct listening *listening = context;
    struct fl_rank_words *words = listening->words;
    int64_t aborter = number_after(line->text, "MPI_ABORT was invoked on rank ");
    if (strstr(line->text, "application called MPI_Abort"))
        aborter = number_after(line->text, "- process ");
    if (aborter != FL_UNKNOWN && line->time < fl_or(words->abort_time, INT64_MAX)) {
        words->aborter = aborter;
        words->abort_time = fl_clamp_time(line->time);
    }
    if (fl_speaks_of_mismatch(line->text) && line->time > words->mismatch_time) {
        words->mismatch_time = fl_clamp_time(line->time);
        fl_buffer_clear(&words->mismatch);
        fl_buffer_puts(&words->mismatch, line->text + strspn(line->text, " "));
    }
    enum fl_ending_kind reason = reason_in(line->text);
    if (reason)
        note_reason(listening->analysis, line, reason);
    if (reason == FL_END_TIMED_OUT) {
        int64_t time = fl_clamp_time(line->time);
        words->timeouts.from = fl_min(fl_or(words->timeouts.from, time), time);
        words->timeouts.to = fl_max(words->timeouts.to, time);
    }
}

int fl_read_rank_words(const struct fl_analysis *analysis, struct fl_rank_words *words)
{
    const struct fl_facts *facts = &analysis->facts;
    struct listening listening = { analysis, words };
    struct fl_visitor visitor = { .line = take_words,
                                  .context = &listening,
                                  .last_lines = SEARCHED_LINES };
    return facts->line_count ? fl_reader_scan(facts->reader, &visitor) : 0;
}

int64_t fl_rank_of_line(const struct fl_track *console, const char *text)
{
    int64_t rank = fl_attrs_number(console->attrs, "rank");
    size_t label = fl_label_length(text);
    if (label && fl_starts_with(text, "[rank"))
        return number_after(text, "[rank");
    if (rank == FL_UNKNOWN && label && *text == '[' && memchr(text, '<', label))
        return number_after(text, ",");
    return rank;
}

struct telling {
    struct fl_facts *facts;
    const struct fl_ending *ending;
    const struct fl_node *launcher;
    int64_t until;
    bool begun;
};

static void take_line(void *context, const struct fl_line *line)
{
    struct telling *telling = context;
    const struct fl_node *node = &telling->facts->nodes[line->track->stream];
    int64_t rank = fl_rank_of_line(line->track, line->text);
    bool near = node == telling->launcher || node == telling->ending->process->node;
    if (line->time > telling->until ||
        (rank == FL_UNKNOWN ? !near : rank != telling->ending->rank->rank))
        return;
    if (!telling->begun)
        telling->facts->line_count = 0;
    telling->begun = true;
    fl_facts_keep_line(telling->facts, line);
}

int fl_keep_telling_lines(struct fl_analysis *analysis, const struct fl_ending *ending)
{
    const struct fl_process_facts *program = ending->rank->main;
    int64_t end = fl_max(ending->time, fl_clamp_time(fl_or(program->end, 0)));
    /* A process may linger after its traceback, while the launcher writes pages. */
    if (ending->crash)
        end = fl_min(end, ending->time + FL_SECOND);
    struct telling telling = { &analysis->facts, ending, analysis->node, end + OUTPUT_DELAY,
                               false };
    struct fl_time_range range = { INT64_MIN, telling.until };
    struct fl_visitor visitor = { .line = take_line, .context = &telling, .range = &range };
    visitor.stream = ending->process->node->stream;
    int result = fl_reader_scan(analysis->facts.reader, &visitor);
    visitor.stream = analysis->node->stream;
    if (!result && analysis->node != ending->process->node)
        result = fl_reader_scan(analysis->facts.reader, &visitor);
    return result;
}
