/* The job's peak, what to request, and each host's part. */
#include <stdlib.h>
#include <string.h>

#include "analysis/rank_ranges.h"
#include "base/text.h"
#include "views/verdict_forms.h"

enum {
    MAX_ROWS = 6,
    NAME_COLUMNS = 64,
};

static void describe_limit(struct fl_buffer *text, const struct fl_host_facts *host)
{
    if (host->limit_source) {
        fl_buffer_printf(text, ", %.0f%% of the %s ", fl_percent(host->peak, host->limit),
                         fl_size(host->limit).text);
        if (strcmp(host->limit_source, "cgroup") == 0)
            fl_buffer_puts(text, "cgroup limit");
        else
            fl_buffer_printf(text, "that %s grants (no cgroup limit is visible)",
                             host->limit_source);
    } else if (host->fullest->host_total != FL_UNKNOWN) {
        fl_buffer_printf(text, " of the host's %s (no limit is visible)",
                         fl_size(host->fullest->host_total).text);
    }
}

static void describe_peak(struct fl_buffer *text, int64_t peak, int64_t time, bool brief)
{
    fl_buffer_puts(text, fl_size(peak).text);
    if (time != FL_UNKNOWN && !brief)
        fl_buffer_printf(text, " at %s", fl_duration(time).text);
}

void fl_peak_lines(const struct fl_analysis *analysis, bool brief, struct fl_buffer *out)
{
    const struct fl_hosts *hosts = &analysis->facts.hosts;
    const struct fl_host_facts *host = analysis->fullest_host;
    const struct fl_node *node = host->fullest;
    if (analysis->peak == FL_UNKNOWN && node->jobless)
        return;
    if (analysis->peak == FL_UNKNOWN) {
        fl_verdict_line(out, "peak", "unknown%s",
                        node->imported_from ? ": the input has no reading of host memory" : "");
        return;
    }
    struct fl_buffer text = { 0 };
    bool several = hosts->measured > 1;
    if (several) {
        describe_peak(&text, hosts->peak, hosts->peak_time, brief);
        fl_verdict_line(out, "peak", "%s%s on %zu hosts together", hosts->rough ? "about " : "",
                        fl_buffer_text(&text), hosts->measured);
        fl_buffer_clear(&text);
        fl_buffer_puts(&text, "the most on one was ");
    }
    describe_peak(&text, host->peak, host->peak_time, brief);
    if (hosts->count > 1 && node->name)
        fl_buffer_printf(&text, " on %s", node->name);
    describe_limit(&text, host);
    fl_verdict_line(out, several ? "" : "peak", "%s", fl_buffer_text(&text));
    if (analysis->facts.run->selected.some_processes)
        fl_verdict_line(out, "", "only the selected processes, added up");
    else if (node->imported_from)
        fl_verdict_line(out, "", "only the processes that %s watched, added up as it measured them",
                        node->imported_from);
    else if (node->jobless)
        fl_verdict_line(out, "", "all of the host's memory that was not available");
    else if (!brief)
        fl_verdict_line(out, "", "all processes, shared pages once (by PSS), page cache left out");
    fl_buffer_free(&text);
}

static int fullest_first(const void *left, const void *right)
{
    const struct fl_host_facts *a = left, *b = right;
    if (a->peak != b->peak)
        return a->peak < b->peak ? 1 : -1;
    return (a->fullest > b->fullest) - (a->fullest < b->fullest);
}

/* Of the latest attempt that had any there. */
static struct fl_rank_ranges *ranks_by_host(const struct fl_facts *facts)
{
    struct fl_rank_ranges *ranges = calloc(facts->hosts.count + 1, sizeof *ranges);
    int64_t *restarts = calloc(facts->hosts.count + 1, sizeof *restarts);
    for (size_t i = 0; ranges && restarts && i < facts->ranks.count; i++) {
        const struct fl_rank_facts *rank = &facts->ranks.items[i];
        size_t host = rank->main->node->stream->host;
        if (rank->restart != restarts[host]) {
            fl_ranges_free(&ranges[host]);
            ranges[host] = (struct fl_rank_ranges){ 0 };
        }
        restarts[host] = rank->restart;
        fl_ranges_add(&ranges[host], rank->rank, rank->rank);
    }
    free(restarts);
    return ranges;
}

