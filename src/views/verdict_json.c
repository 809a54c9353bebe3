/* `analyze --json`. Its keys are a promise: add to them, never rename. */
#include "analysis/gaps.h"
#include "views/cross_rank_forms.h"
#include "views/input_forms.h"
#include "views/kernel_forms.h"
#include "views/node_forms.h"
#include "views/selection_forms.h"
#include "views/stack_forms.h"
#include "views/time_forms.h"
#include "views/verdict_forms.h"

const char *const fl_status_names[] = {
    [FL_EXITED] = "exited",   [FL_SIGNALED] = "signaled",     [FL_OOM_KILLED] = "oom_killed",
    [FL_RUNNING] = "running", [FL_INCOMPLETE] = "incomplete",
};
const char *const fl_confidence_names[] = {
    [FL_LOW] = "low", [FL_MEDIUM] = "medium", [FL_HIGH] = "high"
};

void fl_json_attrs(struct fl_json *json, const char *key, struct fl_attrs attrs)
{
    fl_json_open(json, key, '{');
    for (size_t i = 0; i < attrs.count; i++) {
        const struct fl_attr *attr = &attrs.items[i];
        if (attr->type == FL_ATTR_TEXT)
            fl_json_text(json, attr->key, attr->text);
        else if (attr->type == FL_ATTR_TIME)
            fl_json_seconds(json, attr->key, attr->number);
        else if (attr->type == FL_ATTR_REAL)
            fl_json_real(json, attr->key, fl_number_to_real(attr->number));
        else if (attr->type == FL_ATTR_FLAG)
            fl_json_flag(json, attr->key, attr->number);
        else
            fl_json_integer(json, attr->key, attr->number);
    }
    fl_json_close(json, '}');
}

void fl_json_place(struct fl_json *json, const struct fl_place *place)
{
    const struct fl_location *at = &place->location;
    fl_json_text(json, "file", at->file && *at->file ? at->file : NULL);
    fl_json_integer(json, "line", at->line ? (int64_t)at->line : FL_UNKNOWN);
    fl_json_text(json, "function", at->function && *at->function ? at->function : NULL);
}

static void write_job(struct fl_json *json, const struct fl_analysis *analysis)
{
    fl_json_open(json, "job", '{');
    fl_json_text(json, "command", analysis->command);
    fl_json_text(json, "status", fl_status_names[analysis->status]);
    fl_json_integer(json, "exit_code", analysis->exit_code);
    fl_json_integer(json, "signal", analysis->signal);
    fl_json_seconds(json, "duration_s", analysis->duration);
    fl_json_seconds(json, "cpu_s", analysis->facts.hosts.cpu);
    fl_json_seconds(json, "start_unix_s", analysis->facts.run->wall_origin);
    fl_json_text(json, "run", *analysis->facts.run->id ? analysis->facts.run->id : NULL);
    struct fl_attrs job = analysis->node ? analysis->node->job->attrs : (struct fl_attrs){ 0 };
    fl_json_text(json, "job_id", fl_attrs_text(job, "job_id", NULL));
    fl_json_text(json, "launcher", fl_attrs_text(job, "launcher", NULL));
    fl_json_text(json, "unrecorded_ranks", analysis->unseen.summary);
    fl_json_text(json, "working_command", analysis->unseen.command);
    fl_json_close(json, '}');
}

static void write_hosts(struct fl_json *json, const struct fl_facts *facts)
{
    fl_json_open(json, "hosts", '[');
    for (const struct fl_node *node = facts->nodes; node < facts->nodes + facts->node_count; node++)
        if (fl_is_first_on_host(facts, node))
            fl_json_text(json, NULL, node->name);
    fl_json_close(json, ']');
}

static void write_clocks(struct fl_json *json, const struct fl_facts *facts)
{
    fl_json_open(json, "clocks", '[');
    for (const struct fl_node *node = facts->nodes; node < facts->nodes + facts->node_count;
         node++) {
        if (!fl_is_first_on_host(facts, node))
            continue;
        const struct fl_clock_offset *clock = &node->stream->clock;
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "host", node->name);
        fl_json_seconds(json, "offset_s", clock->offset);
        fl_json_seconds(json, "uncertainty_s", clock->uncertainty);
        fl_json_seconds(json, "drift_s", clock->drift);
        fl_json_text(json, "source", clock->source);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_process(struct fl_json *json, const struct fl_process_facts *process)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "host", process->node->name);
    fl_json_integer(json, "pid", process->pid);
    fl_json_integer(json, "ppid", process->ppid);
    fl_json_integer(json, "rank", process->rank);
    fl_json_integer(json, "local_rank", fl_attrs_number(process->track->attrs, "local_rank"));
    fl_json_integer(json, "world_size", fl_attrs_number(process->track->attrs, "world_size"));
    fl_json_integer(json, "restart", process->rank == FL_UNKNOWN ? FL_UNKNOWN : process->restart);
    fl_json_text(json, "command",
                 *process->command || !process->node->imported_from ? process->command : NULL);
    fl_json_integer(json, "peak_rss_bytes", process->peak_rss);
    fl_json_integer(json, "peak_own_bytes", process->peak_own);
    fl_json_integer(json, "pss_bytes", process->pss);
    fl_json_seconds(json, "pss_time_s", process->pss_time);
    fl_json_seconds(json, "cpu_s", process->cpu);
    fl_json_seconds(json, "start_s", process->start);
    fl_json_seconds(json, "end_s", process->end);
    fl_json_integer(json, "exit_code", process->exit_code);
    fl_json_integer(json, "signal", process->signal);
    fl_json_flag(json, "probed", process->probed);
    fl_json_close(json, '}');
}

