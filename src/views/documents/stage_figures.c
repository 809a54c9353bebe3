#include <stdlib.h>

#include "base/clock.h"
#include "recording/tally.h"
#include "views/documents/stages.h"

struct counting {
    const struct fl_facts *facts;
    struct fl_time_range range;
    struct fl_tally tally;
    uint32_t *ids;
    size_t id_capacity;
    bool failed;
};

static void count_spans(void *context, const struct fl_spans *all)
{
    struct counting *counting = context;
    const struct fl_node *node = &counting->facts->nodes[all->track->stream];
    int64_t from = fl_max(counting->range.from, fl_reset_time(node));
    if (!FL_RESERVE(counting->ids, counting->id_capacity, all->scope_count + 1))
        counting->failed = true;
    for (size_t i = 0; i < all->count && !counting->failed; i++)
        counting->ids[all->items[i].scope] = FL_NO_ID;
    for (size_t i = 0, noted = 0; i < all->count && !counting->failed; i++) {
        const struct fl_span *span = &all->items[i];
        struct fl_span_attrs attrs = { 0 };
        if (noted < all->attrs_count && all->attrs[noted].span == i)
            attrs.attrs = all->attrs[noted++].attrs;
        int64_t end = span->begin + span->duration;
        if (end < from || end > counting->range.to)
            continue;
        uint32_t *id = &counting->ids[span->scope];
        if (*id == FL_NO_ID)
            *id = fl_tally_scope(&counting->tally, &all->scopes[span->scope]);
        const struct fl_spans one = {
            all->track, span, 1, all->scopes, all->scope_count, &attrs, attrs.attrs.count != 0
        };
        counting->failed =
            *id == FL_NO_ID || fl_tally_spans(&counting->tally, &one, counting->ids, FL_UNKNOWN);
    }
}

static int count_part(struct fl_view *view, struct fl_stage_figures *figures, int64_t first_reset)
{
    struct counting counting = { &view->analysis.facts, figures->range, .failed = false };
    struct fl_time_range range = { fl_max(figures->range.from, first_reset), figures->range.to };
    int result = fl_reader_scan(
        view->reader,
        &(struct fl_visitor){ .spans = count_spans, .context = &counting, .range = &range });
    figures->totals = counting.tally.totals;
    counting.tally.totals = (struct fl_totals){ 0 };
    fl_tally_free(&counting.tally);
    free(counting.ids);
    for (size_t i = 0; i < counting.facts->node_count; i++) {
        const struct fl_node *node = &counting.facts->nodes[i];
        if (node->stream->thinned_until > fl_max(range.from, fl_reset_time(node)))
            figures->thinned_until = fl_max(figures->thinned_until, node->stream->thinned_until);
    }
    return counting.failed ? -ENOMEM : result;
}

static int first_begun_first(const void *a, const void *b)
{
    const struct fl_total *left = &((const struct fl_group *)a)->total;
    const struct fl_total *right = &((const struct fl_group *)b)->total;
    int order = (left->first > right->first) - (left->first < right->first);
    return order ? order : strcmp(left->scope.name, right->scope.name);
}

static int group(struct fl_groups *groups, const struct fl_totals *totals, enum fl_grouping by)
{
    struct fl_members all = { (const struct fl_total **)totals->items, totals->count };
    int result = fl_group_totals(groups, all, by);
    if (!result)
        qsort(groups->items, groups->count, sizeof *groups->items, first_begun_first);
    return result;
}

static int work_out(struct fl_view *view, struct fl_stage_figures *figures)
{
    const struct fl_facts *facts = &view->analysis.facts;
    int64_t first_reset = FL_NEVER, last_reset = FL_UNKNOWN;
    for (size_t i = 0; i < facts->node_count; i++) {
        first_reset = fl_min(first_reset, fl_reset_time(&facts->nodes[i]));
        last_reset = fl_max(last_reset, fl_reset_time(&facts->nodes[i]));
    }
    bool whole = last_reset == FL_UNKNOWN && figures->range.from <= view->from &&
                 figures->range.to >= view->to;
    const struct fl_totals *totals = whole ? &view->analysis.scopes.totals : &figures->totals;
    int result = whole ? 0 : count_part(view, figures, first_reset);
    result = result ? result : group(&figures->stages, totals, FL_BY_STAGE | FL_AS_STAGE);
    return result ? result : group(&figures->functions, totals, FL_BY_NAME);
}

void fl_stage_figures_forget(void *kept)
{
    struct fl_stage_figures *figures = kept;
    if (!figures)
        return;
    fl_groups_free(&figures->stages);
    fl_groups_free(&figures->functions);
    fl_totals_free(&figures->totals);
    free(figures);
}

const struct fl_stage_figures *fl_stage_figures(struct fl_view *view, const struct fl_query *query)
{
    void **kept = fl_view_kept(view, &fl_metrics_document);
    struct fl_stage_figures *figures = *kept;
    if (figures && figures->range.from == query->from && figures->range.to == query->to)
        return figures;
    fl_stage_figures_forget(figures);
    *kept = figures = calloc(1, sizeof *figures);
    if (!figures)
        return NULL;
    figures->range = (struct fl_time_range){ query->from, query->to };
    figures->thinned_until = FL_UNKNOWN;
    if (work_out(view, figures)) {
        fl_stage_figures_forget(figures);
        *kept = NULL;
    }
    return *kept;
}
