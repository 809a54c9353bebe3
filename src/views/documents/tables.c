/* The run's stages, hot paths, lines, kernels, copies and processes, each as a table that says what
 * its columns are. docs/flames.md has the shape. */
#include <math.h>
#include <stdlib.h>

#include "views/documents/owners.h"
#include "views/kernel_forms.h"
#include "views/verdict_forms.h"

enum {
    USUAL_ROWS = 2000,
    MOST_ROWS = 50000,
    LONGEST_TEXT = 1000,
    SHORT_TEXT = 64,
};

struct column {
    const char *key, *label, *unit;
};

struct table {
    const char *id, *title, *note;
    const char *sort;             /* the column by which the rows come, highest first */
    const struct column *columns; /* end with a NULL key */
};

#define COLUMNS(...) ((const struct column[]){ __VA_ARGS__, { 0 } })
#define PASSES                                                                                     \
    { "count", "Passes", "count" }, { "total_s", "Total", "seconds" },                             \
        { "self_s", "Self", "seconds" }, { "percent", "Share", "percent" },                        \
        { "mean_s", "Mean", "seconds" }, { "p50_s", "Median", "seconds" },                         \
        { "p99_s", "p99", "seconds" }, { "max_s", "Longest", "seconds" },                          \
        { "retained_bytes", "Retained", "bytes" },                                                 \
        { "gpu_retained_bytes", "GPU retained", "bytes" },                                         \
    {                                                                                              \
        "error_count", "Errors", "count"                                                           \
    }
#define WORK                                                                                       \
    { "count", "Count", "count" }, { "total_s", "Total", "seconds" },                              \
        { "percent", "Share", "percent" }, { "mean_s", "Mean", "seconds" },                        \
    {                                                                                              \
        "max_s", "Longest", "seconds"                                                              \
    }

static const struct table stages = {
    "stages",
    "Stages",
    "A share is of self time, without background workers.",
    "total_s",
    COLUMNS({ "name", "Stage", "text" }, PASSES),
};
static const struct table hot_paths = {
    "hot_paths",
    "Hot paths",
    "Scopes by where they are. A share is of self time.",
    "total_s",
    COLUMNS({ "name", "Scope", "text" }, { "stage", "Stage", "text" },
            { "place", "Where", "place" }, PASSES),
};
static const struct table lines = {
    "lines",
    "Hot lines",
    "From sampled stacks, summed over threads.",
    "total_s",
    COLUMNS({ "place", "Line", "place" }, { "name", "Function", "text" },
            { "total_s", "Time", "seconds" }, { "percent", "Share", "percent" },
            { "running_s", "Running", "seconds" }, { "waiting_s", "Waiting", "seconds" },
            { "processes", "Processes", "count" }),
};
static const struct table kernels = {
    "kernels",
    "Kernels",
    "A share is of all kernels' time. Occupancy is theoretical.",
    "total_s",
    COLUMNS({ "name", "Kernel", "text" }, WORK, { "occupancy_percent", "Occupancy", "percent" },
            { "limiter", "Limited by", "text" }, { "registers", "Registers", "count" }),
};
static const struct table copies = {
    "copies",
    "Copies",
    "A rate is while the copies ran.",
    "total_s",
    COLUMNS({ "name", "Direction", "text" }, WORK, { "bytes", "Bytes", "bytes" },
            { "bytes_per_s", "Rate", "bytes_per_s" }, { "memory", "Host memory", "text" }),
};
static const struct table processes = {
    "processes",
    "Processes",
    "Own memory is without files, and without pages charged to another.",
    "peak_rss_bytes",
    COLUMNS({ "command", "Command", "text" }, { "host", "Host", "text" }, { "rank", "Rank", "id" },
            { "pid", "PID", "id" }, { "peak_rss_bytes", "Peak RSS", "bytes" },
            { "peak_own_bytes", "Peak own", "bytes" }, { "cpu_s", "CPU", "seconds" },
            { "start_s", "Began", "seconds" }, { "end_s", "Ended", "seconds" },
            { "ending", "Ending", "text" }),
};

struct writing {
    const struct fl_analysis *analysis;
    struct fl_json *json;
    size_t limit, rows; /* the latter of the open table, with those left out */
    int longest;
    struct fl_buffer text;
};

/* Opens the table with its first row, so that there are no empty ones. False beyond the limit. */
static bool open_row(struct writing *writing, const struct table *table)
{
    struct fl_json *json = writing->json;
    if (!writing->rows) {
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "id", table->id);
        fl_json_text(json, "title", table->title);
        fl_json_text(json, "note", table->note);
        fl_json_text(json, "sort", table->sort);
        fl_json_open(json, "columns", '[');
        for (const struct column *column = table->columns; column->key; column++) {
            fl_json_open(json, NULL, '{');
            fl_json_text(json, "key", column->key);
            fl_json_text(json, "label", column->label);
            fl_json_text(json, "unit", column->unit);
            fl_json_close(json, '}');
        }
        fl_json_close(json, ']');
        fl_json_open(json, "rows", '[');
    }
    if (writing->rows++ >= writing->limit)
        return false;
    writing->longest = (int)fl_max(writing->longest, (int64_t)writing->rows);
    fl_json_open(json, NULL, '{');
    return true;
}

