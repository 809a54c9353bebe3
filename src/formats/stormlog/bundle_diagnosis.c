#include "formats/stormlog/bundle_diagnosis.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

#define HIGH_UTILIZATION 0.85
#define HIGH_FRAGMENTATION 0.3

const char *const fl_risk_names[] = { "oom_occurred", "high_utilization", "fragmentation_warning" };

static double ratio(int64_t part, int64_t whole)
{
    return part > 0 && whole > 0 ? (double)part / (double)whole : 0;
}

static double utilization_of(const struct fl_diagnosis_figures *figures)
{
    return ratio(figures->fullest.allocated, figures->total);
}

static double fragmentation_of(const struct fl_diagnosis_figures *figures)
{
    return ratio(figures->latest.inactive, figures->latest.reserved);
}

/* Python is to read even 0 as a float. */
static void write_ratio(struct fl_json *json, const char *key, double value)
{
    fl_json_real(json, key, value);
    if (value == (double)(int64_t)value)
        fl_buffer_puts(json->out, ".0");
}

static void write_gpu(struct fl_json *json, const struct fl_diagnosis_figures *figures)
{
    const struct fl_gpu_holder *holder = figures->holder;
    fl_json_integer(json, "device_id", figures->ordinal);
    fl_json_text(json, "device_name", figures->gpu->name);
    fl_json_integer(json, "total_memory", figures->total);
    fl_json_integer(json, "allocated_memory", figures->fullest.allocated);
    fl_json_integer(json, "reserved_memory", figures->fullest.reserved);
    fl_json_integer(json, "max_memory_allocated", figures->peak);
    fl_json_integer(json, "max_memory_reserved",
                    fl_max(holder ? holder->peak_reserved : 0, figures->fullest.reserved));
    if (!holder || !holder->allocator)
        return;
    fl_json_open(json, "memory_stats", '{');
    fl_json_integer(json, "active_bytes", figures->fullest.active);
    fl_json_integer(json, "inactive_bytes", figures->fullest.inactive);
    fl_json_integer(json, "reserved_bytes", figures->fullest.reserved);
    fl_json_integer(json, "num_alloc_retries", holder->retries);
    fl_json_integer(json, "num_ooms", holder->ooms);
    fl_json_close(json, '}');
}

static void write_fragmentation(struct fl_json *json, const struct fl_diagnosis_figures *figures)
{
    const struct fl_memory_reading *at = &figures->latest;
    const struct {
        const char *key;
        int64_t bytes;
    } sizes[] = {
        { "total_memory", figures->total },
        { "allocated_memory", at->allocated },
        { "reserved_memory", at->reserved },
        { "active_memory", at->active },
        { "inactive_memory", at->inactive },
        { "free_memory", fl_max(figures->total - at->reserved, 0) },
    };
    fl_json_integer(json, "device_id", figures->ordinal);
    for (size_t i = 0; i < FL_COUNT(sizes); i++) {
        char key[48];
        snprintf(key, sizeof key, "%s_formatted", sizes[i].key);
        fl_json_integer(json, sizes[i].key, sizes[i].bytes);
        fl_json_text(json, key, sizes[i].bytes >= 0 ? fl_stormlog_size(sizes[i].bytes).text : NULL);
    }
    write_ratio(json, "fragmentation_ratio", fragmentation_of(figures));
    write_ratio(json, "utilization_ratio", ratio(at->allocated, figures->total));
    write_ratio(json, "reservation_ratio", ratio(at->reserved, figures->total));
    write_ratio(json, "waste_ratio", ratio(at->reserved - at->allocated, figures->total));
}

static void write_environment(struct fl_diagnosis *diagnosis, const struct fl_facts *facts)
{
    const struct fl_diagnosis_figures *figures = &diagnosis->figures;
    struct fl_json *json = fl_bundle_json(&diagnosis->bundle, '{');
    fl_bundle_system_key(json, facts, fl_backend_of(figures->gpu));
    for (int part = 0; part < 2; part++) {
        fl_json_open(json, part ? "fragmentation" : "gpu", '{');
        if (figures->gpu)
            (part ? write_fragmentation : write_gpu)(json, figures);
        else
            fl_json_text(json, "error",
                         facts->gpus.count ? "No GPU was used" : "CUDA is not available");
        fl_json_close(json, '}');
    }
    fl_bundle_save(&diagnosis->bundle, "environment.json");
}

