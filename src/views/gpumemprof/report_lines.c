/* Scripts search for these lines, so their wording is gpumemprof's. */
#include <inttypes.h>

#include "base/text.h"
#include "views/gpumemprof/report.h"
#include "views/input_forms.h"

static void put_text(struct fl_buffer *out, const char *text)
{
    fl_text_for_terminal(out, text ? text : "", SIZE_MAX);
}

static void put_members(struct fl_buffer *out, const struct fl_json_value *list,
                        const char *divider)
{
    FL_EACH_MEMBER(member, list)
    {
        fl_buffer_puts(out, member == list + 1 ? "" : divider);
        if (member->type == FL_JSON_TEXT)
            put_text(out, member->text);
        else
            fl_json_print(out, member);
    }
}

/* NULL if it is absent or empty. */
static const struct fl_json_value *list_of(const struct fl_json_value *object, const char *key)
{
    const struct fl_json_value *list = fl_json_member(object, key);
    return list && list->len ? list : NULL;
}

static void put_integer(struct fl_buffer *out, const char *before, int64_t value)
{
    fl_buffer_puts(out, before);
    if (value == FL_UNKNOWN)
        fl_buffer_puts(out, "None");
    else
        fl_buffer_printf(out, "%" PRId64, value);
}

static int64_t integer_of(const struct fl_json_value *object, const char *key)
{
    return fl_json_as_integer(fl_json_member(object, key));
}

/* False if the finding is in no phase. */
static bool phase_line(struct fl_buffer *out, const char *label,
                       const struct fl_json_value *finding)
{
    const struct fl_json_value *phase = fl_json_member(finding, "phase_attribution");
    const struct fl_json_value *likely = fl_json_member(phase, "phase_summary");
    const char *path = fl_json_as_text(fl_json_member(likely ? likely : phase, "phase_path"));
    if (!list_of(phase, "phase_paths"))
        return false;
    fl_buffer_printf(out, "%s: %s", label, likely ? "(likely) " : path ? "" : "(ambiguous) ");
    if (path)
        put_text(out, path);
    else
        put_members(out, list_of(phase, "phase_paths"), " | ");
    fl_buffer_byte(out, '\n');
    return true;
}

static void gap_lines(struct fl_buffer *out, const struct fl_json_value *gaps)
{
    fl_buffer_printf(out, "Gap findings: %" PRIu32 "\n", gaps->len);
    FL_EACH_MEMBER(gap, gaps)
    if (phase_line(out, "Top gap phase", gap))
        return;
}

static void list_line(struct fl_buffer *out, const char *label, const struct fl_json_value *list,
                      const char *divider)
{
    fl_buffer_printf(out, "%s: %s", label, list ? "" : "none");
    put_members(out, list, divider);
    fl_buffer_byte(out, '\n');
}

static void suspect_lines(struct fl_buffer *out, const struct fl_json_value *suspect)
{
    fl_buffer_printf(out, "Top first-cause suspect: rank %" PRId64 " (%s)\n",
                     integer_of(suspect, "rank"),
                     fl_json_as_text(fl_json_member(suspect, "confidence")));
    put_integer(out, "Evidence: timestamp_ns=", integer_of(suspect, "first_spike_timestamp_ns"));
    put_integer(out,
                ", aligned_timestamp_ns=", integer_of(suspect, "aligned_first_spike_timestamp_ns"));
    put_integer(out, ", lead_ns=", integer_of(suspect, "lead_over_cluster_onset_ns"));
    fl_buffer_printf(out, ", delta=%s\n",
                     fl_stormlog_size(integer_of(suspect, "peak_delta_bytes")).text);
    phase_line(out, "Suspect phase", suspect);
}

static void rank_lines(struct fl_buffer *out, const struct fl_json_value *cross)
{
    const struct fl_json_value *suspects = list_of(cross, "first_cause_suspects");
    int64_t onset = integer_of(cross, "cluster_onset_timestamp_ns");
    fl_buffer_puts(out, "\nDistributed Analysis:\n");
    list_line(out, "Participating ranks", list_of(cross, "participating_ranks"), ", ");
    list_line(out, "Missing ranks", list_of(cross, "missing_ranks"), ", ");
    if (onset != FL_UNKNOWN)
        fl_buffer_printf(out, "Cluster onset (aligned ns): %" PRId64 "\n", onset);
    if (suspects)
        suspect_lines(out, suspects + 1);
    else
        fl_buffer_puts(out, "No qualifying first-cause suspect identified.\n");
}

void fl_gpumemprof_report_lines(const struct fl_buffer *report, const char *input, int64_t size,
                                struct fl_buffer *out)
{
    struct fl_json_parser parser = { 0 };
    const struct fl_json_value *root = fl_json_parse(&parser, fl_buffer_text(report), report->len);
    const struct fl_json_value *gaps = fl_json_member(root, "gap_analysis");
    const struct fl_json_value *cross = fl_json_member(root, "cross_rank_analysis");
    const struct fl_json_value *notes = list_of(cross ? cross : root, "notes");
    out->failed |= !root;
    fl_buffer_puts(out, "Analyzing profiling results from: ");
    put_text(out, input);
    fl_buffer_puts(out, "\n\nBasic Analysis:\nInput file: ");
    put_text(out, input);
    fl_buffer_printf(out, "\nFile size: %" PRId64 " bytes\n", size);
    if (gaps)
        gap_lines(out, gaps);
    if (cross)
        rank_lines(out, cross);
    if (notes)
        list_line(out, "Notes", notes, " ");
    fl_json_parser_free(&parser);
}

void fl_gpumemprof_session_line(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    const struct fl_facts *facts = &analysis->facts;
    const char *id = fl_session_input(facts->run)->run_id;
    if (!id)
        return;
    struct fl_attrs session = { 0 };
    for (size_t i = 0; i < facts->run->track_count && !session.count; i++)
        if (strcmp(fl_attrs_text(facts->run->tracks[i]->attrs, "session_id", ""), id) == 0)
            session = facts->run->tracks[i]->attrs;
    const char *status = analysis->status == FL_RUNNING      ? "running"
                         : analysis->status == FL_INCOMPLETE ? "incomplete"
                                                             : "completed";
    fl_buffer_puts(out, "Telemetry session selected: ");
    put_text(out, id);
    fl_buffer_puts(out, " (");
    put_text(out, fl_attrs_text(session, "session_status", status));
    put_integer(out, ", started_at_ns=",
                fl_or(fl_attrs_number(session, "session_started_at_ns"), facts->run->wall_origin));
    fl_buffer_puts(out, ").\n");
}
