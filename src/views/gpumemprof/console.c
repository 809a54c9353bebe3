#include "views/gpumemprof/console.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

#define RULE "------------------------------\n"

struct fl_label fl_gpumemprof_size(int64_t bytes, bool in_gb, const char *unknown)
{
    struct fl_label label;
    if (bytes == FL_UNKNOWN)
        snprintf(label.text, sizeof label.text, "%s", unknown);
    else
        snprintf(label.text, sizeof label.text, "%.2f %s",
                 (double)bytes / (double)(in_gb ? FL_GIB : FL_MIB), in_gb ? "GB" : "MB");
    return label;
}

struct fl_label fl_gpumemprof_real(double real)
{
    struct fl_label label;
    int len = snprintf(label.text, sizeof label.text, "%.15g", real);
    if (!label.text[strspn(label.text, "-0123456789")])
        snprintf(label.text + len, sizeof label.text - (size_t)len, ".0");
    return label;
}

static bool is_of_gpu(const struct fl_tracking_figures *figures)
{
    return strcmp(figures->backend, "cpu") != 0;
}

static struct fl_label size(const struct fl_tracking_figures *figures, int64_t bytes)
{
    return fl_gpumemprof_size(bytes, is_of_gpu(figures), "N/A");
}

static struct fl_label current(const struct fl_tracking_figures *figures)
{
    return fl_gpumemprof_size(figures->allocated, is_of_gpu(figures), "-");
}

void fl_put_labelled(struct fl_buffer *out, const char *label, const char *text)
{
    fl_buffer_puts(out, label);
    fl_text_for_terminal(out, text, SIZE_MAX / 2);
    fl_buffer_byte(out, '\n');
}

void fl_put_alert_line(struct fl_buffer *out, int64_t time, const char *type, const char *text,
                       int64_t rank)
{
    struct tm local = { 0 };
    localtime_r(&(time_t){ time / FL_SECOND }, &local);
    fl_buffer_printf(out, "[%02d:%02d:%02d] ", local.tm_hour, local.tm_min, local.tm_sec);
    for (; *type; type++)
        fl_buffer_byte(out, (char)toupper((unsigned char)*type));
    fl_buffer_puts(out, ": ");
    fl_text_for_terminal(out, text, SIZE_MAX / 2);
    if (rank != FL_UNKNOWN)
        fl_buffer_printf(out, " (rank %" PRId64 ")", rank);
    fl_buffer_byte(out, '\n');
}

void fl_put_monitor_status(struct fl_buffer *out, const struct fl_tracking_figures *figures,
                           int64_t elapsed)
{
    fl_buffer_printf(out, "Elapsed: %.1fs, Current Memory: %s\n", fl_seconds(elapsed),
                     current(figures).text);
}

void fl_put_monitor_summary(struct fl_buffer *out, const struct fl_tracking_figures *figures)
{
    fl_buffer_printf(out,
                     "\nMonitoring Summary:\n" RULE "Snapshots collected: %" PRId64
                     "\nPeak memory usage: %s\nMemory change from baseline: %s\n",
                     figures->samples, size(figures, figures->peak).text,
                     size(figures, figures->change).text);
}

void fl_put_track_status(struct fl_buffer *out, const struct fl_tracking_figures *figures,
                         int64_t elapsed)
{
    fl_buffer_printf(out, "Elapsed: %.1fs, Memory: %s ", fl_seconds(elapsed),
                     current(figures).text);
    if (figures->allocated != FL_UNKNOWN && figures->total > 0)
        fl_buffer_printf(out, "(%.1f%%)", fl_percent(figures->allocated, figures->total));
    else
        fl_buffer_puts(out, "(-)");
    fl_buffer_printf(out, ", Peak: %s, Health: %s", size(figures, figures->peak).text,
                     figures->health);
    if (figures->next_retry != FL_UNKNOWN)
        fl_buffer_printf(
            out, ", Retry In: %.1fs",
            fl_seconds(fl_max(figures->next_retry - fl_read_clock(CLOCK_REALTIME), 0)));
    fl_buffer_byte(out, '\n');
}

void fl_put_track_summary(struct fl_buffer *out, const struct fl_tracking_figures *figures)
{
    fl_buffer_printf(out,
                     "\nTracking Summary:\n" RULE "Total events: %" PRId64 "\nPeak memory: %s\n",
                     figures->events, size(figures, figures->peak).text);
    if (is_of_gpu(figures))
        fl_buffer_printf(out, "Peak device memory: %s\n", size(figures, figures->peak_used).text);
    if (is_of_gpu(figures) || *figures->last_error)
        fl_buffer_printf(out, "Collector health: %s\n", figures->health);
    if (*figures->last_error)
        fl_put_labelled(out, "Last collector error: ", figures->last_error);
}
