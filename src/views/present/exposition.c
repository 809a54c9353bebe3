#include "views/present/exposition.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/text.h"

enum {
    LONGEST_LABEL = 200 /* characters */
};

void fl_label_text(struct fl_exposition *exposition, const char *name, const char *value)
{
    struct fl_buffer *labels = &exposition->labels;
    if (!value || !*value)
        return;
    fl_buffer_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
    for (size_t count = 0; *value && count < LONGEST_LABEL; count++) {
        uint32_t c;
        size_t len = fl_utf8_next(value, &c);
        if (c == '\n')
            fl_buffer_puts(labels, "\\n");
        else if (!len || c < ' ' || (c >= 0x7f && c <= 0x9f) || c == 0x2028 || c == 0x2029)
            fl_buffer_puts(labels, "\xef\xbf\xbd");
        else if (c == '"' || c == '\\')
            fl_buffer_printf(labels, "\\%c", (char)c);
        else
            fl_buffer_append(labels, value, len);
        value += len ? len : 1;
    }
    fl_buffer_byte(labels, '"');
}

void fl_label_number(struct fl_exposition *exposition, const char *name, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    fl_label_text(exposition, name, value == FL_UNKNOWN ? NULL : text);
}

static void keep(struct fl_exposition *exposition, const struct fl_metric *metric,
                 const struct fl_buffer *key, double value)
{
    size_t known = exposition->series.count;
    bool full = known == FL_MOST_SERIES;
    if (key->failed || !FL_RESERVE(exposition->values, exposition->capacity, known + 1)) {
        exposition->out->failed = true;
        return;
    }
    uint32_t id = fl_dictionary_id(&exposition->series, key->data, key->len, !full);
    if (id == FL_NO_ID && full)
        exposition->dropped++;
    else if (id == FL_NO_ID)
        exposition->out->failed = true;
    else if (id == known)
        exposition->values[id] = value;
    else if (metric->adds_up)
        exposition->values[id] += value;
}

void fl_expose(struct fl_exposition *exposition, const struct fl_metric *metric, const char *suffix,
               double value)
{
    if (isfinite(value)) {
        struct fl_buffer key = { .failed = exposition->labels.failed };
        fl_buffer_printf(&key, exposition->labels.len ? "%s{%s} " : "%s%s ", suffix,
                         fl_buffer_text(&exposition->labels));
        keep(exposition, metric, &key, value);
        fl_buffer_free(&key);
    }
    fl_buffer_clear(&exposition->labels);
}

void fl_end_metric(struct fl_exposition *exposition, const struct fl_metric *metric)
{
    struct fl_buffer *out = exposition->out;
    if (exposition->series.count)
        fl_buffer_printf(out, "# HELP floodline_%s %s\n# TYPE floodline_%s %s\n", metric->name,
                         metric->help, metric->name, metric->type);
    for (uint32_t id = 0; id < exposition->series.count; id++) {
        struct fl_cursor key = fl_dictionary_entry(&exposition->series, id);
        fl_buffer_printf(out, "floodline_%s%.*s%.15g\n", metric->name, (int)key.left,
                         (const char *)key.at, exposition->values[id]);
    }
    fl_dictionary_free(&exposition->series);
    exposition->series = (struct fl_dictionary){ 0 };
}

void fl_exposition_free(struct fl_exposition *exposition)
{
    fl_dictionary_free(&exposition->series);
    fl_buffer_free(&exposition->labels);
    free(exposition->values);
}
