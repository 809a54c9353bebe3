#include "analysis/gate.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "analysis/heap.h"
#include "analysis/timing.h"
#include "base/array.h"
#include "base/text.h"
#include "recording/selection.h"

/* Two runs of one small job differ by this much. */
#define LEAST_TOLERANCE (8 * FL_MIB)

enum {
    LINE_COLUMNS = 1000,
    LINES_NAMED = 3,
    LINES_COMPARED = 256
};

static const char *const growing_kinds[] = { "leak", "copy_on_write", "shared_memory",
                                             "descriptors" };

struct report {
    struct fl_buffer *out;
    int failures;
};

static __attribute__((format(printf, 3, 4))) void say(struct report *report, const char *label,
                                                      const char *format, ...)
{
    char text[2 * LINE_COLUMNS];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fl_buffer_printf(report->out, "  %-8s", label);
    fl_text_for_terminal(report->out, text, LINE_COLUMNS);
    fl_buffer_byte(report->out, '\n');
}

static const char *outcome(struct report *report, bool passed)
{
    report->failures += !passed;
    return passed ? "ok" : "FAILED";
}

static bool has_kind(const struct fl_analysis *run, const char *kind)
{
    for (size_t i = 0; i < run->finding_count; i++)
        if (!run->findings[i].minor && strcmp(run->findings[i].kind, kind) == 0)
            return true;
    return false;
}

static bool is_growth(const char *kind)
{
    for (size_t i = 0; i < FL_COUNT(growing_kinds); i++)
        if (strcmp(kind, growing_kinds[i]) == 0)
            return true;
    return false;
}

/* Says so if the data could not have shown what was sought. */
static int check_evidence(struct report *report, const struct fl_gate *gate,
                          const struct fl_analysis *run)
{
    struct fl_timing timing;
    int result = fl_timing_measure(&timing, &run->facts);
    if (!result && timing.lost)
        say(report, outcome(report, false),
            "cannot judge leaks: the readings' times were lost, as when a spreadsheet rounds "
            "them; check the original file");
    else if (!result && timing.sparse && gate->no_leaks)
        say(report, outcome(report, false),
            "cannot judge leaks: memory was read at fewer than %d moments", FL_FEWEST_MOMENTS);
    return result;
}

static int check_findings(struct report *report, const struct fl_gate *gate,
                          const struct fl_analysis *run)
{
    bool any = !gate->max_peak && !gate->no_leaks && !gate->baseline;
    int before = report->failures;
    for (size_t i = 0; i < run->finding_count; i++) {
        const struct fl_finding *finding = &run->findings[i];
        bool is_new = gate->baseline && !has_kind(gate->baseline, finding->kind);
        if (!finding->minor && (any || is_new || (gate->no_leaks && is_growth(finding->kind))))
            say(report, outcome(report, false), "%s: %s", finding->kind,
                fl_buffer_text(&finding->summary));
    }
    bool seeks_leaks = any || gate->no_leaks || gate->baseline;
    int result = seeks_leaks && report->failures == before ? check_evidence(report, gate, run) : 0;
    if (result || report->failures > before)
        return result;
    if (any || gate->no_leaks)
        say(report, "ok", any ? "no finding" : "no leak");
    if (gate->baseline)
        say(report, "ok", "no new kind of finding");
    return 0;
}

static const char *base_name(const char *path)
{
    return !path ? "" : strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* Line numbers and folders change from one commit or checkout to the next. */
static bool same_function(const struct fl_location *a, const struct fl_location *b)
{
    return strcmp(a->function ? a->function : "", b->function ? b->function : "") == 0 &&
           strcmp(base_name(a->file), base_name(b->file)) == 0;
}

static int64_t held_by_function(const struct fl_heap *heap, size_t lines, const struct fl_place *at)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < lines; i++)
        if (same_function(&heap->lines[i].place.location, &at->location))
            bytes += heap->lines[i].holding.bytes;
    return bytes;
}

/* The line that grew most, where lines have kept their numbers, or else the largest. */
static const struct fl_heap_line *line_that_grew(const struct fl_heap *then,
                                                 const struct fl_heap *now,
                                                 const struct fl_heap_line *largest)
{
    const struct fl_heap_line *best = largest;
    int64_t most = INT64_MIN;
    for (const struct fl_heap_line *line = largest; line < now->lines + now->line_count; line++) {
        const struct fl_location *here = &line->place.location;
        if (!same_function(here, &largest->place.location))
            continue;
        int64_t gain = line->holding.bytes;
        for (const struct fl_heap_line *old = then->lines; old < then->lines + then->line_count;
             old++)
            if (old->place.location.line == here->line && same_function(&old->place.location, here))
                gain -= old->holding.bytes;
        best = gain > most ? line : best;
        most = fl_max(most, gain);
    }
    return best;
}

