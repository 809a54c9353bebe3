/* The curves and marks of --plot, as a document and as a page. */
#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "views/comparison/comparison.h"
#include "views/html/page.h"
#include "views/moose/views.h"

/* These are shared out among the logs. */
enum {
    MOST_POINTS = 1 << 18,
    MOST_MARKS = 20000,   /* of each kind; then several rows have one */
    MOST_TEXT = 32 << 20, /* likewise, in bytes */
};

/* The output of all its rows, or the stack of the fullest. */
struct mark {
    const char *kind; /* NULL if none are wanted */
    bool adds_up;
    int64_t rows_each, rows;
    size_t room, left_out;
    int64_t time, total;
    struct fl_buffer text;
};

struct plotting {
    struct fl_moose_plotted *plotted;
    const struct fl_moose_look *look;
    struct fl_json json;
    struct mark output, stack;
};

static struct mark plan_marks(const char *kind, int64_t rows, size_t logs)
{
    int64_t marks = fl_max(fl_min(rows, MOST_MARKS / (int64_t)logs), 1);
    return (struct mark){ .kind = kind,
                          .rows_each = (rows + marks - 1) / marks,
                          .room = MOST_TEXT / logs / (size_t)marks };
}

static void finish_mark(struct plotting *plotting, struct mark *mark)
{
    if (!mark->rows)
        return;
    struct fl_json *json = &plotting->json;
    struct fl_buffer shown = { 0 };
    fl_moose_put_text(&shown, fl_moose_text_of(&mark->text), plotting->look->color);
    if (mark->left_out)
        fl_buffer_printf(&shown, "\n[%s more, which --read --%s shows]",
                         fl_size((int64_t)mark->left_out).text, mark->kind);
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "kind", mark->kind);
    fl_json_seconds(json, "time_s", mark->time);
    fl_json_integer(json, "bytes", mark->total);
    fl_json_text(json, "text", fl_buffer_text(&shown));
    fl_json_close(json, '}');
    json->out->failed |= shown.failed || mark->text.failed;
    fl_buffer_free(&shown);
    fl_buffer_clear(&mark->text);
    mark->rows = 0;
    mark->left_out = 0;
}

static void add_to_mark(struct plotting *plotting, struct mark *mark,
                        const struct fl_moose_row *row, struct fl_moose_text text)
{
    if (!mark->kind || !text.len)
        return;
    bool leads = !mark->rows || (!mark->adds_up && row->total > mark->total);
    if (leads) {
        mark->time = row->time - plotting->plotted->survey.first;
        mark->total = row->total;
        mark->left_out = 0;
        fl_buffer_clear(&mark->text);
    }
    if (leads || mark->adds_up) {
        size_t kept = (size_t)fl_min((int64_t)text.len, (int64_t)(mark->room - mark->text.len));
        fl_buffer_append(&mark->text, text.data, kept);
        mark->left_out += text.len - kept;
    }
    if (++mark->rows == mark->rows_each)
        finish_mark(plotting, mark);
}

static bool plot_row(void *context, const struct fl_moose_row *row)
{
    struct plotting *plotting = context;
    struct fl_moose_plotted *plotted = plotting->plotted;
    fl_curve_sample(&plotted->curve, row->time - plotted->survey.first, (double)row->total);
    add_to_mark(plotting, &plotting->output, row, row->output);
    if (memchr(row->backtrace.data, '#', row->backtrace.len)) /* not the `True` of a timeout */
        add_to_mark(plotting, &plotting->stack, row, row->backtrace);
    return true;
}

static int64_t length_of(const struct fl_moose_plotted *plotted)
{
    return fl_max(plotted->survey.last - plotted->survey.first, FL_MILLISECOND);
}

int fl_moose_plot(struct fl_moose_plotted *plotted, const struct fl_facts *facts,
                  const struct fl_moose_look *look, size_t logs, struct fl_error *error)
{
    int result = fl_moose_survey(facts, &plotted->survey, error);
    if (result)
        return result;
    struct plotting plotting = {
        .plotted = plotted,
        .look = look,
        .json = { .out = &plotted->marks, .compact = true },
        .output = plan_marks(look->output ? "stdout" : NULL, plotted->survey.outputs, logs),
        .stack = plan_marks(look->stacks ? "pstack" : NULL, plotted->survey.stacks, logs),
    };
    plotting.output.adds_up = true;
    /* Beyond its last row, so that the fall to 0 is drawn. */
    int64_t end = length_of(plotted) + length_of(plotted) / 200;
    plotted->curve = fl_curve_begin(0, end, MOST_POINTS / (logs + 3), false);
    struct fl_moose_visitor visitor = { plot_row, &plotting, .with_peaks = true };
    result = fl_moose_visit_rows(facts, &visitor, error);
    finish_mark(&plotting, &plotting.output);
    finish_mark(&plotting, &plotting.stack);
    fl_buffer_free(&plotting.output.text);
    fl_buffer_free(&plotting.stack.text);
    return plotted->marks.failed ? fl_fail(error, -ENOMEM, "out of memory") : result;
}

