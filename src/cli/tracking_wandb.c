#include "cli/tracking_wandb.h"

#include <string.h>

#include "base/array.h"
#include "cli/sink_options.h"
#include "cli/wandb_options.h"

static void put_sink(struct fl_json *json, struct fl_sink_counters sink)
{
    fl_json_integer(json, "sink_rollover_count", sink.rollovers);
    fl_json_integer(json, "sink_pruned_segment_count", sink.pruned_segments);
    fl_json_integer(json, "sink_pruned_bytes", sink.pruned_bytes);
    fl_json_integer(json, "sink_retained_files", sink.retained_files);
    fl_json_integer(json, "sink_retained_bytes", sink.retained_bytes);
    fl_json_text(json, "session_status", sink.failed ? "incomplete" : "completed");
}

static void put_summary(struct fl_buffer *out, const struct fl_tracked_run *run)
{
    struct fl_json json = { .out = out, .compact = true };
    fl_json_open(&json, NULL, '{');
    fl_track_tally_summary(run->tally, &json);
    put_sink(&json, fl_sink_counters(run->sink));
    fl_json_text(&json, "session_id", run->origin->session);
    fl_json_text(&json, "job_id", run->origin->job);
    fl_json_integer(&json, "rank", run->origin->numbers.rank);
    fl_json_integer(&json, "local_rank", run->origin->numbers.local_rank);
    fl_json_integer(&json, "world_size", run->origin->numbers.world_size);
    fl_json_text(&json, "output_file", run->output ? basename(run->output) : NULL);
    fl_json_close(&json, '}');
}

/* The job, if its memory on the host was tracked; or the chosen GPU; or NULL. */
static const struct fl_track *subject_of(const struct fl_run_info *info,
                                         const struct fl_tracked_run *run)
{
    bool on_host = run->origin->numbers.device == FL_STORMLOG_CPU;
    for (size_t i = 0; i < info->track_count; i++) {
        const struct fl_track *track = info->tracks[i];
        if (on_host ? fl_track_is(track, "job")
                    : fl_track_is(track, "device") && run->device >= 0 &&
                          fl_attrs_number(track->attrs, "index") == run->device)
            return track;
    }
    return NULL;
}

bool fl_send_tracked_run(const struct fl_arguments *arguments, struct fl_reader *reader,
                         const struct fl_tracked_run *run)
{
    const char *paths[] = { run->output, run->dump,
                            fl_option_value(arguments, &fl_sink_options[0]).text };
    const char *outputs[FL_COUNT(paths) + 1] = { NULL };
    for (size_t i = 0, count = 0; i < FL_COUNT(paths); i++)
        if (paths[i])
            outputs[count++] = paths[i];
    struct fl_buffer summary = { 0 }, alerts = { 0 };
    put_summary(&summary, run);
    fl_track_tally_alerts(run->tally, &alerts);
    const struct fl_wandb_additions additions = {
        .summary = summary.failed ? NULL : summary.data,
        .alerts = alerts.failed ? NULL : alerts.data,
        .outputs = outputs,
        .subject = reader ? subject_of(fl_reader_info(reader), run) : NULL,
    };
    bool sent = fl_send_to_wandb(arguments, reader, &additions);
    fl_buffer_free(&summary);
    fl_buffer_free(&alerts);
    return sent;
}
