/* Finds what tells of a collective near each spike: events, scopes, marks and kernels. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/gaps.h"
#include "base/clock.h"
#include "parsing/value.h"
#include "recording/work.h"

#define NEAR (150 * FL_MILLISECOND)

struct search {
    struct fl_analysis *analysis;
    struct fl_gaps *gaps;
    /* Those with spikes or a finding, by process; each list goes on in `next`, by subject. */
    struct fl_gap_subject **first, **next;
    size_t *first_gap; /* by subject: where its findings begin, which are still unsorted */
    struct fl_json_parser parser;
};

/* In any case, and with any hyphens and underscores inside. */
static bool begins_with_word(const char *text, const char *word)
{
    for (; *word; text++) {
        if (*text != '-' && *text != '_' && (*text | 0x20) != *word++)
            return false;
    }
    return true;
}

static bool names_collective(const char *text)
{
    static const char *const words[] = { "nccl",      "rccl",      "collective",    "communication",
                                         "allreduce", "allgather", "reducescatter", "alltoall",
                                         "broadcast", "barrier" };
    for (; text && *text; text++)
        for (size_t i = 0; i < FL_COUNT(words); i++)
            if ((*text | 0x20) == *words[i] && begins_with_word(text, words[i]))
                return true;
    return false;
}

static struct fl_gap_subject *subjects_of(const struct search *search, const struct fl_track *track)
{
    const struct fl_facts *facts = &search->analysis->facts;
    const struct fl_process_facts *process = fl_facts_process(facts, track);
    return process ? search->first[process - facts->processes] : NULL;
}

static struct fl_gap_subject *after(const struct search *search, struct fl_gap_subject *subject)
{
    return search->next[subject - search->gaps->subjects];
}

/* The first that is near something between two times, or NULL. */
static struct fl_gap_peak *peak_near(const struct fl_gap_subject *subject, int64_t from, int64_t to)
{
    size_t low = 0, high = subject->peak_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (subject->peaks[middle].time + NEAR < from)
            low = middle + 1;
        else
            high = middle;
    }
    return low < subject->peak_count && subject->peaks[low].time - NEAR - subject->lag <= to
               ? &subject->peaks[low]
               : NULL;
}

static void add_marker(const struct fl_gap_subject *subject, int64_t time)
{
    for (struct fl_gap_peak *peak = peak_near(subject, time, time);
         peak && peak < subject->peaks + subject->peak_count &&
         peak->time - NEAR - subject->lag <= time;
         peak++) {
        peak->markers++;
        peak->first_marker = fl_min(peak->first_marker, time);
        peak->last_marker = fl_max(peak->last_marker, time);
    }
}

/* A tracker has events for the ends of its phases. */
static void take_stretch(struct search *search, struct fl_gap_subject *subject, int64_t begin,
                         int64_t end, const char *name)
{
    for (; subject; subject = after(search, subject)) {
        struct fl_gap_peak *peak = peak_near(subject, begin, end);
        if (!peak || !names_collective(name))
            continue;
        for (; peak < subject->peaks + subject->peak_count && peak->time <= end; peak++)
            peak->in_collective |= peak->time >= begin;
        if (!subject->tracker) {
            add_marker(subject, begin);
            add_marker(subject, end);
        }
    }
}

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct fl_gap_subject *subjects = subjects_of(context, spans->track);
    for (const struct fl_span *span = spans->items; subjects && span < spans->items + spans->count;
         span++)
        take_stretch(context, subjects, span->begin, fl_saturated_sum(span->begin, span->duration),
                     spans->scopes[span->scope].name);
}

static void take_work(void *context, const struct fl_track *stream, const struct fl_work *work,
                      const char *name, const struct fl_scope *scope)
{
    (void)scope;
    /* Other kernels have "broadcast" in their names for what they do to a tensor. */
    if (work->kind == FL_WORK_KERNEL && (strstr(name, "nccl") || strstr(name, "rccl")))
        take_stretch(context, subjects_of(context, stream), work->begin,
                     fl_saturated_sum(work->begin, work->duration), name);
}

static const struct fl_json_value *metadata_of(struct search *search, struct fl_attrs attrs)
{
    const char *text = fl_attrs_text(attrs, "all_metadata", fl_attrs_text(attrs, "metadata", NULL));
    return text ? fl_json_parse(&search->parser, text, strlen(text)) : NULL;
}

