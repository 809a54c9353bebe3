#include "analysis/scopes.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

#define MOST_STEPS 1e18

/* The sample before a span began could hold the growth of the one before it. */
static void follow_memory(struct fl_open_facts *open, const struct fl_rows *rows, int64_t from)
{
    const int64_t *anon = fl_rows_anon(open->process->node, rows);
    if (!anon || !rows->count)
        return;
    int64_t before = open->last_memory;
    open->last_memory = anon[rows->count - 1];
    for (size_t i = 0; i < open->track->open_count; i++) {
        int64_t begin = fl_max(open->track->open[i].begin, from);
        size_t row = 0;
        if (open->memory_at_begin[i] >= 0 || rows->times[rows->count - 1] < begin)
            continue;
        while (rows->times[row] < begin)
            row++;
        /* A sample that repeats the one before has no row. */
        bool repeated = rows->times[row] - begin > 2 * open->process->node->interval;
        open->memory_at_begin[i] = !repeated ? anon[row] : row ? anon[row - 1] : before;
    }
}

int64_t fl_open_growth(const struct fl_open_facts *open, size_t span)
{
    int64_t before = open->memory_at_begin[span];
    return before < 0 || open->last_memory < 0 ? FL_UNKNOWN : open->last_memory - before;
}

void fl_scopes_take_rows(void *context, const struct fl_rows *rows)
{
    const struct fl_scope_facts *scopes = context;
    for (struct fl_open_facts *open = scopes->open_by_track[rows->track->index]; open;
         open = open->next)
        follow_memory(open, rows, scopes->facts->run->selected.from);
    struct fl_counter_facts *counter = scopes->counter_by_track[rows->track->index];
    const int64_t *values = counter ? fl_rows_column(rows, "value") : NULL;
    for (size_t i = 0; values && i < rows->count; i++) {
        counter->last = values[i];
        if (counter->first_count == FL_UNKNOWN && fl_number_to_real(values[i]) >= 1)
            counter->first_count = rows->times[i];
        counter->max = fl_max(counter->max, values[i]);
        if (values[i] != FL_UNKNOWN)
            counter->min = fl_min(fl_or(counter->min, values[i]), values[i]);
    }
}

/* Threads are drained in turn, so their marks come only roughly in order. */
static void take_mark(void *context, const struct fl_mark *mark)
{
    struct fl_scope_facts *scopes = context;
    const struct fl_process_facts *process = fl_facts_process(scopes->facts, mark->track);
    struct fl_mark_facts *marks = scopes->marks;
    bool full = scopes->mark_count == FL_KEPT_MARKS;
    if (!process || strcmp(mark->name, "mark") != 0 || (full && mark->time < marks[0].time))
        return;
    struct fl_buffer text = { 0 };
    if (full) {
        text = marks[0].text;
        memmove(marks, marks + 1, --scopes->mark_count * sizeof *marks);
    }
    fl_buffer_clear(&text);
    fl_buffer_puts(&text, fl_attrs_text(mark->attrs, "text", ""));
    size_t at = scopes->mark_count++;
    for (; at && marks[at - 1].time > mark->time; at--)
        marks[at] = marks[at - 1];
    marks[at] = (struct fl_mark_facts){ process, mark->time, text };
}

static int add_open(struct fl_scope_facts *scopes, const struct fl_track *track,
                    const struct fl_process_facts *process)
{
    struct fl_open_facts *open = &scopes->open[scopes->open_count++];
    *open = (struct fl_open_facts){
        .track = track,
        .process = process,
        .tid = fl_attrs_number(track->attrs, "tid"),
        .until = fl_or(process->end, process->node->stream->last_time),
        .memory_at_begin = malloc(track->open_count * sizeof(int64_t)),
        .last_memory = FL_UNKNOWN,
        .next = scopes->open_by_track[process->track->index],
    };
    scopes->open_by_track[process->track->index] = open;
    for (size_t i = 0; open->memory_at_begin && i < track->open_count; i++)
        open->memory_at_begin[i] = FL_UNKNOWN;
    return open->memory_at_begin ? 0 : -ENOMEM;
}

static int read_tracks(struct fl_scope_facts *scopes)
{
    const struct fl_run_info *run = scopes->facts->run;
    for (size_t i = 0; i < run->track_count; i++) {
        const struct fl_track *track = run->tracks[i];
        const struct fl_process_facts *process = fl_facts_process(scopes->facts, track);
        /* An imported tracker has a great many marks, and none of the job's own. */
        if (!process || strcmp(track->kind, "tracker") == 0)
            continue;
        scopes->probed |= track != process->track || track->open_count;
        if (track->open_count && add_open(scopes, track, process))
            return -ENOMEM;
        if (strcmp(track->kind, "counter") != 0)
            continue;
        scopes->counter_by_track[i] = &scopes->counters[scopes->counter_count++];
        *scopes->counter_by_track[i] =
            (struct fl_counter_facts){ fl_attrs_text(track->attrs, "name", ""),
                                       process,
                                       FL_UNKNOWN,
                                       FL_UNKNOWN,
                                       FL_UNKNOWN,
                                       FL_UNKNOWN };
    }
    return 0;
}