static void close_table(struct writing *writing)
{
    if (!writing->rows)
        return;
    fl_json_close(writing->json, ']');
    fl_json_integer(writing->json, "left_out",
                    writing->rows > writing->limit ? (int64_t)(writing->rows - writing->limit) : 0);
    fl_json_close(writing->json, '}');
    writing->rows = 0;
}

/* What has been put in `text`, which is then emptied. */
static void write_made(struct writing *writing, const char *key)
{
    fl_json_text(writing->json, key, writing->text.len ? fl_buffer_text(&writing->text) : NULL);
    fl_buffer_clear(&writing->text);
}

/* With its line, if that is not 0. */
static void write_text(struct writing *writing, const char *key, const char *text, uint32_t line)
{
    fl_text_for_terminal(&writing->text, text ? text : "", LONGEST_TEXT);
    if (writing->text.len && line)
        fl_buffer_printf(&writing->text, ":%u", line);
    write_made(writing, key);
}

static void write_percent(struct fl_json *json, const char *key, double percent)
{
    fl_json_real(json, key, round(100 * percent) / 100);
}

static void write_scopes(struct writing *writing, const struct table *table,
                         const struct fl_groups *groups)
{
    struct fl_json *json = writing->json;
    int64_t whole = fl_foreground_time(groups);
    for (size_t i = 0; i < groups->count; i++) {
        const struct fl_total *total = &groups->items[i].total;
        const struct fl_scope *scope = &total->scope;
        if (!open_row(writing, table))
            continue;
        write_text(writing, "name", table == &stages ? scope->stage : scope->name, 0);
        if (table != &stages) {
            fl_name_scope(&writing->text, scope, LONGEST_TEXT);
            write_made(writing, "short_name");
            write_text(writing, "stage", scope->stage, 0);
            write_text(writing, "place", scope->file, scope->line);
        }
        fl_scope_figures_json(json, total);
        write_percent(json, "percent",
                      fl_is_background(scope) ? NAN : fl_percent(total->self, whole));
        fl_json_close(json, '}');
    }
    close_table(writing);
}

static int write_lines(struct writing *writing)
{
    const struct fl_profile *profile = &writing->analysis->profile;
    struct fl_json *json = writing->json;
    struct fl_time_spent all = fl_profile_total(profile);
    struct fl_hot_spots spots;
    int result = fl_hot_lines(&spots, profile, FL_BY_TIME);
    for (size_t i = 0; i < spots.count && !result; i++) {
        const struct fl_hot_spot *spot = &spots.items[i];
        const struct fl_location *at = &spot->place.location;
        int64_t time = fl_measured(&spot->spent, FL_BY_TIME);
        if (!spot->place.frame || !open_row(writing, &lines))
            continue;
        const struct fl_module *module = spot->place.frame->module;
        bool stated = time > spot->spent.unknown;
        write_text(writing, "place", *at->file || !module ? at->file : module->path, at->line);
        write_text(writing, "name", at->function, 0);
        fl_json_seconds(json, "total_s", time);
        write_percent(json, "percent", fl_percent(time, fl_measured(&all, FL_BY_TIME)));
        fl_json_seconds(json, "running_s", stated ? spot->spent.running : FL_UNKNOWN);
        fl_json_seconds(json, "waiting_s", stated ? spot->spent.waiting : FL_UNKNOWN);
        fl_json_integer(json, "processes", (int64_t)spot->processes);
        fl_json_close(json, '}');
    }
    close_table(writing);
    free(spots.items);
    return result;
}

