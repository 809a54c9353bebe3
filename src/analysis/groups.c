#include "analysis/groups.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_sites(const struct fl_scope *a, const struct fl_scope *b)
{
    int order = strcmp(a->name, b->name);
    order = order ? order : compare_numbers(a->origin, b->origin);
    order = order ? order : strcmp(a->stage, b->stage);
    order = order ? order : strcmp(a->file, b->file);
    return order ? order : compare_numbers(a->line, b->line);
}

static int compare_keys(const struct fl_total *a, const struct fl_total *b, enum fl_grouping by)
{
    if (by & FL_BY_NAME)
        return strcmp(a->scope.name, b->scope.name);
    if (by & FL_BY_STAGE)
        return strcmp(a->scope.stage, b->scope.stage);
    return (by & FL_BY_RANK) ? compare_numbers(a->rank, b->rank)
                             : compare_sites(&a->scope, &b->scope);
}

/* Within a group, phases come last, and otherwise the latest does: its metadata then holds. */
static int compare_members(const void *a, const void *b, void *by)
{
    const struct fl_total *first = *(const struct fl_total *const *)a;
    const struct fl_total *second = *(const struct fl_total *const *)b;
    int order = compare_keys(first, second, *(enum fl_grouping *)by);
    order = order ? order : fl_is_phase(&first->scope) - fl_is_phase(&second->scope);
    return order ? order : compare_numbers(first->last, second->last);
}

static int longest_first(const void *a, const void *b)
{
    const struct fl_total *first = &((const struct fl_group *)a)->total;
    const struct fl_total *second = &((const struct fl_group *)b)->total;
    int order = compare_numbers(second->total, first->total);
    return order ? order : compare_sites(&first->scope, &second->scope);
}

static int add_member(struct fl_total *sum, const struct fl_total *member, enum fl_grouping by)
{
    struct fl_total part = *member;
    if (by & FL_AS_STAGE) {
        part.total = part.stage_total;
        part.self = part.stage_self;
        if (!part.stage_total) /* the scope around it has counted its memory */
            part.retained = part.gpu_retained = FL_UNKNOWN;
    }
    return fl_total_merge(sum, &part);
}

static int add_up(struct fl_group *group, enum fl_grouping by)
{
    const struct fl_total **members = group->members.items, *longest = members[0];
    group->counted = group->members;
    while ((by & FL_BY_NAME) && !fl_is_phase(&members[0]->scope) &&
           fl_is_phase(&members[group->counted.count - 1]->scope))
        group->counted.count--;
    group->one_site = true;
    for (size_t i = 0; i < group->counted.count; i++) {
        longest = members[i]->sum > longest->sum ? members[i] : longest;
        group->one_site &= compare_sites(&members[i]->scope, &members[0]->scope) == 0;
    }
    struct fl_total *sum = &group->total;
    int result = fl_total_init(sum, &longest->scope, longest->rank);
    for (size_t i = 0; i < group->counted.count && !result; i++)
        result = add_member(sum, members[i], by);
    /* The outermost span of a recursion may never have ended. */
    sum->total = fl_max(sum->total, fl_max(sum->self, sum->max));
    return result;
}

int fl_group_totals(struct fl_groups *groups, struct fl_members totals, enum fl_grouping by)
{
    *groups = (struct fl_groups){
        .items = calloc(totals.count + 1, sizeof *groups->items),
        .members.items = calloc(totals.count + 1, sizeof(struct fl_total *)),
    };
    struct fl_members *members = &groups->members;
    if (!groups->items || !members->items)
        return -ENOMEM;
    for (size_t i = 0; i < totals.count; i++)
        if (totals.items[i]->count && (!(by & FL_BY_STAGE) || *totals.items[i]->scope.stage))
            members->items[members->count++] = totals.items[i];
    qsort_r((void *)members->items, members->count, sizeof(struct fl_total *), compare_members,
            &by);
    int result = 0;
    for (size_t first = 0, end = 0; first < members->count && !result; first = end) {
        while (end < members->count &&
               !compare_keys(members->items[first], members->items[end], by))
            end++;
        struct fl_group *group = &groups->items[groups->count++];
        group->members = (struct fl_members){ members->items + first, end - first };
        result = add_up(group, by);
    }
    if (!(by & FL_BY_RANK) && !result)
        qsort(groups->items, groups->count, sizeof *groups->items, longest_first);
    return result;
}

void fl_groups_free(struct fl_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++)
        fl_total_free(&groups->items[i].total);
    free(groups->items);
    free((void *)groups->members.items);
}

int64_t fl_foreground_time(const struct fl_groups *groups)
{
    int64_t time = 0;
    for (size_t i = 0; i < groups->count; i++)
        if (!fl_is_background(&groups->items[i].total.scope))
            time += fl_min(fl_max(groups->items[i].total.self, 0), INT64_MAX - time);
    return time;
}