static void free_ranks(struct fl_rank_ranges *ranges, const struct fl_facts *facts)
{
    for (size_t i = 0; ranges && i < facts->hosts.count; i++)
        fl_ranges_free(&ranges[i]);
    free(ranges);
}

static void write_row(struct fl_buffer *out, const struct fl_host_facts *host,
                      const struct fl_rank_ranges *ranks)
{
    fl_buffer_printf(out, "  %10s %8s %10s  ", fl_size(host->peak).text,
                     fl_duration(host->peak_time).text, fl_size(host->limit).text);
    fl_text_for_terminal(out, host->fullest->name ? host->fullest->name : "?", NAME_COLUMNS);
    if (ranks->count) {
        fl_buffer_puts(out, ", ");
        fl_name_ranks(out, ranks);
    }
    fl_buffer_byte(out, '\n');
}

void fl_host_table(const struct fl_facts *facts, struct fl_buffer *out)
{
    size_t count = facts->hosts.measured;
    if (count < 2)
        return;
    struct fl_host_facts *rows = calloc(facts->hosts.count, sizeof *rows);
    struct fl_rank_ranges *ranks = ranks_by_host(facts);
    out->failed |= !rows || !ranks;
    if (rows && ranks) {
        memcpy(rows, facts->hosts.items, facts->hosts.count * sizeof *rows);
        qsort(rows, facts->hosts.count, sizeof *rows, fullest_first);
        fl_buffer_printf(out, "\nHosts (the fullest first)\n  %10s %8s %10s  host\n", "peak", "at",
                         "limit");
        size_t shown = count > MAX_ROWS ? MAX_ROWS - 1 : count;
        for (size_t i = 0; i < shown; i++)
            write_row(out, &rows[i], &ranks[rows[i].fullest->stream->host]);
        if (shown < count)
            fl_buffer_printf(out, "  and %zu more, down to %s; --json lists them all\n",
                             count - shown, fl_size(rows[count - 1].peak).text);
    }
    free_ranks(ranks, facts);
    free(rows);
}

static void write_hosts(struct fl_json *json, const struct fl_facts *facts)
{
    struct fl_rank_ranges *ranks = ranks_by_host(facts);
    json->out->failed |= !ranks;
    fl_json_open(json, "hosts", '[');
    for (size_t i = 0; ranks && i < facts->hosts.count; i++) {
        const struct fl_host_facts *host = &facts->hosts.items[i];
        if (!host->fullest)
            continue;
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "host", host->fullest->name);
        fl_json_ranks(json, "ranks", &ranks[i]);
        fl_json_integer(json, "peak_bytes", host->peak);
        fl_json_seconds(json, "peak_time_s", host->peak_time);
        fl_json_integer(json, "limit_bytes", host->limit);
        fl_json_integer(json, "host_total_bytes", host->fullest->host_total);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    free_ranks(ranks, facts);
}

void fl_memory_json(struct fl_json *json, const struct fl_analysis *analysis)
{
    const struct fl_node *node = analysis->fullest;
    fl_json_open(json, "memory", '{');
    fl_json_integer(json, "peak_bytes", analysis->peak);
    fl_json_seconds(json, "peak_time_s", analysis->facts.hosts.peak_time);
    fl_json_text(json, "fullest_host", node ? node->name : NULL);
    fl_json_integer(json, "fullest_host_peak_bytes", analysis->host_peak);
    fl_json_integer(json, "limit_bytes", analysis->limit);
    fl_json_text(json, "limit_source", analysis->limit_source);
    fl_json_integer(json, "host_total_bytes", node ? node->host_total : FL_UNKNOWN);
    fl_json_integer(json, "suggested_request_bytes", analysis->request);
    bool known = analysis->request != FL_UNKNOWN;
    struct fl_request_lines lines = fl_request_lines(known ? analysis->request : 0);
    fl_json_open(json, "suggested_request", '{');
    fl_json_text(json, "slurm", known ? lines.slurm : NULL);
    fl_json_text(json, "pbs", known ? lines.pbs : NULL);
    fl_json_text(json, "kubernetes", known ? lines.kubernetes : NULL);
    fl_json_close(json, '}');
    write_hosts(json, &analysis->facts);
    fl_json_close(json, '}');
}
