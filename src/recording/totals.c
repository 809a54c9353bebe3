#include "recording/totals.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "recording/span_attrs.h"

/* One allocation holds the strings, one after another. */
static char *copy_texts(const char **texts, size_t count, size_t limit)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += (texts[i] ? strnlen(texts[i], limit) : 0) + 1;
    char *copy = malloc(size), *room = copy;
    for (size_t i = 0; copy && i < count; i++) {
        size_t len = texts[i] ? strnlen(texts[i], limit) : 0;
        memcpy(room, texts[i] ? texts[i] : "", len);
        room[len] = '\0';
        texts[i] = room;
        room += len + 1;
    }
    return copy;
}

int fl_total_init(struct fl_total *total, const struct fl_scope *scope, int64_t rank)
{
    *total = (struct fl_total){ .rank = rank };
    total->min = total->max = total->first = total->last = FL_UNKNOWN;
    total->retained = total->peak = total->gpu_retained = total->gpu_peak = FL_UNKNOWN;
    const char *texts[] = { scope->name, scope->stage, scope->file };
    char *name = copy_texts(texts, FL_COUNT(texts), FL_MAX_SCOPE_TEXT);
    if (!name)
        return -ENOMEM;
    total->scope = (struct fl_scope){ name, texts[1], texts[2], scope->line, scope->origin };
    return 0;
}

void fl_total_free(struct fl_total *total)
{
    free((char *)total->scope.name);
    fl_histogram_free(&total->durations);
    for (size_t i = 0; i < total->error_kinds; i++)
        free(total->errors[i].text);
    free(total->errors);
    for (size_t i = 0; i < total->metadata.count; i++)
        free((char *)total->metadata.items[i].key);
    free((struct fl_attr *)total->metadata.items);
    *total = (struct fl_total){ 0 };
}

void fl_totals_free(struct fl_totals *totals)
{
    for (size_t i = 0; i < totals->count; i++) {
        fl_total_free(totals->items[i]);
        free(totals->items[i]);
    }
    free((void *)totals->items);
    *totals = (struct fl_totals){ 0 };
}

static size_t find_error(const struct fl_total *total, const char *text)
{
    size_t at = 0;
    while (at < total->error_kinds && strncmp(total->errors[at].text, text, FL_KEPT_TEXT) != 0)
        at++;
    return at;
}

int fl_total_keep_error(struct fl_total *total, const char *text, int64_t count)
{
    size_t at = find_error(total, text);
    if (at == total->error_kinds) {
        if (!total->errors)
            total->errors = calloc(FL_KEPT_ERRORS, sizeof *total->errors);
        char *copy = total->errors ? strndup(text, FL_KEPT_TEXT) : NULL;
        if (!copy)
            return -ENOMEM;
        if (at == FL_KEPT_ERRORS)
            free(total->errors[--at].text);
        total->errors[at] = (struct fl_counted_error){ copy, 0 };
        total->error_kinds = at + 1;
    }
    total->errors[at].count = fl_saturated_sum(total->errors[at].count, count);
    total->latest_error = at;
    return 0;
}

int fl_total_keep_metadata(struct fl_total *total, struct fl_attr attr, bool replace)
{
    struct fl_attr *items = (struct fl_attr *)total->metadata.items;
    size_t at = 0, count = total->metadata.count;
    while (at < count && strncmp(items[at].key, attr.key, FL_KEPT_TEXT) != 0)
        at++;
    if (at == FL_KEPT_METADATA || (at < count && !replace))
        return 0;
    const char *texts[] = { attr.key, attr.type == FL_ATTR_TEXT ? attr.text : NULL };
    char *key = copy_texts(texts, FL_COUNT(texts), FL_KEPT_TEXT);
    if (key && at == count)
        items = reallocarray(items, count + 1, sizeof *items);
    if (!key || !items) {
        free(key);
        return -ENOMEM;
    }
    if (at < count)
        free((char *)items[at].key);
    items[at] = attr.type == FL_ATTR_TEXT ? FL_TEXT(key, texts[1])
                                          : (struct fl_attr){ key, attr.type, attr.number, NULL };
    total->metadata = (struct fl_attrs){ items, at < count ? count : count + 1 };
    return 0;
}

