/* The counters that the job set: a chart for each name, and in it a line for each process. */
#include <inttypes.h>

#include "views/series/building.h"

enum {
    OPEN_COUNTERS = 4,
    MOST_COUNTERS = 64, /* in charts */
};

static const char *label_of(struct fl_catalogue *catalogue, const struct fl_process_facts *process,
                            const char *name)
{
    if (!process)
        return name;
    const struct fl_rank_facts *rank = fl_rank_of(&catalogue->view->analysis.facts, process);
    if (rank && rank->main == process)
        return fl_kept_text(catalogue, "rank %" PRId64, process->rank);
    return fl_process_label(catalogue, process);
}

void fl_add_counter_charts(struct fl_catalogue *catalogue)
{
    static const struct fl_recipe value = { "counter", FL_LEVEL, { "value" }, .on_change = true };
    const struct fl_facts *facts = &catalogue->view->analysis.facts;
    struct fl_chart *charts[MOST_COUNTERS];
    size_t count = 0;
    for (size_t i = 0; i < facts->run->track_count && !catalogue->failed; i++) {
        const struct fl_track *track = facts->run->tracks[i];
        if (!fl_track_is(track, "counter"))
            continue;
        const char *name = fl_attrs_text(track->attrs, "name", "counter");
        size_t at = 0;
        while (at < count && strcmp(charts[at]->title, name) != 0)
            at++;
        if (at == MOST_COUNTERS) {
            catalogue->counters_left_out++;
            continue;
        }
        if (at == count)
            charts[count++] = fl_add_chart(
                catalogue,
                (struct fl_chart){ fl_kept_text(catalogue, "counter.%zu", at), name, "Counters",
                                   "counter", at >= OPEN_COUNTERS, .crowd = "processes" });
        const struct fl_process_facts *process = fl_facts_process(facts, track);
        struct fl_naming naming = {
            fl_kept_text(catalogue, "counter.%zu.%" PRIu32, track->stream, track->id),
            label_of(catalogue, process, name), "count", "line",
            .of = { .node = &facts->nodes[track->stream], .process = process }
        };
        fl_chart_crowd(catalogue, charts[at],
                       fl_named(fl_track_series(catalogue, track, &value), naming),
                       process && fl_is_suspect(catalogue, naming.of));
    }
}