void fl_moose_plotted_free(struct fl_moose_plotted *plotted)
{
    fl_curve_free(&plotted->curve);
    fl_buffer_free(&plotted->marks);
}

static void write_look(struct fl_json *json, const struct fl_moose_look *look)
{
    fl_json_open(json, "look", '{');
    fl_json_flag(json, "dark", look->dark);
    fl_json_text(json, "legend", look->legend);
    fl_json_flag(json, "legend_chosen", look->legend_chosen);
    fl_json_integer(json, "rotate_text", look->rotate_text);
    fl_json_integer(json, "trim_text", look->trim_text);
    fl_json_open(json, "move_text", '[');
    for (size_t i = 0; i < FL_COUNT(look->move_text); i++)
        fl_json_integer(json, NULL, look->move_text[i]);
    fl_json_close(json, ']');
    fl_json_close(json, '}');
}

void fl_moose_plot_json(struct fl_buffer *out, const struct fl_moose_plotted *logs, size_t count,
                        const struct fl_moose_look *look)
{
    struct fl_json json = { .out = out, .compact = true };
    fl_json_open(&json, NULL, '{');
    write_look(&json, look);
    fl_json_open(&json, "series", '[');
    for (size_t i = 0; i < count; i++)
        fl_curve_json(&json, fl_numbered("log.", i).text, &logs[i].curve,
                      (struct fl_curve_form){ 0 });
    fl_json_close(&json, ']');
    fl_json_open(&json, "logs", '[');
    for (size_t i = 0; i < count; i++) {
        fl_json_open(&json, NULL, '{');
        fl_json_text(&json, "name", logs[i].name);
        fl_json_open(&json, "marks", '[');
        fl_buffer_append(out, fl_buffer_text(&logs[i].marks), logs[i].marks.len);
        fl_json_close(&json, ']');
        fl_json_close(&json, '}');
    }
    fl_json_close(&json, ']');
    fl_json_close(&json, '}');
}

static void write_verdict(struct fl_json *json, const struct fl_moose_plotted *logs, size_t count)
{
    const struct fl_moose_plotted *highest = logs;
    for (size_t i = 0; i < count; i++)
        highest = logs[i].survey.peak > highest->survey.peak ? &logs[i] : highest;
    struct fl_buffer text = { 0 };
    fl_buffer_printf(&text, "Memory peaked at %s in %s", fl_size(highest->survey.peak).text,
                     highest->name);
    fl_json_open(json, "verdict", '{');
    fl_json_text(json, "headline", fl_buffer_text(&text));
    fl_json_open(json, "lines", '[');
    for (size_t i = 0; i < count && count <= FL_CROWD; i++) {
        const struct fl_moose_survey *survey = &logs[i].survey;
        fl_buffer_clear(&text);
        fl_buffer_printf(&text, "%s, up to %s", fl_duration(survey->last - survey->first).text,
                         fl_size(survey->peak).text);
        if (!logs[i].marks.len && (survey->outputs || survey->stacks))
            fl_buffer_printf(&text, "; --%s",
                             survey->outputs ? "stdout would mark its output"
                                             : "pstack would mark its stacks");
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "label", logs[i].name);
        fl_json_text(json, "text", fl_buffer_text(&text));
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_json_close(json, '}');
    fl_buffer_free(&text);
}

static void write_chart(struct fl_json *json, const struct fl_moose_plotted *logs, size_t count)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "id", "logs");
    fl_json_text(json, "title", "Memory");
    fl_json_text(json, "section", "Each from its own start");
    fl_json_text(json, "kind", "comparison");
    fl_json_open(json, "series", '[');
    for (size_t i = 0; i < count; i++) {
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "id", fl_numbered("log.", i).text);
        fl_json_text(json, "label", logs[i].name);
        fl_json_text(json, "unit", "bytes");
        fl_json_text(json, "role", "line");
        fl_json_integer(json, "peak", logs[i].survey.peak);
        fl_json_text(json, "part", "logs");
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_json_open(json, "limits", '[');
    fl_json_close(json, ']');
    fl_json_close(json, '}');
}

void fl_moose_page(struct fl_buffer *out, const struct fl_moose_plotted *logs, size_t count,
                   const struct fl_moose_look *look)
{
    struct fl_page page;
    struct fl_buffer text = { 0 };
    struct fl_json json = { .out = &text, .compact = true };
    const char *title = count == 1 ? logs->name : "Memory logs";
    int64_t longest = 0;
    for (size_t i = 0; i < count; i++)
        longest = fl_max(longest, logs[i].curve.to);
    fl_page_begin(&page, out, title);
    fl_json_open(&json, NULL, '{');
    fl_bare_run_json(&json, title, longest);
    write_verdict(&json, logs, count);
    fl_json_open(&json, "charts", '[');
    write_chart(&json, logs, count);
    fl_json_close(&json, ']');
    fl_json_close(&json, '}');
    fl_page_plain_part(&page, "run", &text);
    fl_buffer_clear(&text);
    fl_moose_plot_json(&text, logs, count, look);
    fl_page_part(&page, "logs", &text, SIZE_MAX);
    fl_page_end(&page);
    fl_buffer_free(&text);
}
