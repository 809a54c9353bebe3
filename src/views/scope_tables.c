/* The tables of stages, scopes, ranks, errors, counters and marks in the full text verdict. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "views/verdict_forms.h"

enum {
    MAX_ROWS = 20,
    FEW_ROWS = 8,
    NAME_COLUMNS = 60,
    FILE_COLUMNS = 40,
    TEXT_COLUMNS = 120,
};

#define FIGURES "  %9s %7s %7s %7s %7s %7s %7s %10s %10s%c "
#define GPU_FIGURES "%10s%c%10s  "

static void write_heading(struct fl_buffer *out, const char *title, const char *last, bool gpu)
{
    fl_buffer_printf(out, "\n%s\n" FIGURES, title, "count", "total", "self", "min", "p50", "p99",
                     "max", "retained", "peak RSS", ' ');
    if (gpu)
        fl_buffer_printf(out, GPU_FIGURES, "GPU kept", ' ', "GPU peak");
    fl_buffer_printf(out, "%s\n", last);
}

static bool has_gpu_memory(const struct fl_group *groups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (groups[i].total.gpu_peak != FL_UNKNOWN || groups[i].total.gpu_retained != FL_UNKNOWN)
            return true;
    return false;
}

static bool is_partly_measured(const struct fl_total *total)
{
    return total->retained != FL_UNKNOWN && total->measured < total->count;
}

static bool is_partly_measured_on_gpu(const struct fl_total *total)
{
    return total->gpu_retained != FL_UNKNOWN && total->gpu_measured < total->count;
}

static void write_figures(struct fl_buffer *out, const struct fl_total *total, bool gpu)
{
    char count[24];
    snprintf(count, sizeof count, "%" PRId64, total->count);
    fl_buffer_printf(out, FIGURES, count, fl_duration(total->total).text,
                     fl_duration(total->self).text, fl_duration(total->min).text,
                     fl_duration(fl_total_quantile(total, 0.5)).text,
                     fl_duration(fl_total_quantile(total, 0.99)).text, fl_duration(total->max).text,
                     fl_size(total->retained).text, fl_size(total->peak).text,
                     is_partly_measured(total) ? '*' : ' ');
    if (gpu)
        fl_buffer_printf(out, GPU_FIGURES, fl_size(total->gpu_retained).text,
                         is_partly_measured_on_gpu(total) ? '*' : ' ',
                         fl_size(total->gpu_peak).text);
}

/* Of many ranks, only the quickest and the slowest. */
static void write_ranks(struct fl_buffer *out, const struct fl_group *group, enum fl_grouping by,
                        bool gpu)
{
    struct fl_groups ranks;
    out->failed |= fl_group_totals(&ranks, group->counted, by) != 0;
    size_t least = 0, most = 0;
    for (size_t i = 0; i < ranks.count; i++) {
        least = ranks.items[i].total.total < ranks.items[least].total.total ? i : least;
        most = ranks.items[i].total.total > ranks.items[most].total.total ? i : most;
    }
    bool many = ranks.count > FEW_ROWS / 2;
    for (size_t i = 0; ranks.count > 1 && i < ranks.count && !out->failed; i++) {
        const struct fl_total *total = &ranks.items[i].total;
        if (many && i != least && i != most)
            continue;
        write_figures(out, total, gpu);
        if (total->rank == FL_UNKNOWN)
            fl_buffer_puts(out, "  no rank");
        else
            fl_buffer_printf(out, "  rank %" PRId64, total->rank);
        if (many)
            fl_buffer_printf(out, ", the %s of %zu", i == most ? "most" : "least", ranks.count);
        fl_buffer_byte(out, '\n');
    }
    fl_groups_free(&ranks);
}

static void write_stages(struct fl_buffer *out, const struct fl_scope_facts *scopes)
{
    bool gpu = has_gpu_memory(scopes->stages.items, scopes->stages.count);
    if (scopes->stages.count)
        write_heading(out,
                      "Stages (self: without the stages inside; the share is of all self time)",
                      "share  stage", gpu);
    for (size_t i = 0; i < scopes->stages.count && i < MAX_ROWS; i++) {
        const struct fl_group *group = &scopes->stages.items[i];
        struct fl_scope stage = group->total.scope;
        stage.name = stage.stage;
        write_figures(out, &group->total, gpu);
        if (fl_is_background(&group->total.scope))
            fl_buffer_printf(out, "%5s  ", "-");
        else
            fl_buffer_printf(out, "%4.0f%%  ", fl_percent(group->total.self, scopes->stage_time));
        fl_name_scope(out, &stage, NAME_COLUMNS);
        fl_buffer_byte(out, '\n');
        write_ranks(out, group, FL_BY_RANK | FL_AS_STAGE, gpu);
    }
    fl_write_rest(out, scopes->stages.count, MAX_ROWS);
}