static void write_timeline(struct fl_diagnosis *diagnosis, size_t count, int64_t origin)
{
    const struct fl_memory_reading *points = diagnosis->figures.timeline;
    struct fl_json *json = fl_bundle_json(&diagnosis->bundle, '{');
    fl_json_open(json, "timestamps", '[');
    for (size_t i = 0; i < count; i++)
        fl_json_seconds(json, NULL, origin + points[i].time);
    fl_json_close(json, ']');
    for (int reserved = 0; reserved < 2; reserved++) {
        fl_json_open(json, reserved ? "reserved" : "allocated", '[');
        for (size_t i = 0; i < count; i++)
            fl_json_integer(json, NULL, reserved ? points[i].reserved : points[i].allocated);
        fl_json_close(json, ']');
    }
    fl_bundle_save(&diagnosis->bundle, "telemetry_timeline.json");
}

static void suggest(struct fl_json *json, struct fl_buffer *text)
{
    if (text->len)
        fl_json_text(json, NULL, fl_buffer_text(text));
    fl_buffer_clear(text);
}

static void write_suggestions(struct fl_json *json, const struct fl_diagnosis *diagnosis,
                              const struct fl_analysis *analysis)
{
    const struct fl_diagnosis_figures *figures = &diagnosis->figures;
    struct fl_buffer text = { 0 };
    bool advised = false;
    fl_json_open(json, "suggestions", '[');
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        if (finding->told || !finding->advice.len)
            continue;
        fl_buffer_printf(&text, "%s. %s", fl_buffer_text(&finding->summary), finding->advice.data);
        suggest(json, &text);
        advised = true;
    }
    if (diagnosis->risks[FL_RISK_OOM] && !advised)
        fl_buffer_puts(&text, "A process ran out of memory. Give it more, or less work at a time.");
    suggest(json, &text);
    if (diagnosis->risks[FL_RISK_UTILIZATION])
        fl_buffer_printf(&text, "Memory reached %s of %s. %s",
                         fl_size(figures->fullest.allocated).text, fl_size(figures->total).text,
                         figures->gpu ? "Use a smaller batch, mixed precision or activation "
                                        "checkpointing, or spread the model over more GPUs."
                                      : "Ask for more, or use fewer workers or a smaller batch.");
    suggest(json, &text);
    if (diagnosis->risks[FL_RISK_FRAGMENTATION])
        fl_buffer_printf(&text,
                         "Fragmentation leaves %s of the %s reserved in pieces between live "
                         "tensors. Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
                         fl_size(figures->latest.inactive).text,
                         fl_size(figures->latest.reserved).text);
    suggest(json, &text);
    fl_json_close(json, ']');
    fl_buffer_free(&text);
}

static void write_summary(struct fl_diagnosis *diagnosis, const struct fl_analysis *analysis,
                          int64_t origin)
{
    const struct fl_diagnosis_figures *figures = &diagnosis->figures;
    const struct fl_memory_reading *fullest = &figures->fullest;
    struct fl_json *json = fl_bundle_json(&diagnosis->bundle, '{');
    fl_json_text(json, "backend", fl_backend_of(figures->gpu));
    fl_json_text(json, "measured", figures->track ? figures->track->kind : NULL);
    fl_json_integer(json, FL_STORMLOG_FULLEST_AT,
                    fullest->time == FL_UNKNOWN ? FL_UNKNOWN : origin + fullest->time);
    fl_json_integer(json, "allocated_bytes", fullest->allocated);
    fl_json_integer(json, "reserved_bytes", fullest->reserved);
    fl_json_integer(json, "peak_bytes", figures->peak);
    fl_json_integer(json, "total_bytes", figures->total);
    fl_json_integer(json, "allocator_gap_bytes", fullest->reserved - fullest->allocated);
    write_ratio(json, "utilization_ratio", utilization_of(figures));
    write_ratio(json, "fragmentation_ratio", fragmentation_of(figures));
    fl_json_integer(json, "num_ooms", figures->ooms);
    fl_json_open(json, "risk_flags", '{');
    for (size_t i = 0; i < FL_RISKS; i++)
        fl_json_flag(json, fl_risk_names[i], diagnosis->risks[i]);
    fl_json_close(json, '}');
    write_suggestions(json, diagnosis, analysis);
    if (analysis->facts.process_count)
        fl_bundle_verdict_key(json, analysis);
    fl_bundle_save(&diagnosis->bundle, "diagnostic_summary.json");
}