static void count_steps(struct fl_scope_facts *scopes)
{
    for (size_t i = 0; i < scopes->counter_count; i++) {
        const struct fl_counter_facts *counter = &scopes->counters[i];
        double steps = fl_number_to_real(counter->max);
        if (strcmp(counter->name, "step") == 0 && counter->max >= 0 && steps < MOST_STEPS)
            scopes->steps = fl_max(scopes->steps, llround(steps));
    }
}

static int add_up(struct fl_scope_facts *scopes, struct fl_reader *reader)
{
    int result = fl_reader_totals(reader, &scopes->totals);
    struct fl_members all = { (const struct fl_total **)scopes->totals.items,
                              scopes->totals.count };
    result = result ? result : fl_group_totals(&scopes->names, all, FL_BY_NAME);
    result = result ? result : fl_group_totals(&scopes->sites, all, FL_BY_SITE);
    result = result ? result : fl_group_totals(&scopes->stages, all, FL_BY_STAGE | FL_AS_STAGE);
    scopes->stage_time = fl_foreground_time(&scopes->stages);
    struct fl_groups ranks = { 0 };
    result = result ? result : fl_group_totals(&ranks, all, FL_BY_RANK);
    for (size_t i = 0; i < ranks.count; i++)
        scopes->rank_count += ranks.items[i].total.rank != FL_UNKNOWN;
    fl_groups_free(&ranks);
    return result;
}

int fl_scopes_begin(struct fl_scope_facts *scopes, const struct fl_facts *facts)
{
    size_t room = facts->run->track_count + 1;
    *scopes =
        (struct fl_scope_facts){ .steps = FL_UNKNOWN,
                                 .open = calloc(room, sizeof *scopes->open),
                                 .counters = calloc(room, sizeof *scopes->counters),
                                 .facts = facts,
                                 .counter_by_track =
                                     calloc(room, sizeof(struct fl_counter_facts *)),
                                 .open_by_track = calloc(room, sizeof(struct fl_open_facts *)) };
    bool ready =
        scopes->open && scopes->counters && scopes->counter_by_track && scopes->open_by_track;
    return ready ? read_tracks(scopes) : -ENOMEM;
}

/* Only after the rows are read is it known which processes a later recorder took over. */
static void drop_continued(struct fl_scope_facts *scopes)
{
    size_t kept = 0;
    for (size_t i = 0; i < scopes->open_count; i++) {
        struct fl_open_facts open = scopes->open[i];
        scopes->open_by_track[open.process->track->index] = NULL;
        open.next = NULL;
        if (open.process->continued)
            free(open.memory_at_begin);
        else
            scopes->open[kept++] = open;
    }
    scopes->open_count = kept;
}

int fl_scopes_finish(struct fl_scope_facts *scopes)
{
    drop_continued(scopes);
    struct fl_reader *reader = scopes->facts->reader;
    struct fl_visitor visitor = { .mark = take_mark, .context = scopes };
    int result = scopes->probed ? fl_reader_scan(reader, &visitor) : 0;
    count_steps(scopes);
    return result ? result : add_up(scopes, reader);
}

void fl_scopes_free(struct fl_scope_facts *scopes)
{
    fl_groups_free(&scopes->names);
    fl_groups_free(&scopes->sites);
    fl_groups_free(&scopes->stages);
    fl_totals_free(&scopes->totals);
    for (size_t i = 0; i < scopes->mark_count; i++)
        fl_buffer_free(&scopes->marks[i].text);
    for (size_t i = 0; i < scopes->open_count; i++)
        free(scopes->open[i].memory_at_begin);
    free(scopes->open);
    free(scopes->counters);
    free((void *)scopes->counter_by_track);
    free((void *)scopes->open_by_track);
}

const struct fl_open_span *fl_scopes_innermost(const struct fl_scope_facts *scopes,
                                               const struct fl_process_facts *process)
{
    const struct fl_open_span *of_main = NULL, *of_others = NULL;
    size_t others = 0;
    for (size_t i = 0; i < scopes->open_count; i++) {
        const struct fl_open_facts *open = &scopes->open[i];
        if (open->process != process)
            continue;
        const struct fl_open_span *innermost = &open->track->open[open->track->open_count - 1];
        if (open->tid == process->pid) {
            of_main = innermost;
        } else {
            of_others = innermost;
            others += open->tid == FL_UNKNOWN ? open->track->open_count : 1;
        }
    }
    return of_main ? of_main : others == 1 ? of_others : NULL;
}