void fl_finding_keys(struct fl_json *json, const struct fl_finding *finding)
{
    fl_json_text(json, "kind", finding->kind);
    fl_json_text(json, "confidence", fl_confidence_names[finding->confidence]);
    fl_json_text(json, "summary", fl_buffer_text(&finding->summary));
    fl_json_text(json, "advice", fl_buffer_text(&finding->advice));
    fl_json_text(json, "host", finding->node ? finding->node->name : NULL);
    fl_json_integer(json, "rank", finding->process ? finding->process->rank : FL_UNKNOWN);
    fl_json_integer(json, "pid", finding->process ? finding->process->pid : FL_UNKNOWN);
    fl_json_text(json, "scope", finding->scope);
    fl_json_place(json, &finding->place);
    fl_json_integer(json, "bytes", finding->bytes);
    fl_json_integer(json, "bytes_per_s", finding->bytes_per_s);
    fl_json_attrs(json, "evidence",
                  (struct fl_attrs){ finding->evidence, finding->evidence_count });
    fl_stack_json(json, "stack", finding->stack);
}

void fl_finding_list(struct fl_json *json, const struct fl_analysis *analysis)
{
    fl_json_open(json, "findings", '[');
    for (size_t i = 0; i < analysis->finding_count; i++) {
        fl_json_open(json, NULL, '{');
        fl_finding_keys(json, &analysis->findings[i]);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_sources(struct fl_json *json, const struct fl_source_log *log)
{
    fl_json_open(json, "sources", '[');
    for (size_t i = 0; i < log->count; i++) {
        const struct fl_source_facts *source = &log->items[i];
        bool troubled = source->first_trouble != FL_UNKNOWN;
        struct fl_attrs owner = troubled ? source->track->attrs : (struct fl_attrs){ 0 };
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "source", source->name);
        fl_json_text(json, "host", source->host);
        fl_json_text(json, "uuid", fl_attrs_text(owner, "uuid", NULL));
        fl_json_integer(json, "pid", fl_attrs_number(owner, "pid"));
        fl_json_text(json, "state", source->state);
        fl_json_text(json, "reason", *source->reason ? source->reason : NULL);
        fl_json_seconds(json, "first_trouble_s", source->first_trouble);
        fl_json_seconds(json, "degraded_s", source->time_degraded);
        fl_json_seconds(json, "unhealthy_s", source->time_unhealthy);
        fl_json_integer(json, "recoveries", source->recoveries);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_output(struct fl_json *json, const struct fl_facts *facts)
{
    fl_json_open(json, "last_output", '[');
    for (size_t i = 0; i < facts->line_count; i++) {
        fl_json_open(json, NULL, '{');
        fl_json_seconds(json, "time_s", facts->lines[i].time);
        fl_json_text(json, "stream", facts->lines[i].stream);
        fl_json_text(json, "text", fl_buffer_text(&facts->lines[i].text));
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

void fl_notes_json(struct fl_json *json, const struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    if (analysis->unseen.note)
        fl_json_text(json, NULL, analysis->unseen.note);
    for (size_t i = 0; i < facts->run->provenance.note_count; i++)
        fl_json_text(json, NULL, facts->run->provenance.notes[i]);
    for (size_t i = 0; i < analysis->note_count; i++)
        fl_json_text(json, NULL, fl_buffer_text(&analysis->notes[i]));
}

void fl_verdict_keys(struct fl_json *json, const struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    write_job(json, analysis);
    write_hosts(json, facts);
    fl_remote_nodes_json(json, facts->run);
    write_clocks(json, facts);
    fl_memory_json(json, analysis);
    fl_finding_list(json, analysis);
    fl_attempts_json(json, analysis);
    fl_json_open(json, "processes", '[');
    for (size_t i = 0; i < facts->process_count; i++)
        if (!facts->processes[i].continued)
            write_process(json, &facts->processes[i]);
    fl_json_close(json, ']');
    fl_gpus_json(json, &facts->gpus);
    struct fl_kernel_facts kernels;
    json->out->failed |= fl_kernels_gather(&kernels, facts) != 0;
    fl_kernels_json(json, &kernels, facts);
    fl_gpu_ooms_json(json, analysis);
    fl_gaps_json(json, analysis);
    fl_scopes_json(json, &analysis->scopes, &kernels);
    fl_kernels_free(&kernels);
    fl_time_json(json, analysis);
    fl_cross_rank_json(json, analysis);
    fl_last_stacks_json(json, analysis);
    fl_heap_json(json, facts);
    fl_alerts_json(json, facts);
    write_sources(json, &facts->sources);
    write_output(json, facts);
    fl_inputs_json(json, facts->run);
    fl_selection_json(json, facts->run);
    fl_json_open(json, "notes", '[');
    fl_notes_json(json, analysis);
    fl_json_close(json, ']');
    fl_json_integer(json, "lost_events", (int64_t)facts->run->lost_events);
}

void fl_verdict_json(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    struct fl_json json = { .out = out };
    fl_json_open(&json, NULL, '{');
    fl_verdict_keys(&json, analysis);
    fl_json_close(&json, '}');
    fl_buffer_byte(out, '\n');
}
