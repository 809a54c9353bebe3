/* Stormlog's `gap_analysis` and `collective_attribution`, with whose they are. */
#include <math.h>

#include "analysis/gaps.h"
#include "views/verdict_forms.h"

#define LEAST_WITH_EXPONENT 1e15

/* As its own host's clock read. */
static int64_t timestamp_of(const struct fl_facts *facts, const struct fl_gap_subject *subject,
                            int64_t time)
{
    return fl_saturated_sum(fl_saturated_sum(fl_or(facts->run->wall_origin, 0), time),
                            subject->holder->process->node->stream->clock.offset);
}

/* Even a whole number is a float in Stormlog's reports, and a typed reader can tell. */
static void write_float(struct fl_json *json, const char *key, double value)
{
    fl_json_real(json, key, value);
    if (fabs(value) < LEAST_WITH_EXPONENT && value == floor(value))
        fl_buffer_puts(json->out, ".0");
}

static void write_evidence(struct fl_json *json, const struct fl_gap *gap)
{
    fl_json_open(json, "evidence", '{');
    for (const struct fl_attr *attr = gap->evidence; attr < gap->evidence + gap->evidence_count;
         attr++) {
        if (attr->type == FL_ATTR_REAL)
            write_float(json, attr->key, fl_number_to_real(attr->number));
        else if (attr->type == FL_ATTR_TIME)
            fl_json_seconds(json, attr->key, attr->number);
        else
            fl_json_integer(json, attr->key, attr->number);
    }
    fl_json_close(json, '}');
}

static void write_subject(struct fl_json *json, const struct fl_gap_subject *subject)
{
    const struct fl_process_facts *process = subject->holder->process;
    fl_json_integer(json, "rank", process->rank);
    fl_json_integer(json, "restart", process->restart);
    fl_json_text(json, "host", process->node->name);
    fl_json_integer(json, "pid", process->pid);
    fl_json_integer(json, "gpu", subject->holder->gpu->index);
}

static void write_gap(struct fl_json *json, const struct fl_facts *facts, const struct fl_gap *gap)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "classification", fl_gap_class_names[gap->class]);
    fl_json_text(json, "severity", gap->critical ? "critical" : "warning");
    write_float(json, "confidence", fl_rounded(gap->confidence, 3));
    write_subject(json, gap->subject);
    write_evidence(json, gap);
    struct fl_buffer text = { 0 };
    fl_describe_gap(&text, gap);
    fl_json_text(json, "description", fl_buffer_text(&text));
    fl_buffer_free(&text);
    fl_json_open(json, "remediation", '[');
    for (const char *const *remedy = fl_gap_remedies(gap); *remedy; remedy++)
        fl_json_text(json, NULL, *remedy);
    fl_json_close(json, ']');
    fl_json_integer(json, "evidence_timestamp_ns", timestamp_of(facts, gap->subject, gap->at.time));
    fl_json_seconds(json, "time_s", gap->at.time);
    fl_phase_json(json, &gap->at.phase);
    fl_json_close(json, '}');
}

static void write_reasons(struct fl_json *json, const struct fl_collective *interval)
{
    const struct {
        const char *code;
        bool applies;
    } reasons[] = {
        { "allocator_device_divergence", true },
        { "cross_rank_synchrony", interval->synchrony >= 0.5 },
        { "gap_spike_statistical_outlier", true },
        { "marker_collective_token", interval->markers > 0 },
        { "marker_spike_overlap", interval->markers > 0 },
        { "single_rank_only", interval->alone },
        { "weak_marker_signal", interval->unmarked },
    };
    fl_json_open(json, "reason_codes", '[');
    for (size_t i = 0; i < FL_COUNT(reasons); i++)
        if (reasons[i].applies)
            fl_json_text(json, NULL, reasons[i].code);
    fl_json_close(json, ']');
}

static void write_collective(struct fl_json *json, const struct fl_facts *facts,
                             const struct fl_collective *interval)
{
    const struct fl_gap_subject *subject = interval->first->subject;
    fl_json_open(json, NULL, '{');
    write_subject(json, subject);
    fl_json_integer(json, "interval_start_ns", timestamp_of(facts, subject, interval->from));
    fl_json_integer(json, "interval_end_ns", timestamp_of(facts, subject, interval->to));
    fl_json_text(json, "classification",
                 interval->confidence >= 0.8   ? "collective_confident"
                 : interval->confidence >= 0.6 ? "collective_likely"
                                               : "collective_suspect");
    write_float(json, "confidence", interval->confidence);
    write_reasons(json, interval);
    fl_json_open(json, "evidence", '{');
    fl_json_integer(json, "marker_hits", interval->markers);
    fl_json_integer(json, "synchronized_ranks", interval->ranks);
    fl_json_integer(json, "expected_world_size", interval->world_size);
    write_float(json, "synchrony_ratio", fl_rounded(interval->synchrony, 4));
    fl_json_integer(json, "peak_gap_bytes", interval->gap);
    write_float(json, "peak_gap_ratio",
                subject->total > 0 ? fl_rounded((double)interval->gap / (double)subject->total, 6)
                                   : fl_number_to_real(FL_UNKNOWN));
    write_float(json, "robust_zscore", fl_rounded(interval->robust_z, 4));
    fl_json_close(json, '}');
    fl_phase_json(json, &interval->phase);
    fl_json_close(json, '}');
}

void fl_gaps_json(struct fl_json *json, const struct fl_analysis *analysis)
{
    const struct fl_gaps *gaps = analysis->gaps ? analysis->gaps : &(struct fl_gaps){ 0 };
    size_t listed = gaps->count < FL_MOST_GAPS ? gaps->count : FL_MOST_GAPS;
    fl_json_open(json, "gap_analysis", '[');
    for (size_t i = 0; i < listed; i++)
        write_gap(json, &analysis->facts, &gaps->items[i]);
    fl_json_close(json, ']');
    fl_json_open(json, "collective_attribution", '[');
    for (size_t i = 0; i < gaps->collective_count; i++)
        write_collective(json, &analysis->facts, &gaps->collectives[i]);
    fl_json_close(json, ']');
    fl_json_open(json, "gaps_left_out", '{');
    fl_json_integer(json, "gap_analysis", (int64_t)(gaps->count - listed));
    fl_json_integer(json, "collective_attribution", (int64_t)gaps->unlisted_collectives);
    fl_json_close(json, '}');
}