static void name_site(struct fl_buffer *out, const struct fl_scope *scope)
{
    fl_name_scope(out, scope, NAME_COLUMNS);
    if (*scope->stage && strcmp(scope->stage, scope->name) != 0) {
        fl_buffer_puts(out, " [");
        fl_text_for_terminal(out, scope->stage, NAME_COLUMNS);
        fl_buffer_byte(out, ']');
    }
    if (*scope->file) {
        const char *slash = strrchr(scope->file, '/');
        fl_buffer_puts(out, "  ");
        fl_text_for_terminal(out, slash ? slash + 1 : scope->file, FILE_COLUMNS);
        fl_buffer_printf(out, ":%" PRIu32, scope->line);
    }
}

static int hottest_first(const void *a, const void *b)
{
    int64_t first = ((const struct fl_group *)a)->total.self;
    int64_t second = ((const struct fl_group *)b)->total.self;
    return (first < second) - (first > second);
}

/* The table of stages says all there is to say about phases. */
static void write_sites(struct fl_buffer *out, const struct fl_groups *sites)
{
    struct fl_group *rows = calloc(sites->count + 1, sizeof *rows);
    out->failed |= !rows;
    if (!rows)
        return;
    size_t count = 0;
    for (size_t i = 0; i < sites->count; i++)
        if (!fl_is_phase(&sites->items[i].total.scope))
            rows[count++] = sites->items[i];
    qsort(rows, count, sizeof *rows, hottest_first);
    bool gpu = has_gpu_memory(rows, count);
    if (count)
        write_heading(out, "Scopes, hottest first (self: without the scopes inside)", "scope", gpu);
    for (size_t i = 0; i < count && i < MAX_ROWS; i++) {
        write_figures(out, &rows[i].total, gpu);
        name_site(out, &rows[i].total.scope);
        fl_buffer_byte(out, '\n');
        if (i < FEW_ROWS / 2)
            write_ranks(out, &rows[i], FL_BY_RANK, gpu);
    }
    fl_write_rest(out, count, MAX_ROWS);
    free(rows);
}

static void explain_memory(struct fl_buffer *out, const struct fl_groups *sites, bool imported)
{
    bool unknown = false, partly = false;
    for (size_t i = 0; i < sites->count; i++) {
        unknown |= sites->items[i].total.retained == FL_UNKNOWN;
        partly |= is_partly_measured(&sites->items[i].total) ||
                  is_partly_measured_on_gpu(&sites->items[i].total);
    }
    if ((unknown || partly) && imported)
        fl_buffer_puts(
            out, "\n  ? The input has no readings of that memory at the ends of those passes.\n");
    else if (unknown || partly)
        fl_buffer_puts(out, "\n  ? Memory is measured only in passes as long as a sample; a "
                            "shorter --interval sees more.\n");
    if (partly)
        fl_buffer_puts(out, "  * Of those passes only: the others may have kept more.\n");
}

static bool has_several_allocators(const struct fl_gpus *gpus, const struct fl_gpu_holder *holder)
{
    for (const struct fl_gpu *gpu = fl_first_gpu_on_host(gpus, holder->gpu->node); gpu;
         gpu = gpu->next_on_host)
        for (const struct fl_gpu_holder *other = gpu->holders; other; other = other->next)
            if (other != holder && other->process == holder->process && other->allocator &&
                holder->allocator)
                return true;
    return false;
}

/* A recording adds up a process's allocators, and gpufl's importer the job's GPUs. */
static bool adds_up_gpus(const struct fl_gpus *gpus)
{
    for (size_t i = 0; i < gpus->holder_count; i++)
        if (!gpus->holders[i].gpu->node->imported_from &&
            has_several_allocators(gpus, &gpus->holders[i]))
            return true;
    for (size_t i = 0; i < gpus->count; i++) {
        const struct fl_gpu *gpu = &gpus->items[i];
        const char *tool = gpu->node->imported_from;
        if (!tool || strcmp(tool, "gpufl") != 0 || gpu->use < FL_GPU_PERHAPS)
            continue;
        for (const struct fl_gpu *other = gpus->items; other < gpu; other++)
            if (other->node == gpu->node && other->use == gpu->use)
                return true;
    }
    return false;
}

