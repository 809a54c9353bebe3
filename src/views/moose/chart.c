/* The text chart of --read. docs/moose.md gives its layout. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "views/moose/views.h"

#define PLAIN "\033[0m"
#define RISEN "\033[31m"
#define FALLEN "\033[32m"
#define LEVEL "\033[36m"

enum {
    BESIDE_BAR = 40, /* columns */
    BAR_MARGIN = 6,
    DECIMAL_DIGITS = 28,
    TEXT_INDENT = 33,
    BATCH = 1 << 16,
};

struct surveying {
    struct fl_moose_survey *survey;
    struct fl_buffer host; /* the first row's */
};

static bool survey_row(void *context, const struct fl_moose_row *row)
{
    struct surveying *surveying = context;
    struct fl_moose_survey *survey = surveying->survey;
    if (survey->first == FL_UNKNOWN) {
        survey->first = row->time;
        fl_buffer_append(&surveying->host, row->host.data, row->host.len);
    }
    survey->last = row->time;
    survey->peak = fl_max(survey->peak, row->total);
    survey->outputs += row->output.len > 0;
    survey->stacks += row->backtrace.len > 0;
    survey->several_hosts |= strcmp(fl_buffer_text(&surveying->host), row->host.data) != 0;
    return true;
}

int fl_moose_survey(const struct fl_facts *facts, struct fl_moose_survey *survey,
                    struct fl_error *error)
{
    *survey = (struct fl_moose_survey){ .first = FL_UNKNOWN };
    struct surveying surveying = { .survey = survey };
    struct fl_moose_visitor visitor = { survey_row, &surveying, .with_peaks = true };
    int result = fl_moose_visit_rows(facts, &visitor, error);
    fl_buffer_free(&surveying.host);
    if (!result && visitor.of_gpus)
        fl_say("this run has no host memory, so that of its GPUs is shown");
    return result;
}

/* The length of the colour code at the start of a string, or 0. */
static size_t color_code(const char *text)
{
    size_t len = fl_starts_with(text, "\033[") ? 2 + strspn(text + 2, "0123456789;:") : 0;
    return len && text[len] == 'm' ? len + 1 : 0;
}

void fl_moose_put_text(struct fl_buffer *out, struct fl_moose_text text, bool color)
{
    struct fl_buffer copy = { 0 };
    bool colored = false;
    fl_buffer_append(&copy, text.data, text.len);
    for (char *at = copy.data, *end = at + copy.len; at < end;) {
        size_t len = color_code(at);
        if (len) {
            fl_buffer_append(out, at, color ? len : 0);
            colored = color;
        } else if ((len = strspn(at, "\t\r\n"))) {
            fl_buffer_append(out, at, len);
        } else if (!*at) {
            fl_buffer_puts(out, "\\x00");
            len = 1;
        } else {
            len = 1 + strcspn(at + 1, "\033\t\r\n");
            char next = at[len];
            at[len] = '\0';
            fl_text_for_terminal(out, at, SIZE_MAX / 2);
            at[len] = next;
        }
        at += len;
    }
    fl_buffer_puts(out, colored ? PLAIN : "");
    out->failed |= copy.failed;
    fl_buffer_free(&copy);
}

struct chart {
    const struct fl_moose_look *look;
    struct fl_moose_survey survey;
    struct fl_buffer out;
    int64_t previous;
    int fd, failure;
};

/* "1,354,958" */
static struct fl_label kibibytes(int64_t bytes)
{
    struct fl_label digits, label = { "" };
    int count = snprintf(digits.text, sizeof digits.text, "%" PRId64, bytes / FL_KIB);
    for (int from = 0, to = 0; from < count; from++) {
        if (from && (count - from) % 3 == 0)
            label.text[to++] = ',';
        label.text[to++] = digits.text[from];
    }
    return label;
}

/* So many of `steps` as `bytes` is of the peak, rounded down. */
static int64_t share(const struct chart *chart, int64_t bytes, int64_t steps)
{
    int64_t peak = chart->survey.peak / FL_KIB;
    return peak ? fl_min(bytes / FL_KIB, peak) * steps / peak : 0;
}

/* memory_logger multiplies by width / peak, and rounds both steps to 28 digits. So a bar that
 * should have a whole number of columns is at times one short, and ours is too. */
static int64_t bar_length(const struct chart *chart, int64_t bytes, int64_t width)
{
    int64_t peak = chart->survey.peak / FL_KIB, length = share(chart, bytes, width);
    if (!length || length * peak != bytes / FL_KIB * width)
        return length;
    while (peak <= width)
        peak *= 10;
    int64_t rest = width;
    double tolerance = (double)width;
    for (; rest * 10 < peak; rest *= 10)
        tolerance *= 10;
    for (int digit = 0; digit < DECIMAL_DIGITS; digit++)
        rest = rest * 10 % peak;
    for (int64_t below = length - 1; below; below /= 10)
        tolerance *= 10;
    return length - (2 * rest < peak && 2 * (double)(length * rest) > tolerance);
}