static void write_work(struct writing *writing, const struct table *table,
                       const struct fl_kernel_facts *work)
{
    struct fl_json *json = writing->json;
    int64_t whole = table == &kernels
                        ? work->times[FL_WORK_KERNEL]
                        : fl_saturated_sum(work->times[FL_WORK_COPY], work->times[FL_WORK_MEMSET]);
    for (size_t i = 0; i < work->names.count; i++) {
        const struct fl_work_total *total = &work->names.items[i];
        enum fl_work_kind kind = total->longest.kind;
        if (kind > FL_WORK_MEMSET || (kind == FL_WORK_KERNEL) != (table == &kernels) ||
            !open_row(writing, table))
            continue;
        const char *name = fl_kernels_text(work, total->longest.name);
        write_text(writing, "name", name, 0);
        fl_work_figures_json(json, total);
        write_percent(json, "percent", fl_percent(total->time, whole));
        if (kind == FL_WORK_KERNEL) {
            fl_short_kernel_name(&writing->text, name ? name : "", SHORT_TEXT);
            write_made(writing, "short_name");
            write_percent(json, "occupancy_percent", total->weight ? 100 * total->occupancy : NAN);
            fl_json_text(json, "limiter", fl_limiter(&total->longest.shape));
            fl_json_integer(json, "registers", total->longest.shape.registers);
        } else {
            fl_json_integer(json, "bytes_per_s", fl_bytes_per_second(total));
            fl_json_text(json, "memory",
                         total->longest.flags & FL_WORK_PAGEABLE ? "pageable" : NULL);
        }
        fl_json_close(json, '}');
    }
    close_table(writing);
}

static int largest_first(const void *left, const void *right)
{
    const struct fl_process_facts *a = *(const struct fl_process_facts *const *)left,
                                  *b = *(const struct fl_process_facts *const *)right;
    if (a->peak_rss != b->peak_rss)
        return a->peak_rss < b->peak_rss ? 1 : -1;
    return (a > b) - (a < b);
}

static int write_processes(struct writing *writing)
{
    const struct fl_facts *facts = &writing->analysis->facts;
    struct fl_json *json = writing->json;
    const struct fl_process_facts **order =
        calloc(facts->process_count + 1, sizeof(struct fl_process_facts *));
    if (!order)
        return -ENOMEM;
    for (size_t i = 0; i < facts->process_count; i++)
        order[i] = &facts->processes[i];
    qsort((void *)order, facts->process_count, sizeof(struct fl_process_facts *), largest_first);
    size_t count = fl_processes_say_anything(facts) ? facts->process_count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct fl_process_facts *process = order[i];
        if (process->continued || !open_row(writing, &processes))
            continue;
        struct fl_label ending = fl_process_ending(writing->analysis, process);
        write_text(writing, "command", process->command, 0);
        fl_buffer_puts(&writing->text, process->forked ? "(fork) " : "");
        fl_short_command(&writing->text, process->command, SHORT_TEXT);
        write_made(writing, "short_command");
        write_text(writing, "host", facts->hosts.count > 1 ? process->node->name : NULL, 0);
        fl_json_integer(json, "rank", process->rank);
        fl_json_integer(json, "pid", process->pid);
        fl_json_integer(json, "peak_rss_bytes", process->peak_rss);
        fl_json_integer(json, "peak_own_bytes", process->peak_own);
        fl_json_seconds(json, "cpu_s", process->cpu);
        fl_json_seconds(json, "start_s", process->start);
        fl_json_seconds(json, "end_s", process->end);
        fl_json_text(json, "ending", *ending.text == '?' ? NULL : ending.text);
        fl_json_close(json, '}');
    }
    close_table(writing);
    free((void *)order);
    return 0;
}

static void forget(void *kept)
{
    fl_kernels_free(kept);
    free(kept);
}

/* Adding them up reads every kernel. NULL when out of memory. */
static const struct fl_kernel_facts *work_of(struct fl_view *view)
{
    void **kept = fl_view_kept(view, &fl_tables_document);
    struct fl_kernel_facts *work = *kept ? NULL : malloc(sizeof *work);
    if (work && fl_kernels_gather(work, &view->analysis.facts))
        forget(work);
    else if (work)
        *kept = work;
    return *kept;
}

/* Returns the most rows that a table has, or -ENOMEM. */
static int write_tables(struct fl_view *view, const struct fl_query *query, struct fl_json *json)
{
    const struct fl_kernel_facts *work = work_of(view);
    struct writing writing = { &view->analysis, json,
                               .limit = fl_limit_of(query, USUAL_ROWS, MOST_ROWS) };
    if (!work)
        return -ENOMEM;
    fl_json_open(json, "tables", '[');
    write_scopes(&writing, &stages, &view->analysis.scopes.stages);
    write_scopes(&writing, &hot_paths, &view->analysis.scopes.sites);
    write_work(&writing, &kernels, work);
    write_work(&writing, &copies, work);
    int result = write_lines(&writing);
    result = result ? result : write_processes(&writing);
    fl_json_close(json, ']');
    fl_buffer_free(&writing.text);
    return result ? result : writing.longest;
}

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    (void)error;
    return (int)fl_min(write_tables(view, query, json), 0);
}

static int embed(struct fl_view *view, struct fl_page *page, size_t room)
{
    return fl_store_fitting(view, page, "tables", room, USUAL_ROWS, write_tables);
}

const struct fl_document fl_tables_document = {
    .name = "tables",
    .answer = answer,
    .embed = embed,
    .share = 1,
    .forget = forget,
};
