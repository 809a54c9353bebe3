#include "analysis/kernels.h"

#include <stdlib.h>
#include <string.h>

static int by_name(const struct fl_work *a, const struct fl_work *b)
{
    const uint32_t first[] = { a->kind, a->name, a->flags & FL_WORK_PAGEABLE };
    const uint32_t second[] = { b->kind, b->name, b->flags & FL_WORK_PAGEABLE };
    return memcmp(first, second, sizeof first);
}

static int by_name_and_time(const void *left, const void *right)
{
    const struct fl_work_total *a = left, *b = right;
    int order = by_name(&a->longest, &b->longest);
    return order ? order : (a->time < b->time) - (a->time > b->time);
}

static void sort_parts(struct fl_work_totals *parts)
{
    if (parts->count)
        qsort(parts->items, parts->count, sizeof *parts->items, by_name_and_time);
}

const struct fl_work_total *fl_kernels_parts(const struct fl_work_totals *parts,
                                             const struct fl_work_total *whole, size_t *count)
{
    size_t first = 0;
    for (size_t end = parts->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (by_name(&parts->items[middle].longest, &whole->longest) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    for (*count = 0; first + *count < parts->count; ++*count)
        if (by_name(&parts->items[first + *count].longest, &whole->longest))
            break;
    return *count ? &parts->items[first] : NULL;
}

static int add_parts(struct fl_kernel_facts *kernels, struct fl_work_total total)
{
    if (total.longest.flags & (FL_WORK_ONLY_BY_NAME | FL_WORK_ONLY_BY_SCOPE))
        return 0;
    total.longest.flags &= FL_WORK_PAGEABLE;
    struct fl_work_total on_stream = total;
    on_stream.longest.scope = FL_NO_ID;
    total.track = 0;
    int result = fl_work_totals_add(&kernels->launchers, &total);
    return result || !on_stream.track ? result : fl_work_totals_add(&kernels->streams, &on_stream);
}

static int most_time_first(const void *left, const void *right)
{
    const struct fl_scope_work *a = left, *b = right;
    return (a->time < b->time) - (a->time > b->time);
}

static int list_scopes(struct fl_kernel_facts *kernels, const struct fl_work_totals *by_scope)
{
    size_t ids = kernels->texts.count + 1; /* the last stands for none */
    size_t *places = calloc(ids, sizeof *places);
    kernels->scope_times = calloc(ids, sizeof *kernels->scope_times);
    kernels->scopes = calloc(by_scope->count + 1, sizeof *kernels->scopes);
    bool ready = places && kernels->scope_times && kernels->scopes;
    for (size_t i = 0; ready && i < by_scope->count; i++) {
        const struct fl_work_total *total = &by_scope->items[i];
        size_t id = total->longest.scope == FL_NO_ID ? ids - 1 : total->longest.scope;
        places[id] = places[id] ? places[id] : ++kernels->scope_count;
        struct fl_scope_work *scope = &kernels->scopes[places[id] - 1];
        scope->name = fl_kernels_text(kernels, total->longest.scope);
        scope->counts[total->longest.kind] = total->count;
        scope->times[total->longest.kind] = total->time;
        scope->bytes[total->longest.kind] = total->bytes;
        kernels->scope_times[id] = scope->time = fl_saturated_sum(scope->time, total->time);
    }
    free(places);
    if (ready)
        qsort(kernels->scopes, kernels->scope_count, sizeof *kernels->scopes, most_time_first);
    return ready ? 0 : -ENOMEM;
}

static struct fl_scope named(const char *name)
{
    return (struct fl_scope){ name, "", "", 0, FL_ORIGIN_API };
}

static int add_up(struct fl_kernel_facts *kernels, struct fl_reader *reader)
{
    struct fl_work_tally tally;
    struct fl_work_totals by_scope = { 0 };
    int result = fl_reader_work_totals(reader, &tally);
    for (size_t i = 0; i < tally.totals.count && !result; i++) {
        struct fl_work_total total = tally.totals.items[i];
        if (total.longest.scope != FL_NO_ID) {
            struct fl_scope scope = named(fl_work_text(&tally.texts, total.longest.scope).name);
            total.longest.scope = fl_work_tally_text(&tally, &scope);
        }
        result = fl_work_totals_add_by_name(&kernels->names, total);
        result = result ? result : fl_work_totals_add_by_scope(&by_scope, total);
        result = result ? result : add_parts(kernels, total);
    }
    kernels->texts = tally.texts;
    fl_work_totals_free(&tally.totals);
    result = result ? result : list_scopes(kernels, &by_scope);
    fl_work_totals_free(&by_scope);
    fl_work_totals_sort(&kernels->names);
    sort_parts(&kernels->launchers);
    sort_parts(&kernels->streams);
    for (size_t i = 0; i < kernels->names.count; i++) {
        const struct fl_work_total *total = &kernels->names.items[i];
        enum fl_work_kind kind = total->longest.kind;
        kernels->counts[kind] = fl_saturated_sum(kernels->counts[kind], total->count);
        kernels->times[kind] = fl_saturated_sum(kernels->times[kind], total->time);
    }
    return result;
}

static int64_t last_of(const struct fl_rows *rows, const char *column)
{
    const int64_t *values = fl_rows_column(rows, column);
    return values ? values[rows->count - 1] : FL_UNKNOWN;
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    if (strcmp(rows->layout->name, "gpu_heap") != 0)
        return;
    struct fl_gpu_heap_facts *heap = (struct fl_gpu_heap_facts *)context + rows->track->index;
    heap->peak = fl_rows_highest(rows, "high", heap->peak);
    heap->track = rows->track;
    heap->last = last_of(rows, "live");
    heap->allocations = fl_max(last_of(rows, "allocations"), 0);
    heap->bytes = last_of(rows, "allocated");
    heap->frees = fl_max(last_of(rows, "frees"), 0);
}

static int read_heaps(struct fl_kernel_facts *kernels, const struct fl_facts *facts)
{
    struct fl_gpu_heap_facts *heaps = calloc(facts->run->track_count, sizeof *heaps);
    if (!heaps)
        return -ENOMEM;
    kernels->heaps = heaps;
    int result = fl_reader_scan(facts->reader, &(struct fl_visitor){ .rows = take_rows,
                                                                     .context = heaps,
                                                                     .layouts = "gpu_heap",
                                                                     .side_by_side = true });
    for (size_t i = 0; i < facts->run->track_count; i++)
        if (heaps[i].track)
            heaps[kernels->heap_count++] = heaps[i];
    return result;
}

int fl_kernels_gather(struct fl_kernel_facts *kernels, const struct fl_facts *facts)
{
    *kernels = (struct fl_kernel_facts){ 0 };
    for (size_t i = 0; i < facts->process_count; i++)
        kernels->dropped = fl_saturated_sum(
            kernels->dropped,
            fl_max(0, fl_attrs_number(facts->processes[i].track->attrs, "kernels_dropped")));
    int result = add_up(kernels, facts->reader);
    bool allocated = kernels->counts[FL_WORK_ALLOCATION] && facts->run->track_count;
    return result || !allocated ? result : read_heaps(kernels, facts);
}

int64_t fl_kernels_scope_time(struct fl_kernel_facts *kernels, const char *scope)
{
    if (!kernels->names.count || !kernels->scope_times)
        return FL_UNKNOWN;
    struct fl_scope text = named(scope);
    uint32_t id = fl_dictionary_scope(&kernels->texts, &text, false);
    return id == FL_NO_ID ? 0 : kernels->scope_times[id];
}

void fl_kernels_free(struct fl_kernel_facts *kernels)
{
    fl_dictionary_free(&kernels->texts);
    fl_work_totals_free(&kernels->names);
    fl_work_totals_free(&kernels->launchers);
    fl_work_totals_free(&kernels->streams);
    free(kernels->scopes);
    free(kernels->scope_times);
    free(kernels->heaps);
}
