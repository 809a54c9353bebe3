/* Reads the output of many ranks for the few lines that tell what happened. */
#include <stdlib.h>
#include <string.h>

#include "analysis/endings.h"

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

static void take_words(void *context, const struct fl_line *line)
{
    struct fl_rank_words *words = context;
    int64_t aborter = number_after(line->text, "MPI_ABORT was invoked on rank ");
    if (strstr(line->text, "application called MPI_Abort"))
        aborter = number_after(line->text, "- process ");
    if (aborter != FL_UNKNOWN && line->time < fl_or(words->abort_time, INT64_MAX)) {
        words->aborter = aborter;
        words->abort_time = fl_clamp_time(line->time);
    }
    if (strstr(line->text, "Watchdog caught collective operation timeout"))
        words->watchdog_time = fl_max(words->watchdog_time, fl_clamp_time(line->time));
}

int fl_read_rank_words(const struct fl_facts *facts, struct fl_rank_words *words)
{
    struct fl_visitor visitor = { .line = take_words,
                                  .context = words,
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