static struct fl_label percent_of(const struct chart *chart, int64_t total)
{
    struct fl_label label;
    int hundredths = (int)share(chart, total, 10000);
    if (!total || hundredths == 10000)
        snprintf(label.text, sizeof label.text, "%d", hundredths / 100);
    else
        snprintf(label.text, sizeof label.text, "%02d.%02d", hundredths / 100, hundredths % 100);
    return label;
}

static void put_heading(struct chart *chart)
{
    fl_buffer_printf(&chart->out,
                     "Date Stamp                 Memory Usage | Percent of MAX memory used: "
                     "( %s K )\n",
                     kibibytes(chart->survey.peak).text);
}

static void put_time(struct fl_buffer *out, int64_t time)
{
    time = fl_max(time, 0);
    time_t seconds = time / FL_SECOND;
    struct tm local = { 0 };
    char text[32];
    localtime_r(&seconds, &local);
    fl_buffer_append(out, text, strftime(text, sizeof text, "%d %b %H:%M:%S", &local));
    fl_buffer_printf(out, ".%06" PRId64, time % FL_SECOND / FL_MICROSECOND);
}

static void put_dashes(struct fl_buffer *out, int64_t count)
{
    while (count-- > 0)
        fl_buffer_byte(out, '-');
}

/* Returns the columns that it takes. */
static int64_t put_marker(struct chart *chart, const struct fl_moose_row *row, const char *color)
{
    struct fl_buffer *out = &chart->out;
    if (!chart->look->separate) {
        fl_buffer_puts(out, chart->survey.several_hosts ? "< >" : "");
        return chart->survey.several_hosts ? 3 : 0;
    }
    fl_buffer_printf(out, "< %s", *color ? PLAIN : "");
    size_t columns = strlen("<  >") + fl_text_for_terminal(out, row->host.data, SIZE_MAX / 2);
    size_t before = out->len;
    fl_buffer_printf(out, " - %10s K", kibibytes(row->memory).text);
    columns += out->len - before;
    fl_buffer_printf(out, "%s >", color);
    return (int64_t)columns;
}

static const char *color_of(const struct chart *chart, int64_t total)
{
    if (!chart->look->color)
        return "";
    if (total == chart->survey.peak)
        return PLAIN;
    return total > chart->previous ? RISEN : total < chart->previous ? FALLEN : LEVEL;
}

static void put_lines(struct chart *chart, const char *name, struct fl_moose_text text)
{
    for (const char *at = text.data, *end = at + text.len; at < end;) {
        struct fl_moose_text line = { at, 0 };
        while (at + line.len < end && at[line.len] != '\n' &&
               (at[line.len] != '\r' || !chart->look->on_terminal))
            line.len++;
        at += line.len + 1;
        if (!line.len)
            continue;
        fl_buffer_printf(&chart->out, "%*s%s | ", TEXT_INDENT, "", name);
        fl_moose_put_text(&chart->out, line, chart->look->color);
        fl_buffer_byte(&chart->out, '\n');
    }
}

static bool flush(struct chart *chart)
{
    if (!chart->failure)
        chart->failure =
            chart->out.failed ? -ENOMEM : fl_write_all(chart->fd, chart->out.data, chart->out.len);
    fl_buffer_clear(&chart->out);
    return !chart->failure;
}

static bool put_row(void *context, const struct fl_moose_row *row)
{
    struct chart *chart = context;
    struct fl_buffer *out = &chart->out;
    const char *color = color_of(chart, row->total);
    struct fl_label percent = percent_of(chart, row->total);
    int64_t width = fl_max(chart->look->columns - BESIDE_BAR, 0);
    int64_t own = chart->survey.several_hosts ? bar_length(chart, row->memory, width) : 0;
    put_time(out, row->time);
    fl_buffer_printf(out, "%15s K | %s", kibibytes(row->total).text, color);
    put_dashes(out, own);
    int64_t taken = own + put_marker(chart, row, color) + (int64_t)strlen(percent.text);
    put_dashes(out, bar_length(chart, row->total, width) - taken - BAR_MARGIN);
    fl_buffer_printf(out, "%s| %s%%\n", *color ? PLAIN : "", percent.text);
    if (chart->look->output)
        put_lines(chart, "stdout", row->output);
    if (chart->look->stacks)
        put_lines(chart, "pstack", row->backtrace);
    chart->previous = row->total;
    return out->len < BATCH || flush(chart);
}

int fl_moose_chart(const struct fl_facts *facts, const struct fl_moose_look *look, int fd,
                   struct fl_error *error)
{
    struct chart chart = { .look = look, .fd = fd };
    struct fl_moose_visitor visitor = { put_row, &chart, .with_peaks = true };
    int result = fl_moose_survey(facts, &chart.survey, error);
    if (result)
        return result;
    tzset();
    put_heading(&chart);
    result = fl_moose_visit_rows(facts, &visitor, error);
    put_heading(&chart);
    if (!result && !flush(&chart))
        result =
            fl_fail(error, chart.failure, "cannot write the chart: %s", strerror(-chart.failure));
    fl_buffer_free(&chart.out);
    return result;
}
