/* Stormlog's alerts, clean-ups, health and OOMs as floodline's own marks. */
#include "analysis/gpu_oom_text.h"
#include "base/array.h"
#include "formats/stormlog/replay.h"

static void mark_alert(struct fl_replay *replay, const struct fl_entry *entry, const char *kind,
                       const char *text)
{
    fl_import_mark(
        replay->import, replay->job, entry->time, "alert",
        FL_ATTRS(FL_TEXT("kind", kind), FL_TEXT("text", text), FL_NUMBER("pid", replay->pid),
                 FL_NUMBER("bytes", fl_sane_bytes(entry->counters[FL_TELEMETRY_ALLOCATED])),
                 FL_NUMBER("limit", fl_sane_bytes(entry->counters[FL_TELEMETRY_TOTAL]))));
}

const struct fl_bundle_facts *fl_replay_oom_bundle(const struct fl_replay *replay,
                                                   const struct fl_entry *entry)
{
    const struct fl_stormlog_log *log = replay->log;
    const struct fl_bundle_facts *bundle =
        log->sessions[log->trackers[entry->tracker].session].bundles;
    while (bundle && bundle->oom_time != entry->time)
        bundle = bundle->next;
    return bundle;
}

static void mark_oom(struct fl_replay *replay, const struct fl_entry *entry, struct fl_gauge *gauge,
                     const struct fl_bundle_facts *bundle)
{
    if (gauge->oom_time == entry->time)
        return;
    const char *message = bundle ? bundle->oom_message : NULL;
    if (!message)
        message = fl_json_as_text(fl_replay_metadata(replay, entry, FL_STORMLOG_OOM_MESSAGE));
    if (!message)
        message = fl_entry_texts(replay->log, entry).context;
    gauge->oom_time = entry->time;
    if (!gauge->allocator) {
        mark_alert(replay, entry, "critical", message ? message : "out of memory");
        return;
    }
    struct fl_gpu_oom_text said = fl_no_gpu_oom_text;
    if (message)
        fl_read_gpu_oom_figures(message, &said);
    const char *scope = fl_replay_innermost(replay);
    if (!scope)
        scope = bundle
                    ? bundle->oom_context
                    : fl_json_as_text(fl_replay_metadata(replay, entry, FL_STORMLOG_OOM_CONTEXT));
    fl_replay_show(replay, gauge, entry->time);
    fl_import_mark(replay->import, gauge->allocator, entry->time, "gpu_oom",
                   FL_ATTRS(FL_NUMBER("requested", said.requested),
                            FL_NUMBER("device_free",
                                      fl_or(said.free, gauge->use ? gauge->shown[FL_TELEMETRY_FREE]
                                                                  : FL_UNKNOWN)),
                            FL_NUMBER("limit", said.limit),
                            FL_NUMBER("private", said.private_cached), FL_TEXT("scope", scope)));
}

static bool tells_of_oom(struct fl_replay *replay, const struct fl_entry *entry,
                         const char *context)
{
    return fl_json_as_text(fl_replay_metadata(replay, entry, "oom_reason")) ||
           (context && (fl_starts_with(context, "OOM") || strcasestr(context, "out of memory")));
}

static void follow_health(struct fl_replay *replay, const struct fl_entry *entry)
{
    static const char *const states[] = { "healthy", "degraded", "unhealthy" };
    const char *said =
        fl_json_as_text(fl_replay_metadata(replay, entry, "collector_health_status"));
    int state = entry->kind == FL_KIND_DEGRADED    ? 1
                : entry->kind == FL_KIND_RECOVERED ? 0
                                                   : replay->health;
    for (int i = 0; said && i < (int)FL_COUNT(states); i++)
        if (strcmp(said, states[i]) == 0)
            state = i;
    if (state == replay->health)
        return;
    replay->time_in_health[replay->health] +=
        replay->health ? entry->time - replay->health_since : 0;
    replay->health_since = entry->time;
    replay->recoveries += !state;
    replay->health = state;
    int64_t failures =
        fl_json_as_integer(fl_replay_metadata(replay, entry, "collector_consecutive_failures"));
    const char *reason = fl_json_as_text(fl_replay_metadata(replay, entry, "collector_last_error"));
    reason = reason || !state ? reason : fl_entry_texts(replay->log, entry).context;
    fl_import_mark(replay->import, replay->process, entry->time, "health",
                   FL_ATTRS(FL_TEXT("source", "stormlog"), FL_TEXT("state", states[state]),
                            FL_TEXT("reason", reason), FL_NUMBER("failures", failures),
                            FL_NUMBER("time_degraded", replay->time_in_health[1]),
                            FL_NUMBER("time_unhealthy", replay->time_in_health[2]),
                            FL_NUMBER("recoveries", replay->recoveries)));
}

void fl_replay_marks(struct fl_replay *replay, const struct fl_entry *entry, struct fl_gauge *gauge)
{
    /* One usual event after another has nothing new to say of health. */
    if (entry->difference != FL_AS_USUAL || replay->health || replay->health_doubted ||
        entry->kind == FL_KIND_DEGRADED) {
        follow_health(replay, entry);
        replay->health_doubted = entry->difference != FL_AS_USUAL || replay->health;
    }
    const struct fl_bundle_facts *bundle = fl_replay_oom_bundle(replay, entry);
    if (bundle)
        mark_oom(replay, entry, gauge, bundle);
    if (entry->kind < FL_KIND_WARNING || entry->kind > FL_KIND_CLEANUP)
        return;
    struct fl_entry_texts texts = fl_entry_texts(replay->log, entry);
    const char *text = texts.context ? texts.context : texts.type;
    bool told = gauge->oom_time != FL_UNKNOWN && fl_starts_with(text, FL_STORMLOG_UNCAUGHT);
    if (entry->kind == FL_KIND_CLEANUP)
        fl_import_mark(
            replay->import, gauge->allocator ? gauge->allocator : replay->process, entry->time,
            "cleanup",
            FL_ATTRS(FL_TEXT("level", strstr(text, "aggressive") ? "critical" : "warning"),
                     FL_NUMBER("allocated", gauge->shown[FL_TELEMETRY_ALLOCATED])));
    else if (entry->kind == FL_KIND_ERROR && !told && tells_of_oom(replay, entry, texts.context))
        mark_oom(replay, entry, gauge, NULL);
    else
        mark_alert(replay, entry, entry->kind == FL_KIND_CRITICAL ? "critical" : "warning", text);
}
