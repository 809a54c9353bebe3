#include "analysis/phase_at.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"

enum {
    MOST_HITS = 256, /* spans that hold at one time in one process */
    MOST_PATHS = 16,
};

/* A span that holds at the time of a query. */
struct hit {
    const struct fl_track *track;
    const char *name, *id;
    int64_t begin, end;
    uint16_t depth;
    bool free;
};

struct question {
    struct fl_phase_query *query;
    struct hit *hits;
    size_t hit_count, hit_capacity;
};

/* The questions about one process, in order of time. */
struct range {
    struct question *first, *end;
};

struct search {
    struct fl_analysis *analysis;
    struct range *ranges; /* by process */
    bool failed;
};

static struct range range_of(const struct search *search, const struct fl_track *track)
{
    const struct fl_facts *facts = &search->analysis->facts;
    const struct fl_process_facts *process = fl_facts_process(facts, track);
    return process ? search->ranges[process - facts->processes] : (struct range){ 0 };
}

static struct question *first_from(struct range range, int64_t time)
{
    while (range.first < range.end) {
        struct question *middle = range.first + (range.end - range.first) / 2;
        if (middle->query->time < time)
            range.first = middle + 1;
        else
            range.end = middle;
    }
    return range.first;
}

static void add_hit(struct search *search, struct range range, struct hit hit)
{
    struct question *at = first_from(range, hit.begin);
    if (at == range.end || at->query->time > hit.end)
        return;
    hit.name = fl_analysis_keep(search->analysis, hit.name);
    hit.id = fl_analysis_keep(search->analysis, hit.id);
    for (; at < range.end && at->query->time <= hit.end; at++) {
        if (!hit.name || !FL_RESERVE(at->hits, at->hit_capacity, at->hit_count + 1))
            search->failed = true;
        else if (at->hit_count < MOST_HITS)
            at->hits[at->hit_count++] = hit;
    }
}

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct search *search = context;
    struct range range = range_of(search, spans->track);
    for (size_t i = 0, next = 0; range.first && i < spans->count; i++) {
        const struct fl_span *span = &spans->items[i];
        struct fl_attrs attrs = { 0 };
        if (next < spans->attrs_count && spans->attrs[next].span == i)
            attrs = spans->attrs[next++].attrs;
        int64_t end = fl_saturated_sum(span->begin, span->duration);
        if (end >= range.first->query->time && span->begin <= range.end[-1].query->time)
            add_hit(search, range,
                    (struct hit){ spans->track, spans->scopes[span->scope].name,
                                  fl_attrs_text(attrs, "scope_id", NULL), span->begin, end,
                                  span->depth, span->flags & FL_SPAN_FREE });
    }
}

static void take_open_spans(struct search *search)
{
    const struct fl_scope_facts *scopes = &search->analysis->scopes;
    for (const struct fl_open_facts *open = scopes->open; open < scopes->open + scopes->open_count;
         open++) {
        struct range range = range_of(search, open->track);
        for (size_t i = 0; range.first && i < open->track->open_count; i++) {
            const struct fl_open_span *span = &open->track->open[i];
            const char *id = i + 1 == open->track->open_count
                                 ? fl_attrs_text(open->track->attrs, "open_scope_id", NULL)
                                 : NULL;
            add_hit(search, range,
                    (struct hit){ open->track, span->scope.name, id, span->begin,
                                  fl_or(open->until, FL_NEVER), span->depth,
                                  span->flags & FL_SPAN_FREE });
        }
    }
}

static bool is_deeper(const struct hit *inner, const struct hit *outer)
{
    return inner->track == outer->track && !inner->free && !outer->free &&
           inner->depth > outer->depth;
}

static int by_entry(const void *left, const void *right)
{
    const struct hit *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    if (a->track != b->track)
        return a->track->index < b->track->index ? -1 : 1;
    return a->depth != b->depth ? a->depth - b->depth : (a->end > b->end) - (a->end < b->end);
}

static const char *path_of(struct search *search, const struct question *question,
                           const struct hit *hit)
{
    struct fl_buffer text = { 0 };
    for (const struct hit *outer = question->hits; outer < hit; outer++)
        if (is_deeper(hit, outer) && outer->end >= hit->end && *outer->name)
            fl_buffer_printf(&text, "%s / ", outer->name);
    fl_buffer_puts(&text, hit->name);
    const char *path = fl_analysis_keep(search->analysis, fl_buffer_text(&text));
    search->failed |= !path || text.failed;
    fl_buffer_free(&text);
    return path ? path : "";
}

/* Keeps them sorted and distinct. */
static void add_path(const char **paths, size_t *count, const char *path)
{
    size_t at = 0;
    while (at < *count && strcmp(paths[at], path) < 0)
        at++;
    if (*count == MOST_PATHS || (at < *count && strcmp(paths[at], path) == 0))
        return;
    memmove((void *)(paths + at + 1), (const void *)(paths + at),
            ((*count)++ - at) * sizeof *paths);
    paths[at] = path;
}

static int keep_paths(struct fl_analysis *analysis, struct fl_phase *phase, const char **paths,
                      size_t count)
{
    void *kept = fl_analysis_allocate(analysis, count * sizeof *paths);
    phase->paths =
        (const char **)(kept ? memcpy(kept, (void *)paths, count * sizeof *paths) : NULL);
    phase->path_count = kept ? count : 0;
    return kept ? 0 : -ENOMEM;
}