static void add_memory(struct fl_total *total, enum fl_span_figure figure, int64_t bytes,
                       bool repeated)
{
    if (figure == FL_FIGURE_RETAINED && !repeated) {
        fl_add_known(&total->retained, bytes);
        fl_add_known(&total->measured, 1);
    } else if (figure == FL_FIGURE_PEAK) {
        total->peak = fl_max(total->peak, bytes);
    } else if (figure == FL_FIGURE_GPU_RETAINED && !repeated) {
        fl_add_known(&total->gpu_retained, bytes);
        fl_add_known(&total->gpu_measured, 1);
    } else if (figure == FL_FIGURE_GPU_PEAK) {
        total->gpu_peak = fl_max(total->gpu_peak, bytes);
    }
}

int fl_total_add_attrs(struct fl_total *total, const struct fl_span *span, struct fl_attrs attrs)
{
    int result = 0;
    for (size_t i = 0; i < attrs.count && !result; i++) {
        struct fl_attr attr = attrs.items[i];
        if (!fl_attr_known(&attr))
            continue;
        enum fl_span_figure figure = fl_span_figure_of(&attr);
        if (figure) {
            add_memory(total, figure, attr.number, span->flags & FL_SPAN_REPEATED);
        } else if (fl_starts_with(attr.key, "meta.")) {
            attr.key += strlen("meta.");
            result = fl_total_keep_metadata(total, attr, true);
        } else if (attr.type == FL_ATTR_TEXT && strcmp(attr.key, "error") == 0) {
            fl_add_known(&total->error_count, 1);
            result = fl_total_keep_error(total, attr.text, 1);
        }
    }
    return result;
}

static int merge_errors(struct fl_total *into, const struct fl_total *from, bool later)
{
    if (!from->error_kinds)
        return 0;
    const struct fl_total *newer = later || !into->error_kinds ? from : into;
    struct fl_counted_error latest = newer->errors[newer->latest_error];
    int result = 0;
    latest.text = strdup(latest.text); /* others may take its place */
    for (size_t i = 0; latest.text && i < from->error_kinds && !result; i++)
        if (into->error_kinds < FL_KEPT_ERRORS ||
            find_error(into, from->errors[i].text) < into->error_kinds)
            result = fl_total_keep_error(into, from->errors[i].text, from->errors[i].count);
    if (latest.text && !result)
        result = fl_total_keep_error(
            into, latest.text,
            find_error(into, latest.text) < into->error_kinds ? 0 : latest.count);
    free(latest.text);
    return latest.text ? result : -ENOMEM;
}

int fl_total_merge(struct fl_total *into, const struct fl_total *from)
{
    bool later = from->last >= into->last;
    fl_add_known(&into->count, from->count);
    fl_add_known(&into->sum, from->sum);
    fl_add_known(&into->total, from->total);
    fl_add_known(&into->stage_total, from->stage_total);
    fl_add_known(&into->self, from->self);
    fl_add_known(&into->stage_self, from->stage_self);
    fl_add_known(&into->retained, from->retained);
    fl_add_known(&into->gpu_retained, from->gpu_retained);
    fl_add_known(&into->measured, from->measured);
    fl_add_known(&into->gpu_measured, from->gpu_measured);
    fl_add_known(&into->error_count, from->error_count);
    into->min = fl_least_known(into->min, from->min);
    into->first = fl_least_known(into->first, from->first);
    into->max = fl_max(into->max, from->max);
    into->last = fl_max(into->last, from->last);
    into->peak = fl_max(into->peak, from->peak);
    into->gpu_peak = fl_max(into->gpu_peak, from->gpu_peak);
    int result = fl_histogram_merge(&into->durations, &from->durations) ? 0 : -ENOMEM;
    for (size_t i = 0; i < from->metadata.count && !result; i++)
        result = fl_total_keep_metadata(into, from->metadata.items[i], later);
    return result ? result : merge_errors(into, from, later);
}

int64_t fl_total_quantile(const struct fl_total *total, double fraction)
{
    if (!total->count)
        return FL_UNKNOWN;
    /* The product may come out a hair above a whole number: 0.07 * 100 does. */
    double place = ceil(fraction * (double)total->count * (1 - 1e-15));
    if (!(place > 1))
        return total->min;
    if (place >= (double)total->count)
        return total->max;
    int64_t middle = fl_histogram_at(&total->durations, (uint64_t)place);
    return fl_min(total->max, fl_max(total->min, middle));
}
