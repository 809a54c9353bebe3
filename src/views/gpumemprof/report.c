#include "views/gpumemprof/report.h"

#include <stdlib.h>

#include "analysis/gaps.h"
#include "views/cross_rank_forms.h"
#include "views/input_forms.h"
#include "views/verdict_forms.h"

enum {
    MOST_RECOMMENDATIONS = 10
};

static bool is_event(const struct fl_json_value *value)
{
    static const char *const keys[] = {
        "schema_version", "event_type",       "timestamp",         "timestamp_ns",
        "memory_mb",      "memory_allocated", "device_used_bytes", "allocator_allocated_bytes",
    };
    for (size_t i = 0; i < FL_COUNT(keys); i++)
        if (fl_json_member(value, keys[i]))
            return true;
    return false;
}

/* Where its events would be, or NULL. */
static const struct fl_json_value *list_in(const struct fl_json_value *value)
{
    if (value->type == FL_JSON_OBJECT)
        value = fl_json_member(value, "events");
    return value && value->type == FL_JSON_ARRAY ? value : NULL;
}

bool fl_looks_like_events(const struct fl_json_value *value)
{
    const struct fl_json_value *list = list_in(value);
    if (list != value)
        return list ? list->len > 0 : is_event(value);
    FL_EACH_MEMBER(member, list)
    if (is_event(member))
        return true;
    return false;
}

/* Scopes stand for Stormlog's profiled functions. A sum of what they kept would count nested ones
 * twice. */
static void write_summary(struct fl_json *json, const struct fl_analysis *analysis)
{
    const struct fl_groups *names = &analysis->scopes.names;
    int64_t calls = 0, kept = 0, last = FL_UNKNOWN;
    for (size_t i = 0; i < names->count; i++) {
        const struct fl_total *total = &names->items[i].total;
        calls = fl_saturated_sum(calls, total->count);
        kept = fl_max(kept, fl_or(total->gpu_retained, total->retained));
        last = total->count ? fl_max(last, total->last) : last;
    }
    int64_t origin = last == FL_UNKNOWN ? FL_UNKNOWN : analysis->facts.run->wall_origin;
    fl_json_open(json, "summary", '{');
    fl_json_integer(json, "total_functions_analyzed", (int64_t)names->count);
    fl_json_integer(json, "total_function_calls", calls);
    fl_json_integer(json, "total_memory_allocated", kept);
    fl_json_seconds(json, "total_execution_time", fl_foreground_time(names));
    fl_json_seconds(json, "analysis_timestamp",
                    origin == FL_UNKNOWN ? FL_UNKNOWN : fl_saturated_sum(origin, last));
    fl_json_close(json, '}');
}

static bool is_critical(const struct fl_finding *finding)
{
    return !finding->minor && fl_explains_ending(finding);
}

static void write_one(struct fl_json *json, const char *key, const char *text)
{
    fl_json_open(json, key, '[');
    if (text && *text)
        fl_json_text(json, NULL, text);
    fl_json_close(json, ']');
}

static void write_patterns(struct fl_json *json, const char *key,
                           const struct fl_analysis *analysis, bool only_critical)
{
    fl_json_open(json, key, '[');
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        if (only_critical && !is_critical(finding))
            continue;
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "pattern_type", finding->kind);
        fl_json_text(json, "description", fl_buffer_text(&finding->summary));
        fl_json_text(json, "severity",
                     is_critical(finding) ? "critical"
                     : finding->minor     ? "info"
                                          : "warning");
        write_one(json, "affected_functions",
                  finding->scope ? finding->scope : finding->place.location.function);
        fl_json_attrs(json, "metrics",
                      (struct fl_attrs){ finding->evidence, finding->evidence_count });
        write_one(json, "suggestions", fl_buffer_text(&finding->advice));
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_recommendations(struct fl_json *json, const struct fl_analysis *analysis)
{
    fl_json_open(json, "recommendations", '[');
    for (size_t i = 0; i < analysis->finding_count && i < MOST_RECOMMENDATIONS; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        if (finding->minor)
            continue;
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "priority", is_critical(finding) ? "high" : "medium");
        fl_json_text(json, "category", finding->kind);
        fl_json_text(json, "description", fl_buffer_text(&finding->summary));
        write_one(json, "suggestions", fl_buffer_text(&finding->advice));
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

/* Nothing measures how far from ideal a job is, so this only passes or fails, by the findings that
 * `check` fails on. It stays a number and a letter for the scripts that compare it. */
static void write_score(struct fl_json *json, const struct fl_analysis *analysis)
{
    bool judged = analysis->node;
    int64_t issues = 0;
    for (size_t i = 0; i < analysis->finding_count; i++)
        issues += !analysis->findings[i].minor;
    fl_json_open(json, "optimization_score", '{');
    fl_json_integer(json, "score", !judged ? FL_UNKNOWN : issues ? 0 : 100);
    fl_json_text(json, "grade", !judged ? NULL : issues ? "F" : "A");
    fl_json_text(json, "description",
                 !judged  ? "The input has no readings to judge."
                 : issues ? "Fail: see all_patterns. There is no grade between pass and fail."
                          : "Pass: no finding. There is no grade between pass and fail.");
    fl_json_integer(json, "issues_found", issues);
    fl_json_close(json, '}');
}

static void write_judgement(struct fl_json *json, const struct fl_analysis *analysis)
{
    write_patterns(json, "critical_issues", analysis, true);
    write_one(json, "high_impact_insights", NULL);
    write_patterns(json, "all_patterns", analysis, false);
    write_one(json, "all_insights", NULL);
    write_recommendations(json, analysis);
    write_score(json, analysis);
    fl_gaps_json(json, analysis);
    fl_cross_rank_json(json, analysis);
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void write_keys(struct fl_json *json, const struct fl_json_value *value)
{
    size_t count = 0;
    const struct fl_json_value *object = value->type == FL_JSON_OBJECT ? value : NULL;
    const char **keys = (const char **)calloc(object ? object->len + 1 : 1, sizeof(void *));
    if (!keys) {
        json->out->failed = true;
        return;
    }
    FL_EACH_MEMBER(member, object)
    keys[count++] = member->key;
    qsort((void *)keys, count, sizeof(void *), by_text);
    fl_json_open(json, "top_level_keys", '[');
    for (size_t i = 0; i < count; i++)
        if (!i || strcmp(keys[i], keys[i - 1]) != 0)
            fl_json_text(json, NULL, keys[i]);
    fl_json_close(json, ']');
    free((void *)keys);
}

void fl_gpumemprof_report(const struct fl_analysis *analysis, const struct fl_json_value *other,
                          struct fl_buffer *out)
{
    static struct fl_analysis nothing;
    const struct fl_json_value *list = other ? list_in(other) : NULL;
    struct fl_json json = { .out = out };
    fl_json_open(&json, NULL, '{');
    write_summary(&json, analysis ? analysis : &nothing);
    if (analysis || (list && !list->len))
        write_judgement(&json, analysis ? analysis : &nothing);
    if (analysis)
        fl_session_json(&json, fl_session_input(analysis->facts.run));
    if (other) {
        write_keys(&json, other);
        fl_json_open(&json, "notes", '[');
        if (analysis)
            fl_notes_json(&json, analysis);
        else
            fl_json_text(&json, NULL, "JSON payload does not contain telemetry events");
        fl_json_close(&json, ']');
    }
    fl_json_close(&json, '}');
    fl_buffer_byte(out, '\n');
}
