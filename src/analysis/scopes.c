#include "analysis/scopes.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

#define MOST_STEPS 1e18

struct gathering {
    struct fl_scope_facts *scopes;
    const struct fl_facts *facts;
    struct fl_counter_facts **counters; /* by track index */
};

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct fl_counter_facts *counter = ((struct gathering *)context)->counters[rows->track->index];
    const int64_t *values = counter ? fl_rows_column(rows, "value") : NULL;
    for (size_t i = 0; values && i < rows->count; i++) {
        counter->last = values[i];
        counter->max = fl_max(counter->max, values[i]);
        if (values[i] != FL_UNKNOWN)
            counter->min = fl_min(fl_or(counter->min, values[i]), values[i]);
    }
}

/* Threads are drained in turn, so their marks come only roughly in order. */
static void take_mark(void *context, const struct fl_mark *mark)
{
    const struct gathering *gathering = context;
    struct fl_scope_facts *scopes = gathering->scopes;
    const struct fl_process_facts *process = fl_facts_process(gathering->facts, mark->track);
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

/* Whether any track belongs to a probe. */
static bool list_tracks(struct gathering *gathering)
{
    struct fl_scope_facts *scopes = gathering->scopes;
    const struct fl_run_info *run = gathering->facts->run;
    bool probed = false;
    for (size_t i = 0; i < run->track_count; i++) {
        const struct fl_track *track = run->tracks[i];
        const struct fl_process_facts *process = fl_facts_process(gathering->facts, track);
        if (!process)
            continue;
        probed |= track != process->track;
        if (track->open_count)
            scopes->open[scopes->open_count++] =
                (struct fl_open_facts){ track, process, fl_attrs_number(track->attrs, "tid"),
                                        fl_or(process->end, process->node->stream->last_time) };
        if (strcmp(track->kind, "counter") != 0)
            continue;
        gathering->counters[i] = &scopes->counters[scopes->counter_count++];
        *gathering->counters[i] =
            (struct fl_counter_facts){ fl_attrs_text(track->attrs, "name", ""), process, FL_UNKNOWN,
                                       FL_UNKNOWN, FL_UNKNOWN };
    }
    return probed;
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
    for (size_t i = 0; i < scopes->stages.count; i++)
        scopes->stage_time +=
            fl_min(fl_max(scopes->stages.items[i].total.self, 0), INT64_MAX - scopes->stage_time);
    return result;
}

int fl_scopes_gather(struct fl_scope_facts *scopes, const struct fl_facts *facts)
{
    size_t room = facts->run->track_count + 1;
    *scopes = (struct fl_scope_facts){ .steps = FL_UNKNOWN,
                                       .open = calloc(room, sizeof *scopes->open),
                                       .counters = calloc(room, sizeof *scopes->counters) };
    struct gathering gathering = { scopes, facts, calloc(room, sizeof(struct fl_counter_facts *)) };
    int result = scopes->open && scopes->counters && gathering.counters ? 0 : -ENOMEM;
    if (!result && list_tracks(&gathering))
        result = fl_reader_scan(facts->reader, &(struct fl_visitor){
                                                   .rows = scopes->counter_count ? take_rows : NULL,
                                                   .mark = take_mark,
                                                   .context = &gathering,
                                               });
    free((void *)gathering.counters);
    if (result)
        return result;
    count_steps(scopes);
    return add_up(scopes, facts->reader);
}

void fl_scopes_free(struct fl_scope_facts *scopes)
{
    fl_groups_free(&scopes->names);
    fl_groups_free(&scopes->sites);
    fl_groups_free(&scopes->stages);
    fl_totals_free(&scopes->totals);
    for (size_t i = 0; i < scopes->mark_count; i++)
        fl_buffer_free(&scopes->marks[i].text);
    free(scopes->open);
    free(scopes->counters);
}

const struct fl_open_span *fl_scopes_innermost(const struct fl_scope_facts *scopes,
                                               const struct fl_process_facts *process)
{
    const struct fl_open_span *latest = NULL;
    for (const struct fl_open_facts *open = scopes->open; open < scopes->open + scopes->open_count;
         open++)
        for (size_t i = 0; open->process == process && i < open->track->open_count; i++)
            if (!latest || open->track->open[i].begin >= latest->begin)
                latest = &open->track->open[i];
    return latest;
}
