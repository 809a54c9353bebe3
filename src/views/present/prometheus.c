#include "views/present/prometheus.h"

#include <errno.h>

#include "views/present/gauges.h"
#include "views/verdict_forms.h"

#define NANO 1e-9
enum {
    MOST_SCOPES = 100,
    MOST_STAGES = 50,
};

static void expose_one(struct fl_exposition *exposition, struct fl_metric metric, double value)
{
    fl_expose(exposition, &metric, "", value);
    fl_end_metric(exposition, &metric);
}

static void gauge(struct fl_exposition *exposition, const char *name, const char *help,
                  double value)
{
    expose_one(exposition, (struct fl_metric){ name, "gauge", help, false }, value);
}

static void expose_job(struct fl_exposition *exposition, const struct fl_present *present,
                       const struct fl_analysis *analysis)
{
    const struct fl_run_info *run = present->facts.run;
    int64_t memory = FL_UNKNOWN;
    for (size_t i = 0; i < present->hosts.count; i++)
        if (present->hosts.items[i].current)
            memory = fl_known_sum(memory, present->hosts.items[i].memory.bytes);
    fl_label_text(exposition, "run", run->id);
    fl_label_text(exposition, "command", analysis->command);
    fl_label_text(exposition, "status", fl_status_names[analysis->status]);
    fl_label_text(exposition, "version", FLOODLINE_VERSION);
    gauge(exposition, "job_info", "The run, its command and its status.", 1);
    gauge(exposition, "job_running", "1 while the job is being recorded.", present->live);
    gauge(exposition, "job_start_time_seconds", "Unix time of the run's start.",
          fl_scaled(run->wall_origin, NANO));
    gauge(exposition, "job_duration_seconds", "Time from the run's start to its newest data.",
          fl_scaled(present->to, NANO));
    gauge(exposition, "job_exit_code", "The status with which the job exited.",
          fl_scaled(analysis->exit_code, 1));
    gauge(exposition, "job_signal", "The signal that ended the job.",
          fl_scaled(analysis->signal, 1));
    gauge(exposition, "job_memory_bytes", "The job's memory on all hosts.", fl_scaled(memory, 1));
    gauge(exposition, "job_memory_peak_bytes",
          "The most that the job has held on all hosts at once.",
          analysis->peak == FL_UNKNOWN ? NAN : (double)fl_max(analysis->peak, memory));
    gauge(exposition, "job_findings", "The number of findings; 0 for a healthy job.",
          (double)analysis->finding_count);
    expose_one(exposition,
               (struct fl_metric){ "lost_events_total", "counter",
                                   "Events that were dropped or cannot be read.", false },
               (double)run->lost_events);
}

static void expose_trouble(struct fl_exposition *exposition, const struct fl_present *present,
                           const struct fl_analysis *analysis)
{
    static const struct fl_metric findings = { "findings", "gauge",
                                               "Findings of the verdict so far.", true };
    static const struct fl_metric alerts = { "alerts_total", "counter",
                                             "Alerts that the recorder has raised.", false };
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        fl_label_text(exposition, "kind", finding->kind);
        fl_label_text(exposition, "confidence", fl_confidence_names[finding->confidence]);
        fl_label_text(exposition, "host", finding->node ? finding->node->name : NULL);
        fl_label_number(exposition, "rank", finding->process ? finding->process->rank : FL_UNKNOWN);
        fl_expose(exposition, &findings, "", 1);
    }
    fl_end_metric(exposition, &findings);
    for (size_t i = 0; i < FL_COUNT(present->alert_counts); i++) {
        fl_label_text(exposition, "kind", present->alert_counts[i].kind);
        fl_expose(exposition, &alerts, "", (double)present->alert_counts[i].count);
    }
    fl_end_metric(exposition, &alerts);
}

/* The longest come first. */
static void expose_groups(struct fl_exposition *exposition, const struct fl_groups *groups,
                          bool stages)
{
    static const struct fl_metric metrics[] = {
        { "scope_duration_seconds", "summary", "Finished passes through a scope, in all ranks.",
          false },
        { "stage_duration_seconds", "summary", "Finished passes through a stage, in all ranks.",
          false },
    };
    const struct fl_metric *metric = &metrics[stages];
    for (size_t i = 0; i < groups->count && i < (stages ? MOST_STAGES : MOST_SCOPES); i++) {
        const struct fl_total *total = &groups->items[i].total;
        const struct {
            const char *suffix, *quantile;
            double value;
        } parts[] = {
            { "", "0.5", fl_scaled(fl_total_quantile(total, 0.5), NANO) },
            { "", "0.99", fl_scaled(fl_total_quantile(total, 0.99), NANO) },
            { "_sum", NULL, fl_scaled(total->total, NANO) },
            { "_count", NULL, fl_scaled(total->count, 1) },
        };
        for (size_t part = 0; part < FL_COUNT(parts); part++) {
            fl_label_text(exposition, stages ? "stage" : "scope",
                          stages ? total->scope.stage : total->scope.name);
            fl_label_text(exposition, "quantile", parts[part].quantile);
            fl_expose(exposition, metric, parts[part].suffix, parts[part].value);
        }
    }
    fl_end_metric(exposition, metric);
}

int fl_prometheus_text(struct fl_buffer *out, struct fl_reader *reader,
                       const struct fl_analysis *analysis)
{
    struct fl_present present;
    struct fl_exposition exposition = { .out = out };
    int result = fl_present_read(&present, reader);
    if (!result) {
        expose_job(&exposition, &present, analysis);
        fl_expose_present(&exposition, &present);
        expose_trouble(&exposition, &present, analysis);
        expose_groups(&exposition, &analysis->scopes.stages, true);
        expose_groups(&exposition, &analysis->scopes.names, false);
        gauge(&exposition, "omitted_series", "Series left out because a metric had too many.",
              (double)exposition.dropped);
    }
    fl_exposition_free(&exposition);
    fl_present_free(&present);
    return !result && out->failed ? -ENOMEM : result;
}