/* What every event of a tracker says, such as that its backend is NCCL, marks no moment. */
static bool tells_of_collective(struct search *search, const struct fl_mark *mark)
{
    const char *context = fl_attrs_text(mark->attrs, "context", "");
    const char *usual = fl_attrs_text(mark->track->attrs, "metadata", "");
    if (names_collective(fl_attrs_text(mark->attrs, "type", NULL)) ||
        names_collective(fl_attrs_text(mark->attrs, "text", NULL)) ||
        (names_collective(context) &&
         strcmp(context, fl_attrs_text(mark->track->attrs, "context", "")) != 0))
        return true;
    const struct fl_json_value *metadata = metadata_of(search, mark->attrs);
    for (size_t i = 0; metadata && i < metadata->extent; i++)
        if (metadata[i].type == FL_JSON_TEXT && names_collective(metadata[i].text) &&
            !strstr(usual, metadata[i].text))
            return true;
    return false;
}

static void take_origin(struct search *search, struct fl_gap *gap, struct fl_attrs attrs)
{
    const struct fl_json_value *metadata = metadata_of(search, attrs);
    const char *id = fl_json_as_text(fl_json_member(metadata, "origin_phase_scope_id"));
    if (id)
        gap->at.origin_scope_id = fl_analysis_keep(search->analysis, id);
    gap->at.origin_thread_id = fl_or(
        fl_json_as_integer(fl_json_member(metadata, "origin_thread_id")), gap->at.origin_thread_id);
}

static void take_mark(void *context, const struct fl_mark *mark)
{
    struct search *search = context;
    struct fl_gaps *gaps = search->gaps;
    for (struct fl_gap_subject *subject = subjects_of(search, mark->track); subject;
         subject = after(search, subject)) {
        if (peak_near(subject, mark->time, mark->time) &&
            (strcmp(mark->name, "event") == 0 || strcmp(mark->name, "mark") == 0) &&
            tells_of_collective(search, mark))
            add_marker(subject, mark->time);
        for (struct fl_gap *gap = gaps->items + search->first_gap[subject - gaps->subjects];
             gap < gaps->items + gaps->count && gap->subject == subject; gap++)
            if (gap->at.time == mark->time && mark->track == subject->tracker)
                take_origin(search, gap, mark->attrs);
    }
}

static int search_run(struct search *search)
{
    struct fl_gaps *gaps = search->gaps;
    const struct fl_facts *facts = &search->analysis->facts;
    bool spiked = false, cited = false;
    for (size_t i = gaps->count; i--;) {
        const struct fl_gap_subject *subject = gaps->items[i].subject;
        search->first_gap[subject - gaps->subjects] = i;
        cited |= subject->tracker != NULL;
        if (subject->tracker)
            take_origin(search, &gaps->items[i], subject->tracker->attrs);
    }
    for (size_t i = 0; i < gaps->subject_count; i++) {
        struct fl_gap_subject *subject = &gaps->subjects[i];
        struct fl_gap_subject **first = &search->first[subject->holder->process - facts->processes];
        spiked |= subject->peak_count > 0;
        if (!subject->peak_count && !subject->tracker)
            continue;
        search->next[i] = *first;
        *first = subject;
    }
    const struct fl_scope_facts *scopes = &search->analysis->scopes;
    for (const struct fl_open_facts *open = scopes->open; open < scopes->open + scopes->open_count;
         open++)
        for (size_t i = 0; i < open->track->open_count; i++)
            take_stretch(search, subjects_of(search, open->track), open->track->open[i].begin,
                         FL_NEVER, open->track->open[i].scope.name);
    struct fl_visitor visitor = { .mark = take_mark,
                                  .spans = spiked ? take_spans : NULL,
                                  .work = spiked ? take_work : NULL,
                                  .context = search };
    return spiked || cited ? fl_reader_scan(facts->reader, &visitor) : 0;
}

int fl_find_gap_markers(struct fl_analysis *analysis, struct fl_gaps *gaps)
{
    struct search search = {
        .analysis = analysis,
        .gaps = gaps,
        .first = calloc(analysis->facts.process_count + 1, sizeof(struct fl_gap_subject *)),
        .next = calloc(gaps->subject_count + 1, sizeof(struct fl_gap_subject *)),
        .first_gap = calloc(gaps->subject_count + 1, sizeof *search.first_gap),
    };
    int result = search.first && search.next && search.first_gap ? search_run(&search) : -ENOMEM;
    fl_json_parser_free(&search.parser);
    free(search.first_gap);
    free((void *)search.next);
    free((void *)search.first);
    return result;
}
