#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "views/verdict_forms.h"

enum {
    MAX_ROWS = 20,
    CROWDED_ROWS = 8,
    FEW_ROWS = 6, /* so many are all listed, however slight */
    COMMAND_COLUMNS = 48
};

#define SLIGHT_BYTES (8 * FL_MIB)
#define SLIGHT_TIME (FL_SECOND / 5)

struct row {
    const struct fl_process_facts *process;
    int prominence;
};

static int most_telling_first(const void *a, const void *b)
{
    const struct row *first = a, *second = b;
    if (first->prominence != second->prominence)
        return second->prominence - first->prominence;
    return (first->process->peak_rss < second->process->peak_rss) -
           (first->process->peak_rss > second->process->peak_rss);
}

static int in_order_seen(const void *a, const void *b)
{
    const struct row *first = a, *second = b;
    return (first->process > second->process) - (first->process < second->process);
}

/* Such as the helpers of a shell script: small, idle, soon gone, and not killed. */
static bool is_slight(const struct fl_analysis *analysis, const struct fl_process_facts *process)
{
    return process->peak_rss < SLIGHT_BYTES && process->cpu < SLIGHT_TIME &&
           process->signal == FL_UNKNOWN && process->end != FL_UNKNOWN &&
           process->end - process->start < fl_max(SLIGHT_TIME, analysis->duration / 10);
}

static int prominence(const struct fl_analysis *analysis, const struct fl_process_facts *process)
{
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (analysis->findings[i].process == process)
            return 2;
    bool is_root = process == process->node->root &&
                   (process->node == analysis->node || !fl_is_crowded(&analysis->facts));
    return is_root ? 1 : is_slight(analysis, process) ? -1 : 0;
}

struct fl_label fl_process_ending(const struct fl_analysis *analysis,
                                  const struct fl_process_facts *process)
{
    struct fl_label label = { "?" };
    if (process->signal != FL_UNKNOWN)
        label = fl_signal_name((int)process->signal);
    else if (process->exit_code != FL_UNKNOWN)
        snprintf(label.text, sizeof label.text, "exit %" PRId64, process->exit_code);
    else if (process->end == FL_UNKNOWN && analysis->status != FL_INCOMPLETE &&
             !process->node->imported_from && !fl_breaks_off(process->node))
        label = (struct fl_label){ "running" };
    return label;
}

static void write_row(const struct fl_analysis *analysis, const struct fl_process_facts *process,
                      struct fl_buffer *out)
{
    char rank[24] = "-";
    if (process->rank != FL_UNKNOWN)
        snprintf(rank, sizeof rank, "%" PRId64, process->rank);
    fl_buffer_printf(out, "  %7s %5s %10s %10s %8s  %-8s  ", fl_figure(process->pid, "").text, rank,
                     fl_size(process->peak_rss).text, fl_size(process->peak_own).text,
                     fl_duration(process->cpu).text, fl_process_ending(analysis, process).text);
    if (process->forked)
        fl_buffer_puts(out, "(fork) ");
    fl_short_command(out, *process->command ? process->command : "?", COMMAND_COLUMNS);
    if (process->node->name && analysis->facts.hosts.count > 1) {
        fl_buffer_puts(out, " on ");
        fl_text_for_terminal(out, process->node->name, COMMAND_COLUMNS);
    }
    fl_buffer_byte(out, '\n');
}

/* Another tool may have seen nothing of a process but its GPUs, or nothing but the job's peak. */
bool fl_processes_say_anything(const struct fl_facts *facts)
{
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        if (process->node->imported_from
                ? process->peak_rss != FL_UNKNOWN &&
                      (process->pid != FL_UNKNOWN || facts->process_count > 1)
                : process->peak_rss != FL_UNKNOWN || *process->command)
            return true;
    }
    return false;
}

void fl_process_table(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    if (!fl_processes_say_anything(&analysis->facts))
        return;
    size_t count = analysis->facts.process_count;
    struct row *rows = count ? calloc(count, sizeof *rows) : NULL;
    out->failed |= count && !rows;
    if (!rows)
        return;
    count = 0;
    for (size_t i = 0; i < analysis->facts.process_count; i++) {
        const struct fl_process_facts *process = &analysis->facts.processes[i];
        if (!process->continued)
            rows[count++] = (struct row){ process, prominence(analysis, process) };
    }
    size_t most = fl_is_crowded(&analysis->facts) ? CROWDED_ROWS : MAX_ROWS;
    size_t shown = count < most ? count : most;
    qsort(rows, count, sizeof *rows, most_telling_first);
    while (count > FEW_ROWS && shown > 1 && rows[shown - 1].prominence < 0)
        shown--;
    qsort(rows, shown, sizeof *rows, in_order_seen);
    fl_buffer_printf(out,
                     "\nProcesses (own: without files, and without pages charged to another)\n"
                     "  %7s %5s %10s %10s %8s  %-8s  %s\n",
                     "pid", "rank", "peak RSS", "peak own", "CPU", "end", "command");
    for (size_t i = 0; i < shown; i++)
        write_row(analysis, rows[i].process, out);
    if (shown < count)
        fl_buffer_printf(out, "  and %zu smaller ones; --json lists them all\n", count - shown);
    free(rows);
}
