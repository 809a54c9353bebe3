#include "views/comparison/differences.h"

#include <stdlib.h>

#include "analysis/heap.h"
#include "analysis/kernels.h"

enum {
    SCOPE_TIME,
    SCOPE_BYTES,
    HEAP_LINES,
    GPU_LINES,
    TIME_LINES,
    KERNELS,
};

enum {
    MINOR_SHARE = 8 /* a line this many times smaller than another may be missing by chance */
};

const struct fl_difference_kind fl_difference_kinds[FL_DIFFERENCE_KINDS] = {
    [SCOPE_TIME] = { "scopes", "Time in scopes", "scope", .is_time = true },
    [SCOPE_BYTES] = { "retained", "Memory that scopes retained (in measured passes)", "scope" },
    [HEAP_LINES] = { "lines", "Memory by line at the peak (estimated)", "line", .of_lines = true },
    [GPU_LINES] = { "gpu_lines", "GPU memory by line at its peak", "line", .of_lines = true },
    [TIME_LINES] = { "hot_lines", "Time by line (estimated)", "line", true, true },
    [KERNELS] = { "kernels", "Time in kernels and copies", "kernel", .is_time = true },
};

static bool make_room(struct fl_difference *row, size_t count)
{
    size_t before = row->value_capacity;
    if (!FL_RESERVE(row->values, row->value_capacity, count))
        return false;
    memset(row->values + before, 0, (row->value_capacity - before) * sizeof *row->values);
    return true;
}

/* NULL when out of memory. */
static struct fl_difference *add_to_row(struct fl_differences *table, size_t group,
                                        const char *name, int64_t value)
{
    if (!FL_RESERVE(table->rows, table->capacity, table->count + 1))
        return NULL;
    uint32_t id = fl_dictionary_id(&table->ids, name, strlen(name), true);
    if (id == FL_NO_ID)
        return NULL;
    struct fl_difference *row = &table->rows[id];
    if (id == table->count)
        table->rows[table->count++] =
            (struct fl_difference){ .name = strdup(name), .line = FL_UNKNOWN };
    if (!row->name || !make_room(row, group + 1))
        return NULL;
    row->values[group] = fl_saturated_sum(row->values[group], value);
    return row;
}

/* A place's name leaves out its folders, which differ from one checkout to the next. */
static bool add_line(struct fl_differences *table, size_t group, const struct fl_place *place,
                     int64_t value)
{
    const struct fl_location *at = &place->location;
    struct fl_buffer name = { 0 };
    fl_name_place(&name, place);
    struct fl_difference *row = name.failed ? NULL : add_to_row(table, group, name.data, value);
    fl_buffer_free(&name);
    if (!row || row->file || !at->line || !at->file || !at->function)
        return row != NULL;
    row->line = at->line;
    row->file = strdup(at->file);
    row->function = strdup(at->function);
    return row->file && row->function;
}

static int add_scopes(struct fl_differences *tables, size_t group, const struct fl_groups *names)
{
    bool any_retained = false;
    for (size_t i = 0; i < names->count; i++) {
        const struct fl_total *total = &names->items[i].total;
        any_retained |= total->retained != FL_UNKNOWN;
        if (!add_to_row(&tables[SCOPE_TIME], group, total->scope.name, total->total) ||
            (fl_or(total->retained, 0) &&
             !add_to_row(&tables[SCOPE_BYTES], group, total->scope.name, total->retained)))
            return -ENOMEM;
    }
    tables[SCOPE_TIME].measured[group] += names->count > 0;
    tables[SCOPE_BYTES].measured[group] += any_retained;
    return 0;
}

static int add_heap(struct fl_differences *table, size_t group, const struct fl_facts *facts,
                    int (*gather)(struct fl_heap *, const struct fl_facts *))
{
    struct fl_heap heap = { 0 };
    int result = gather(&heap, facts);
    for (size_t i = 0; !result && i < heap.line_count; i++)
        if (heap.lines[i].holding.bytes &&
            !add_line(table, group, &heap.lines[i].place, heap.lines[i].holding.bytes))
            result = -ENOMEM;
    table->measured[group] += heap.counted;
    fl_heap_free(&heap);
    return result;
}

static int add_hot_lines(struct fl_differences *table, size_t group,
                         const struct fl_profile *profile)
{
    struct fl_hot_spots lines = { 0 };
    int result = fl_hot_lines(&lines, profile, FL_BY_TIME);
    for (size_t i = 0; !result && i < lines.count; i++)
        if (!add_line(table, group, &lines.items[i].place,
                      fl_measured(&lines.items[i].spent, FL_BY_TIME)))
            result = -ENOMEM;
    table->measured[group] += lines.count > 0;
    free(lines.items);
    return result;
}

static int add_kernels(struct fl_differences *table, size_t group, const struct fl_facts *facts)
{
    struct fl_kernel_facts kernels;
    int result = fl_kernels_gather(&kernels, facts);
    for (size_t i = 0; !result && i < kernels.names.count; i++) {
        const struct fl_work_total *total = &kernels.names.items[i];
        const char *name = fl_kernels_text(&kernels, total->longest.name);
        if (name && total->time > 0 && !add_to_row(table, group, name, total->time))
            result = -ENOMEM;
    }
    table->measured[group] += !result && kernels.names.count;
    fl_kernels_free(&kernels);
    return result;
}

