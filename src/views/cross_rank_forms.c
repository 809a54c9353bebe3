#include "views/cross_rank_forms.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analysis/cross_rank.h"
#include "base/clock.h"
#include "views/verdict_forms.h"

enum {
    MOST_MISSING = 1 << 17 /* a file may declare any world size */
};

static int64_t offset_of(const struct fl_rank_facts *rank)
{
    return rank->main->node->stream->clock.offset;
}

/* On the clock of a rank's host. */
static int64_t unix_time(const struct fl_analysis *analysis, const struct fl_rank_facts *rank,
                         int64_t time)
{
    int64_t origin = analysis->facts.run->wall_origin;
    if (origin == FL_UNKNOWN || time == FL_UNKNOWN)
        return FL_UNKNOWN;
    return fl_saturated_sum(fl_saturated_sum(origin, time), offset_of(rank));
}

static const char *job_id_of(const struct fl_process_facts *process)
{
    const struct fl_track *job = process->node->job;
    return fl_attrs_text(process->track->attrs, "job_id",
                         job ? fl_attrs_text(job->attrs, "job_id", NULL) : NULL);
}

static void write_ranks(struct fl_json *json, const struct fl_attempt *attempt)
{
    fl_json_open(json, "participating_ranks", '[');
    for (size_t i = 0; i < attempt->count; i++)
        fl_json_integer(json, NULL, attempt->ranks[i].rank);
    fl_json_close(json, ']');
    fl_json_open(json, "missing_ranks", '[');
    size_t seen = 0;
    for (int64_t rank = 0; rank < attempt->world_size && rank - (int64_t)seen < MOST_MISSING;
         rank++)
        if (seen < attempt->count && attempt->ranks[seen].rank == rank)
            seen++;
        else
            fl_json_integer(json, NULL, rank);
    fl_json_close(json, ']');
}

static void write_by_rank(struct fl_json *json, const struct fl_rank_facts *rank, int64_t value)
{
    char key[24];
    snprintf(key, sizeof key, "%" PRId64, rank->rank);
    fl_json_integer(json, key, value);
}

static void write_suspect(struct fl_json *json, const struct fl_analysis *analysis,
                          const struct fl_suspect *suspect)
{
    const struct fl_cross_rank *cross = analysis->cross_rank;
    fl_json_open(json, NULL, '{');
    fl_json_integer(json, "rank", suspect->rank->rank);
    fl_json_integer(json, "first_spike_timestamp_ns",
                    unix_time(analysis, suspect->rank, suspect->time));
    fl_json_integer(json, "aligned_first_spike_timestamp_ns",
                    unix_time(analysis, cross->attempt->ranks, suspect->time));
    fl_json_integer(json, "peak_delta_bytes", suspect->bytes);
    fl_json_integer(json, "spike_window_samples", suspect->samples);
    fl_json_integer(json, "lead_over_cluster_onset_ns", suspect->lead);
    fl_json_text(json, "confidence", fl_confidence_names[suspect->confidence]);
    fl_json_open(json, "evidence", '{');
    fl_json_integer(json, "device_used_delta_bytes", suspect->bytes);
    fl_json_integer(json, "supporting_ranks_at_or_before_onset", (int64_t)cross->suspect_count);
    fl_json_close(json, '}');
    fl_phase_json(json, &suspect->phase);
    fl_json_close(json, '}');
}

static const char *remark_of(const struct fl_cross_rank *cross)
{
    return cross->suspect_count ? cross->remark : "no rank's total grew much after its warm-up";
}

static void write_notes(struct fl_json *json, const struct fl_analysis *analysis)
{
    const struct fl_cross_rank *cross = analysis->cross_rank;
    int64_t missing = cross->attempt->world_size - (int64_t)cross->attempt->count;
    char text[160];
    fl_json_open(json, "notes", '[');
    if (remark_of(cross)) {
        snprintf(text, sizeof text, "No first cause: %s.", remark_of(cross));
        fl_json_text(json, NULL, text);
    }
    if (cross->suspect_count && cross->memory == FL_HOST_MEMORY)
        fl_json_text(json, NULL, "The suspects' bytes are of host memory.");
    if (missing) {
        snprintf(text, sizeof text, "Nothing is known of %" PRId64 " of the %" PRId64 " ranks.",
                 missing, cross->attempt->world_size);
        fl_json_text(json, NULL, text);
    }
    if (analysis->facts.ranks.attempt_count > 1) {
        snprintf(text, sizeof text, "These are the ranks of restart %" PRId64 ".",
                 cross->attempt->restart);
        fl_json_text(json, NULL, text);
    }
    fl_json_close(json, ']');
}

void fl_cross_rank_json(struct fl_json *json, const struct fl_analysis *analysis)
{
    const struct fl_cross_rank *cross = analysis->cross_rank;
    if (!cross)
        return;
    const struct fl_rank_facts *ranks = cross->attempt->ranks;
    fl_json_open(json, "cross_rank_analysis", '{');
    fl_json_text(json, "job_id", job_id_of(ranks->main));
    fl_json_integer(json, "world_size", cross->attempt->world_size);
    write_ranks(json, cross->attempt);
    fl_json_open(json, "rank_sample_counts", '{');
    for (size_t i = 0; i < cross->attempt->count; i++)
        write_by_rank(json, &ranks[i], cross->sample_counts[i]);
    fl_json_close(json, '}');
    fl_json_open(json, "alignment_offsets_ns", '{');
    for (size_t i = 0; i < cross->attempt->count; i++)
        write_by_rank(json, &ranks[i], fl_saturated_sum(offset_of(&ranks[i]), -offset_of(ranks)));
    fl_json_close(json, '}');
    fl_json_integer(json, "cluster_onset_timestamp_ns", unix_time(analysis, ranks, cross->onset));
    fl_json_open(json, "first_cause_suspects", '[');
    for (size_t i = 0; i < cross->suspect_count; i++)
        write_suspect(json, analysis, &cross->suspects[i]);
    fl_json_close(json, ']');
    write_notes(json, analysis);
    fl_json_close(json, '}');
}

void fl_cross_rank_line(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    const struct fl_cross_rank *cross = analysis->cross_rank;
    if (!cross || !remark_of(cross))
        return;
    /* A leak may be too small to show in its rank's total. */
    for (size_t i = 0; i < analysis->finding_count && !cross->suspect_count; i++)
        if (strcmp(analysis->findings[i].kind, "leak") == 0)
            return;
    char when[64] = "";
    if (cross->suspect_count)
        snprintf(when, sizeof when, " in the growth at %s",
                 fl_duration(cross->suspects->time).text);
    fl_verdict_line(out, "growth", "no first cause among %zu ranks%s: %s", cross->attempt->count,
                    when, remark_of(cross));
}