static const struct hit *origin_of(const struct question *question, const char **source)
{
    const struct fl_phase_query *query = question->query;
    const struct hit *found = NULL;
    for (const struct hit *hit = question->hits; hit < question->hits + question->hit_count;
         hit++) {
        if (hit->id && query->origin_scope_id && strcmp(hit->id, query->origin_scope_id) == 0) {
            *source = "exact";
            return hit;
        }
        if (query->origin_thread_id &&
            fl_attrs_number(hit->track->attrs, "tid") == query->origin_thread_id) {
            *source = "thread_local";
            found = hit;
        }
    }
    return found;
}

static bool is_innermost(const struct question *question, const struct hit *hit)
{
    for (size_t i = 0; i < question->hit_count; i++)
        if (is_deeper(&question->hits[i], hit))
            return false;
    return true;
}

static void answer(struct search *search, struct question *question)
{
    qsort(question->hits, question->hit_count, sizeof *question->hits, by_entry);
    struct fl_phase *phase = &question->query->phase;
    *phase = (struct fl_phase){ .unique = true, .source = "heuristic" };
    const struct hit *origin = origin_of(question, &phase->source), *last = NULL;
    const char *paths[MOST_PATHS];
    size_t count = 0;
    for (const struct hit *hit = question->hits; hit < question->hits + question->hit_count;
         hit++) {
        if (origin ? hit != origin : !is_innermost(question, hit))
            continue;
        phase->path = path_of(search, question, hit);
        add_path(paths, &count, phase->path);
        phase->unique &= count == 1 && (!last || last->track == hit->track);
        last = hit;
    }
    if (!last)
        return;
    phase->name = last->name;
    phase->scope_id = last->id;
    phase->begin = last->begin;
    phase->thread_id = fl_attrs_number(last->track->attrs, "tid");
    phase->thread_name = fl_attrs_text(last->track->attrs, "name", NULL);
    search->failed |= keep_paths(search->analysis, phase, paths, count) != 0;
}

static int by_process_and_time(const void *left, const void *right)
{
    const struct fl_phase_query *a = ((const struct question *)left)->query;
    const struct fl_phase_query *b = ((const struct question *)right)->query;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    return (a->time > b->time) - (a->time < b->time);
}

static int ask(struct search *search, struct question *questions, size_t count)
{
    const struct fl_facts *facts = &search->analysis->facts;
    qsort(questions, count, sizeof *questions, by_process_and_time);
    bool *tracks = calloc(facts->run->track_count + 1, sizeof *tracks);
    if (!tracks)
        return -ENOMEM;
    /* A span of any length may hold at a time, so there is no latest end. */
    struct fl_time_range ends = { INT64_MAX, INT64_MAX }, times = { INT64_MAX, INT64_MIN };
    for (struct question *at = questions; at < questions + count; at++) {
        tracks[at->query->process->track->index] = true;
        ends.from = times.from = fl_min(ends.from, at->query->time);
        times.to = fl_max(times.to, at->query->time);
        struct range *range = &search->ranges[at->query->process - facts->processes];
        *range = (struct range){ range->first ? range->first : at, at + 1 };
    }
    take_open_spans(search);
    struct fl_visitor visitor = {
        .spans = take_spans, .context = search, .tracks = tracks, .range = &ends, .overlap = &times
    };
    int result =
        search->analysis->scopes.totals.count ? fl_reader_scan(facts->reader, &visitor) : 0;
    for (struct question *at = questions; at < questions + count; at++) {
        if (at->hit_count)
            answer(search, at);
        free(at->hits);
    }
    free(tracks);
    return search->failed ? -ENOMEM : result;
}

int fl_phases_at(struct fl_analysis *analysis, struct fl_phase_query *queries, size_t count)
{
    struct search search = {
        .analysis = analysis,
        .ranges = calloc(analysis->facts.process_count + 1, sizeof *search.ranges),
    };
    struct question *questions = calloc(count + 1, sizeof *questions);
    size_t asked = 0;
    for (size_t i = 0; i < count; i++) {
        queries[i].phase = (struct fl_phase){ 0 };
        if (questions && queries[i].process)
            questions[asked++].query = &queries[i];
    }
    int result = !questions || !search.ranges ? -ENOMEM
                 : asked                      ? ask(&search, questions, asked)
                                              : 0;
    free(questions);
    free(search.ranges);
    return result;
}

int fl_phase_merge(struct fl_analysis *analysis, struct fl_phase *phase,
                   const struct fl_phase *other)
{
    if (!phase->path_count)
        *phase = *other;
    if (!other->path_count ||
        (phase->unique && other->unique && phase->begin == other->begin &&
         phase->thread_id == other->thread_id && strcmp(phase->path, other->path) == 0) ||
        phase->paths == other->paths)
        return 0;
    const char *paths[MOST_PATHS];
    size_t count = 0;
    for (size_t i = 0; i < phase->path_count; i++)
        add_path(paths, &count, phase->paths[i]);
    for (size_t i = 0; i < other->path_count; i++)
        add_path(paths, &count, other->paths[i]);
    *phase = (struct fl_phase){ 0 };
    return keep_paths(analysis, phase, paths, count);
}