int fl_differences_add(struct fl_differences *tables, size_t group,
                       const struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    bool failed = add_scopes(tables, group, &analysis->scopes.names) ||
                  add_heap(&tables[HEAP_LINES], group, facts, fl_heap_at_peak) ||
                  add_heap(&tables[GPU_LINES], group, facts, fl_heap_on_devices) ||
                  add_hot_lines(&tables[TIME_LINES], group, &analysis->profile) ||
                  add_kernels(&tables[KERNELS], group, facts);
    return failed ? -ENOMEM : 0;
}

static void free_row(struct fl_difference *row)
{
    free(row->name);
    free(row->file);
    free(row->function);
    free(row->values);
}

static int by_function(const void *left, const void *right)
{
    const struct fl_difference *a = left, *b = right;
    if (!a->file || !b->file)
        return a->file || b->file ? (a->file ? 1 : -1) : strcmp(a->name, b->name);
    int order = strcmp(a->function, b->function);
    return order ? order : strcmp(basename(a->file), basename(b->file));
}

static int64_t highest(const struct fl_difference *row, size_t groups)
{
    int64_t most = 0;
    for (size_t i = 0; i < groups; i++)
        most = fl_max(most, row->values[i]);
    return most;
}

/* Whether `group` lacks one of the lines that are large in `other`. */
static bool lacks_large_line(const struct fl_difference *rows, size_t count, size_t group,
                             size_t other)
{
    int64_t largest = 0, largest_lacking = 0;
    for (const struct fl_difference *row = rows; row < rows + count; row++) {
        largest = fl_max(largest, row->values[other]);
        if (row->values[group] == 0)
            largest_lacking = fl_max(largest_lacking, row->values[other]);
    }
    return largest_lacking > largest / MINOR_SHARE;
}

static bool have_moved(const struct fl_difference *rows, size_t count, size_t groups)
{
    for (size_t group = 1; group < groups; group++)
        if (lacks_large_line(rows, count, group, 0) && lacks_large_line(rows, count, 0, group))
            return true;
    return false;
}

/* After an edit above a function, each of its lines would seem to be gone, and another new. So they
 * become one row, and the others lose their names. */
static bool fold_if_moved(struct fl_difference *rows, size_t count, size_t groups)
{
    struct fl_difference *largest = rows;
    for (struct fl_difference *row = rows; row < rows + count; row++)
        largest = highest(row, groups) > highest(largest, groups) ? row : largest;
    if (!have_moved(rows, count, groups))
        return true;
    for (struct fl_difference *row = rows; row < rows + count; row++) {
        if (row == largest)
            continue;
        for (size_t i = 0; i < groups; i++)
            if (row->values[i] != FL_UNKNOWN)
                largest->values[i] = fl_saturated_sum(largest->values[i], row->values[i]);
        free_row(row);
        *row = (struct fl_difference){ 0 };
    }
    struct fl_buffer name = { 0 };
    fl_buffer_printf(&name, "%s and the rest of that function", largest->name);
    free(largest->name);
    largest->name = name.data;
    return !name.failed;
}

static bool fold_moved_lines(struct fl_differences *table, size_t groups)
{
    bool done = true;
    size_t kept = 0;
    qsort(table->rows, table->count, sizeof *table->rows, by_function);
    for (size_t first = 0, end = 0; done && first < table->count; first = end) {
        while (end < table->count && !by_function(&table->rows[first], &table->rows[end]))
            end++;
        done = fold_if_moved(&table->rows[first], end - first, groups);
    }
    for (size_t i = 0; i < table->count; i++)
        if (table->rows[i].values)
            table->rows[kept++] = table->rows[i];
    table->count = kept;
    return done;
}

static int widest_first(const void *left, const void *right)
{
    const struct fl_difference *a = left, *b = right;
    return a->widest != b->widest ? (a->widest < b->widest ? 1 : -1) : strcmp(a->name, b->name);
}

/* Where only one group has the row, its size stands in for the distance. */
static int64_t widest_of(const struct fl_difference *row, size_t groups)
{
    int64_t base = FL_UNKNOWN, widest = FL_UNKNOWN;
    for (size_t i = 0; i < groups; i++) {
        if (base == FL_UNKNOWN)
            base = row->values[i];
        else if (row->values[i] != FL_UNKNOWN)
            widest = fl_max(widest, llabs(fl_saturated_sum(row->values[i], -base)));
    }
    return fl_or(widest, llabs(fl_or(base, 0)));
}

static bool finish_table(struct fl_differences *table, size_t groups, bool of_lines)
{
    for (struct fl_difference *row = table->rows; row < table->rows + table->count; row++) {
        if (!make_room(row, groups))
            return false;
        for (size_t i = 0; i < groups; i++)
            row->values[i] = table->measured[i] ? row->values[i] / table->measured[i] : FL_UNKNOWN;
    }
    if (of_lines && !fold_moved_lines(table, groups))
        return false;
    for (size_t i = 0; i < table->count; i++)
        table->rows[i].widest = widest_of(&table->rows[i], groups);
    qsort(table->rows, table->count, sizeof *table->rows, widest_first);
    return true;
}

int fl_differences_finish(struct fl_differences *tables, size_t group_count)
{
    for (size_t i = 0; i < FL_DIFFERENCE_KINDS; i++)
        if (tables[i].count &&
            !finish_table(&tables[i], group_count, fl_difference_kinds[i].of_lines))
            return -ENOMEM;
    return 0;
}

void fl_differences_free(struct fl_differences *tables)
{
    for (struct fl_differences *table = tables; table < tables + FL_DIFFERENCE_KINDS; table++) {
        for (size_t i = 0; i < table->count; i++)
            free_row(&table->rows[i]);
        free(table->rows);
        fl_dictionary_free(&table->ids);
    }
}
