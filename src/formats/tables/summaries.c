/* The tables of the run itself, its findings, its processes and its tracks. */
#include <errno.h>

#include "formats/tables/filling.h"
#include "views/verdict_forms.h"

static const struct fl_table_column run_columns[] = {
    { "id", FL_CELL_TEXT },
    { "unix_ns", FL_CELL_INTEGER },
    { "host", FL_CELL_LABEL },
    { "command", FL_CELL_TEXT },
    { "status", FL_CELL_LABEL },
    { "exit_code", FL_CELL_INTEGER },
    { "signal", FL_CELL_INTEGER },
    { "duration_ns", FL_CELL_INTEGER },
    { "peak_bytes", FL_CELL_INTEGER },
    { "limit_bytes", FL_CELL_INTEGER },
    { "suggested_request_bytes", FL_CELL_INTEGER },
    { "lost_events", FL_CELL_INTEGER },
};

static int fill_runs(struct fl_filling *filling)
{
    const struct fl_run_info *run = filling->facts->run;
    const struct fl_analysis *analysis = fl_filling_analysis(filling);
    if (!analysis)
        return -ENOMEM;
    FL_GIVE_ROW(
        filling, run_columns, FL_TEXT_CELL(run->id), FL_INTEGER_CELL(run->wall_origin),
        FL_TEXT_CELL(analysis->node ? fl_text_or_null(analysis->node->name) : NULL),
        FL_TEXT_CELL(analysis->command), FL_TEXT_CELL(fl_status_names[analysis->status]),
        FL_INTEGER_CELL(analysis->exit_code), FL_INTEGER_CELL(analysis->signal),
        FL_INTEGER_CELL(analysis->duration), FL_INTEGER_CELL(analysis->peak),
        FL_INTEGER_CELL(analysis->limit), FL_INTEGER_CELL(analysis->request),
        FL_INTEGER_CELL(run->lost_events < INT64_MAX ? (int64_t)run->lost_events : INT64_MAX));
    return 0;
}

FL_DEFINE_TABLE(runs, run_columns, .fill = fill_runs);

static const struct fl_table_column finding_columns[] = {
    { "kind", FL_CELL_LABEL },
    { "confidence", FL_CELL_LABEL },
    { "summary", FL_CELL_TEXT },
    { "advice", FL_CELL_TEXT },
    FL_OWNER_COLUMNS,
    { "scope", FL_CELL_LABEL },
    FL_PLACE_COLUMNS,
    { "bytes", FL_CELL_INTEGER },
    { "bytes_per_s", FL_CELL_INTEGER },
    { "evidence", FL_CELL_JSON },
};

static int fill_findings(struct fl_filling *filling)
{
    const struct fl_analysis *analysis = fl_filling_analysis(filling);
    for (size_t i = 0; analysis && i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        struct fl_attrs evidence = { finding->evidence, finding->evidence_count };
        FL_GIVE_ROW(filling, finding_columns, FL_TEXT_CELL(finding->kind),
                    FL_TEXT_CELL(fl_confidence_names[finding->confidence]),
                    FL_TEXT_CELL(fl_buffer_text(&finding->summary)),
                    FL_TEXT_CELL(fl_buffer_text(&finding->advice)),
                    FL_TEXT_CELL(finding->node ? fl_text_or_null(finding->node->name) : NULL),
                    FL_INTEGER_CELL(finding->process ? finding->process->rank : FL_UNKNOWN),
                    FL_INTEGER_CELL(finding->process ? finding->process->pid : FL_UNKNOWN),
                    FL_TEXT_CELL(finding->scope), FL_PLACE_CELLS(&finding->place.location),
                    FL_INTEGER_CELL(finding->bytes), FL_INTEGER_CELL(finding->bytes_per_s),
                    FL_TEXT_CELL(fl_attributes_text(filling, evidence, NULL)));
    }
    return analysis ? 0 : -ENOMEM;
}

FL_DEFINE_TABLE(findings, finding_columns, .fill = fill_findings);

static const struct fl_table_column process_columns[] = {
    FL_OWNER_COLUMNS,
    { "ppid", FL_CELL_INTEGER },
    { "command", FL_CELL_TEXT },
    { "start_ns", FL_CELL_INTEGER },
    { "end_ns", FL_CELL_INTEGER },
    { "exit_code", FL_CELL_INTEGER },
    { "signal", FL_CELL_INTEGER },
    { "cpu_ns", FL_CELL_INTEGER },
    { "peak_rss_bytes", FL_CELL_INTEGER },
    { "peak_own_bytes", FL_CELL_INTEGER },
    { "attributes", FL_CELL_JSON },
};

static int fill_processes(struct fl_filling *filling)
{
    static const char *const shown[] = { "rank",      "pid",    "ppid", "command",  "start", "end",
                                         "exit_code", "signal", "cpu",  "peak_rss", NULL };
    for (size_t i = 0; i < filling->facts->process_count; i++) {
        const struct fl_process_facts *process = &filling->facts->processes[i];
        if (process->continued)
            continue;
        FL_GIVE_ROW(filling, process_columns, FL_OWNER_CELLS(fl_where(filling, process->track)),
                    FL_INTEGER_CELL(process->ppid), FL_TEXT_CELL(fl_text_or_null(process->command)),
                    FL_INTEGER_CELL(process->start), FL_INTEGER_CELL(process->end),
                    FL_INTEGER_CELL(process->exit_code), FL_INTEGER_CELL(process->signal),
                    FL_INTEGER_CELL(process->cpu), FL_INTEGER_CELL(process->peak_rss),
                    FL_INTEGER_CELL(process->peak_own),
                    FL_TEXT_CELL(fl_attributes_text(filling, process->track->attrs, shown)));
    }
    return 0;
}

FL_DEFINE_TABLE(processes, process_columns, .fill = fill_processes);

static const struct fl_table_column track_columns[] = {
    FL_OWNER_COLUMNS,          { "gpu", FL_CELL_INTEGER },     { "track", FL_CELL_LABEL },
    { "kind", FL_CELL_LABEL }, { "attributes", FL_CELL_JSON },
};

static int fill_tracks(struct fl_filling *filling)
{
    for (size_t i = 0; i < filling->facts->run->track_count; i++) {
        const struct fl_track *track = filling->facts->run->tracks[i];
        const struct fl_whereabouts *where = fl_where(filling, track);
        FL_GIVE_ROW(filling, track_columns, FL_OWNER_CELLS(where), FL_INTEGER_CELL(where->gpu),
                    FL_TEXT_CELL(where->name.data), FL_TEXT_CELL(track->kind),
                    FL_TEXT_CELL(fl_attributes_text(filling, track->attrs, NULL)));
    }
    return 0;
}

FL_DEFINE_TABLE(tracks, track_columns, .fill = fill_tracks);