void fl_draft_diagnosis(struct fl_diagnosis *diagnosis, const struct fl_diagnosis_request *request,
                        struct fl_analysis *analysis)
{
    const struct fl_diagnosis_figures *figures = &diagnosis->figures;
    bool *risks = diagnosis->risks;
    diagnosis->bundle.failure =
        fl_read_diagnosis_figures(&diagnosis->figures, analysis, &request->watched);
    risks[FL_RISK_OOM] = figures->ooms > 0;
    risks[FL_RISK_UTILIZATION] = utilization_of(figures) >= HIGH_UTILIZATION;
    risks[FL_RISK_FRAGMENTATION] = fragmentation_of(figures) >= HIGH_FRAGMENTATION;
    for (size_t i = 0; i < FL_RISKS; i++)
        diagnosis->at_risk |= risks[i];

    char place[PATH_MAX];
    snprintf(place, sizeof place, "%s", request->output ? request->output : ".");
    fl_bundle_open(&diagnosis->bundle, fl_is_folder(place) ? place : dirname(place));
    int64_t origin = fl_or(analysis->facts.run->wall_origin, 0);
    write_environment(diagnosis, &analysis->facts);
    write_timeline(diagnosis, request->timeline ? figures->count : 0, origin);
    write_summary(diagnosis, analysis, origin);
    if (analysis->facts.process_count)
        fl_bundle_add_verdict(&diagnosis->bundle, analysis);
}

static void write_manifest(struct fl_diagnosis *diagnosis,
                           const struct fl_diagnosis_request *request, int exit_code)
{
    char created[64];
    int64_t now = request->session.ended;
    snprintf(created, sizeof created, "%s.%06dZ", fl_utc_label("%Y-%m-%dT%H:%M:%S", now).text,
             (int)(now % FL_SECOND / FL_MICROSECOND));
    struct fl_json *json = fl_bundle_json(&diagnosis->bundle, '{');
    fl_json_integer(json, "schema_version", 2);
    fl_json_integer(json, "version", 2);
    fl_json_text(json, "created_iso", created);
    fl_json_text(json, "command_line", request->command_line);
    fl_json_flag(json, "native_history_enabled", request->native_history);
    fl_bundle_files_key(&diagnosis->bundle);
    fl_json_integer(json, "exit_code", exit_code);
    fl_json_flag(json, "risk_detected", diagnosis->at_risk);
    fl_bundle_session_keys(json, &request->session);
    fl_bundle_save(&diagnosis->bundle, FL_MANIFEST_FILE);
}

int fl_publish_diagnosis(struct fl_diagnosis *diagnosis, const struct fl_diagnosis_request *request,
                         int exit_code, struct fl_buffer *path)
{
    const char *output = request->output ? request->output : ".";
    char name[PATH_MAX], whole[PATH_MAX];
    write_manifest(diagnosis, request, exit_code);
    snprintf(name, sizeof name, "%s", output);
    int result = fl_bundle_publish(&diagnosis->bundle, name);
    for (int suffix = 0; result == -EEXIST && !diagnosis->bundle.failure; suffix++) {
        /* With no precision, a zero has no digits. */
        snprintf(name, sizeof name, "%s/stormlog-diagnose-%s%s%.0d", output,
                 fl_utc_label("%Y%m%d-%H%M%S", request->session.started).text, suffix ? "-" : "",
                 suffix);
        result = fl_bundle_publish(&diagnosis->bundle, name);
    }
    fl_buffer_puts(path, realpath(name, whole) ? whole : name);
    return result;
}

void fl_diagnosis_free(struct fl_diagnosis *diagnosis)
{
    fl_bundle_free(&diagnosis->bundle);
    free(diagnosis->figures.timeline);
}