static void name_growth(struct report *report, const struct fl_heap *then,
                        const struct fl_heap *now, int64_t least)
{
    int named = 0;
    for (size_t i = 0; i < now->line_count && i < LINES_COMPARED && named < LINES_NAMED; i++) {
        const struct fl_place *place = &now->lines[i].place;
        int64_t before = held_by_function(then, then->line_count, place);
        int64_t after = held_by_function(now, now->line_count, place);
        if (after - before < least || held_by_function(now, i, place))
            continue;
        struct fl_buffer name = { 0 };
        const struct fl_heap_line *line = line_that_grew(then, now, &now->lines[i]);
        fl_name_place(&name, &line->place);
        say(report, "", "about %s more from %s%s (%s, was %s)", fl_size(after - before).text,
            fl_buffer_text(&name),
            after - line->holding.bytes >= least ? " and the rest of that function" : "",
            fl_size(after).text, fl_size(before).text);
        fl_buffer_free(&name);
        named++;
    }
}

/* Without a baseline, it names the largest lines. */
static int explain_peak(struct report *report, const struct fl_analysis *baseline,
                        const struct fl_analysis *run)
{
    struct fl_heap then = { 0 }, now = { 0 };
    int result = fl_heap_at_peak(&now, &run->facts);
    if (!result && baseline)
        result = fl_heap_at_peak(&then, &baseline->facts);
    if (!result && baseline)
        name_growth(report, &then, &now, (run->peak - baseline->peak) / 8);
    for (size_t i = 0; !result && !baseline && i < now.line_count && i < LINES_NAMED; i++) {
        struct fl_buffer name = { 0 };
        fl_name_place(&name, &now.lines[i].place);
        if (now.lines[i].holding.bytes >= run->peak / 16)
            say(report, "", "about %s from %s", fl_size(now.lines[i].holding.bytes).text,
                fl_buffer_text(&name));
        fl_buffer_free(&name);
    }
    fl_heap_free(&then);
    fl_heap_free(&now);
    return result;
}

static int check_peak(struct report *report, int64_t most, const struct fl_analysis *run)
{
    if (run->peak <= most && has_kind(run, "oom_kill")) {
        say(report, outcome(report, false), "peak unknown: it was killed for lack of memory at %s",
            fl_size(run->peak).text);
        return 0;
    }
    char where[48] = "";
    if (run->facts.hosts.measured > 1)
        snprintf(where, sizeof where, " on %zu hosts together", run->facts.hosts.measured);
    say(report, outcome(report, run->peak <= most), "peak %s%s, at most %s",
        fl_size(run->peak).text, where, fl_size(most).text);
    return run->peak <= most ? 0 : explain_peak(report, NULL, run);
}

static int compare_peaks(struct report *report, const struct fl_gate *gate,
                         const struct fl_analysis *run)
{
    int64_t before = gate->baseline->peak, rise = run->peak - before;
    bool passed = rise <= LEAST_TOLERANCE || (double)rise <= gate->tolerance * (double)before;
    say(report, outcome(report, passed), "peak %s, %+.1f%% on the baseline's %s",
        fl_size(run->peak).text, fl_percent(rise, before), fl_size(before).text);
    return passed ? 0 : explain_peak(report, gate->baseline, run);
}

int fl_gate_check(const struct fl_gate *gate, const struct fl_analysis *run, struct fl_buffer *out)
{
    struct report report = { out, 0 };
    struct fl_buffer selected = { 0 };
    fl_describe_selected(&selected, run->facts.run);
    if (selected.len)
        say(&report, "only", "%s", fl_buffer_text(&selected));
    fl_buffer_free(&selected);
    if (run->status == FL_INCOMPLETE)
        say(&report, outcome(&report, false), "the recording stops before the job's end");
    else if (run->status == FL_RUNNING && run->facts.run->selected.to == FL_UNKNOWN)
        say(&report, "note", "the job's end is not recorded yet: this is the run so far");
    else if (run->signal != FL_UNKNOWN)
        say(&report, "note", "the job was ended by %s: this is the run up to there",
            fl_signal_name((int)run->signal).text);
    else if (run->exit_code > 0)
        say(&report, "note", "the job failed with status %d: this is the run up to there",
            (int)run->exit_code);
    if (run->unseen.summary) {
        say(&report, outcome(&report, false), "%s", run->unseen.note);
        /* That a launcher is small and has no leak says nothing of its job. */
        if (!run->facts.ranks.count)
            return report.failures;
    }
    int result = gate->max_peak ? check_peak(&report, gate->max_peak, run) : 0;
    if (!result && gate->baseline)
        result = compare_peaks(&report, gate, run);
    result = result ? result : check_findings(&report, gate, run);
    return result ? result : report.failures;
}
