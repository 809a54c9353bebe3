/* The warnings that were given while the job ran, in the verdict. */
#include <string.h>

#include "base/text.h"
#include "views/verdict_forms.h"

enum {
    TEXT_COLUMNS = 400
};

static bool differ_only_in_figures(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "0123456789.");
        b += strspn(b, "0123456789.");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

/* Stormlog repeats an alert at every sample. The first and the last tell the story. */
static bool is_repeat(const struct fl_facts *facts, const struct fl_alert *alert)
{
    bool before = false, after = false;
    const struct fl_alert_log *log = &facts->alerts;
    for (const struct fl_alert *other = log->items; other < log->items + log->count; other++) {
        bool alike = other->job == alert->job && other->pid == alert->pid &&
                     differ_only_in_figures(other->text, alert->text);
        before |= alike && other < alert;
        after |= alike && other > alert;
    }
    return before && after && facts->nodes[alert->job->stream].imported_from;
}

void fl_alerts_text(const struct fl_facts *facts, struct fl_buffer *out)
{
    if (facts->alerts.count)
        fl_buffer_puts(out, "\nAlerts\n");
    bool repeats = false;
    for (size_t i = 0; i < facts->alerts.count; i++) {
        const struct fl_alert *alert = &facts->alerts.items[i];
        if (is_repeat(facts, alert)) {
            repeats = true;
            continue;
        }
        fl_buffer_printf(out, "  %8s ", fl_duration(alert->time).text);
        fl_text_for_terminal(out, alert->text, TEXT_COLUMNS);
        fl_buffer_byte(out, '\n');
    }
    if (repeats)
        fl_buffer_puts(out, "\n  Of alerts that repeat, these are the first and the last.\n");
}

void fl_alerts_json(struct fl_json *json, const struct fl_facts *facts)
{
    fl_json_open(json, "alerts", '[');
    for (size_t i = 0; i < facts->alerts.count; i++) {
        const struct fl_alert *alert = &facts->alerts.items[i];
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "kind", alert->kind);
        fl_json_seconds(json, "time_s", alert->time);
        fl_json_text(json, "text", alert->text);
        fl_json_text(json, "host", facts->nodes[alert->job->stream].name);
        fl_json_integer(json, "pid", alert->pid);
        fl_json_integer(json, "bytes", alert->bytes);
        fl_json_integer(json, "limit_bytes", alert->limit);
        fl_json_integer(json, "bytes_per_s", alert->bytes_per_s);
        fl_json_seconds(json, "time_left_s", alert->time_left);
        fl_json_seconds(json, "since_s", alert->since);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}