static void write_errors(struct fl_buffer *out, const struct fl_groups *sites)
{
    size_t count = 0;
    for (size_t i = 0; i < sites->count; i++) {
        const struct fl_total *total = &sites->items[i].total;
        if (!total->error_kinds || count++ >= FEW_ROWS)
            continue;
        fl_buffer_printf(out, "%s  %9" PRId64 "  ", count == 1 ? "\nErrors in scopes\n" : "",
                         total->error_count);
        name_site(out, &total->scope);
        fl_buffer_puts(out, total->error_kinds > 1 ? ", last: " : ": ");
        fl_text_for_terminal(out, total->errors[total->latest_error].text, TEXT_COLUMNS);
        fl_buffer_byte(out, '\n');
    }
    fl_write_rest(out, count, FEW_ROWS);
}

static void write_value(struct fl_buffer *out, int64_t value)
{
    if (value == FL_UNKNOWN)
        fl_buffer_printf(out, " %16s", "nan");
    else
        fl_buffer_printf(out, " %16.10g", fl_number_to_real(value));
}

static void write_values(struct fl_buffer *out, const struct fl_counter_facts *counter)
{
    write_value(out, counter->last);
    write_value(out, counter->min);
    write_value(out, counter->max);
    fl_buffer_puts(out, "  ");
    fl_text_for_terminal(out, counter->name, NAME_COLUMNS);
    fl_buffer_byte(out, '\n');
}

/* One row for each name. Its last value is the least of any process: that of the one behind. */
static void write_counters_by_name(struct fl_buffer *out, const struct fl_scope_facts *scopes)
{
    struct fl_counter_facts rows[FEW_ROWS];
    size_t processes[FEW_ROWS] = { 0 }, count = 0, covered = 0;
    for (size_t i = 0; i < scopes->counter_count; i++) {
        const struct fl_counter_facts *counter = &scopes->counters[i];
        size_t at = 0;
        while (at < count && strcmp(rows[at].name, counter->name) != 0)
            at++;
        if (at == FEW_ROWS)
            continue;
        if (at == count)
            rows[count++] = *counter;
        rows[at].last = fl_least_known(rows[at].last, counter->last);
        rows[at].min = fl_least_known(rows[at].min, counter->min);
        rows[at].max = fl_max(rows[at].max, counter->max);
        processes[at]++;
        covered++;
    }
    fl_buffer_printf(out, "\nCounters\n  %7s %16s %16s %16s  %s\n", "pids", "lowest last", "min",
                     "max", "counter");
    for (size_t i = 0; i < count; i++) {
        fl_buffer_printf(out, "  %7zu", processes[i]);
        write_values(out, &rows[i]);
    }
    fl_write_rest(out, scopes->counter_count, covered);
}

static void write_counters(struct fl_buffer *out, const struct fl_scope_facts *scopes)
{
    if (scopes->counter_count && fl_is_crowded(scopes->facts)) {
        write_counters_by_name(out, scopes);
        return;
    }
    if (scopes->counter_count)
        fl_buffer_printf(out, "\nCounters\n  %7s %16s %16s %16s  %s\n", "pid", "last", "min", "max",
                         "counter");
    for (size_t i = 0; i < scopes->counter_count && i < MAX_ROWS; i++) {
        const struct fl_counter_facts *counter = &scopes->counters[i];
        fl_buffer_printf(out, "  %7s", fl_figure(counter->process->pid, "").text);
        write_values(out, counter);
    }
    fl_write_rest(out, scopes->counter_count, MAX_ROWS);
}

static void write_marks(struct fl_buffer *out, const struct fl_scope_facts *scopes)
{
    if (scopes->mark_count)
        fl_buffer_puts(out, "\nLast marks\n");
    size_t first = scopes->mark_count > FEW_ROWS ? scopes->mark_count - FEW_ROWS : 0;
    for (size_t i = first; i < scopes->mark_count; i++) {
        const struct fl_mark_facts *mark = &scopes->marks[i];
        fl_buffer_printf(out, "  %8s ", fl_duration(mark->time).text);
        fl_name_briefly(out, mark->process);
        fl_buffer_puts(out, " | ");
        fl_text_for_terminal(out, fl_buffer_text(&mark->text), TEXT_COLUMNS);
        fl_buffer_byte(out, '\n');
    }
}

void fl_scope_tables(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    const struct fl_scope_facts *scopes = &analysis->scopes;
    write_stages(out, scopes);
    write_sites(out, &scopes->sites);
    explain_memory(out, &scopes->sites, analysis->node && analysis->node->imported_from);
    if (has_gpu_memory(scopes->sites.items, scopes->sites.count) &&
        adds_up_gpus(&analysis->facts.gpus))
        fl_buffer_puts(out, "\n  GPU kept and GPU peak add up all of a process's GPUs.\n");
    write_errors(out, &scopes->sites);
    write_counters(out, scopes);
    write_marks(out, scopes);
}
