#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "views/top/table.h"
#include "views/top/top.h"

enum {
    HEADLINE_LINES = 3,
    ALERT_LINES = 2,
    PRINTED_NOTES = 5, /* alerts, and lines of output, in a frame of any height */
    TIME_COLUMNS = 9,
    STEADY_DRAWS = 60,
    ROOMY = 30, /* lines, from which on there is one between panels */
};

static const char *const panel_names[] = { "hosts", "GPUs", "ranks", "processes" };

static struct fl_parties parties_of(const struct fl_present *present, enum fl_top_panel panel)
{
    const struct fl_parties all[] = { present->hosts, present->gpus, present->ranks,
                                      present->processes };
    return all[panel];
}

size_t fl_top_rows(const struct fl_top *top, enum fl_top_panel panel)
{
    const struct fl_facts *facts = &top->present->facts;
    const struct fl_parties *hosts = &top->present->hosts;
    /* Some tools record nothing of the host. */
    if (panel == FL_PANEL_HOSTS && hosts->count == 1 && hosts->items->node->imported_from &&
        hosts->items->memory.bytes == FL_UNKNOWN)
        return 0;
    if (panel < FL_PANEL_ALERTS)
        return parties_of(top->present, panel).count;
    return panel == FL_PANEL_ALERTS ? facts->alerts.count : facts->line_count;
}

static void draw_title(const struct fl_top *top, struct fl_frame_text *frame)
{
    const struct fl_present *present = top->present;
    const struct fl_run_info *run = present->facts.run;
    struct fl_buffer text = { 0 };
    fl_frame_put(frame, FL_STYLE_STRONG, "floodline  ", SIZE_MAX);
    fl_buffer_printf(&text, "%s %s  ",
                     !present->live ? "as it stood at"
                     : top->paused  ? "screen paused at"
                                    : "running",
                     fl_duration(fl_min(present->to, present->downfall)).text);
    fl_frame_put(frame, present->live && !top->paused ? FL_STYLE_GOOD : FL_STYLE_PLAIN,
                 fl_buffer_text(&text), SIZE_MAX);
    fl_buffer_clear(&text);
    if (run->lost_events)
        fl_buffer_printf(&text, "%" PRIu64 " event%s lost  ", run->lost_events,
                         run->lost_events > 1 ? "s" : "");
    else if (run->damage_count)
        fl_buffer_puts(&text, "damaged  ");
    if (run->selected.options && *run->selected.options)
        fl_buffer_printf(&text, "only%s  ", run->selected.options);
    fl_frame_put(frame, FL_STYLE_WARNING, fl_buffer_text(&text), SIZE_MAX);
    fl_buffer_clear(&text);
    for (size_t i = 0; i < present->facts.node_count && !text.len; i++)
        if (present->facts.nodes[i].job)
            fl_short_command(&text,
                             fl_attrs_text(present->facts.nodes[i].job->attrs, "command", ""),
                             frame->screen.width - frame->column);
    fl_frame_put(frame, FL_STYLE_PLAIN, fl_buffer_text(&text), SIZE_MAX);
    fl_frame_end_line(frame);
    fl_buffer_free(&text);
    if (top->headline && !top->helping)
        fl_frame_wrap(frame, FL_STYLE_STRONG, top->headline,
                      frame->screen.height > ROOMY / 2 ? HEADLINE_LINES : 1);
}

static void draw_time(struct fl_frame_text *frame, int64_t time)
{
    fl_frame_put(frame, FL_STYLE_FAINT, fl_duration(time).text, SIZE_MAX);
    fl_frame_pad(frame, FL_STYLE_PLAIN, TIME_COLUMNS);
}

static size_t alert_lines(const struct fl_top *top, const struct fl_frame_text *frame)
{
    return top->zoomed || frame->screen.height >= ROOMY ? ALERT_LINES : 1;
}

static void draw_notes(const struct fl_top *top, struct fl_frame_text *frame,
                       enum fl_top_panel panel, size_t first)
{
    const struct fl_facts *facts = &top->present->facts;
    enum fl_style ground = top->interactive && top->focus == panel ? FL_STYLE_BAR : FL_STYLE_STRONG;
    fl_frame_put(frame, ground, panel == FL_PANEL_ALERTS ? "ALERTS" : "OUTPUT", SIZE_MAX);
    fl_frame_pad(frame, ground, SIZE_MAX);
    fl_frame_end_line(frame);
    for (size_t i = first; i < first + top->views[panel].shown; i++) {
        if (panel == FL_PANEL_OUTPUT) {
            draw_time(frame, facts->lines[i].time);
            fl_frame_wrap(frame, FL_STYLE_PLAIN, fl_buffer_text(&facts->lines[i].text), 1);
            continue;
        }
        const struct fl_alert *alert = &facts->alerts.items[i];
        bool grave = strcmp(alert->kind, "critical") == 0 || strcmp(alert->kind, "gpu_fault") == 0;
        bool benign = strcmp(alert->kind, "resumed") == 0 || strcmp(alert->kind, "action") == 0;
        draw_time(frame, alert->time);
        fl_frame_wrap(frame,
                      grave    ? FL_STYLE_DANGER
                      : benign ? FL_STYLE_PLAIN
                               : FL_STYLE_WARNING,
                      alert->text, alert_lines(top, frame));
    }
}

static size_t first_shown(const struct fl_top *top, enum fl_top_panel panel)
{
    const struct fl_top_view *view = &top->views[panel];
    size_t scrolled = (size_t)view->scrolled;
    return panel < FL_PANEL_ALERTS ? scrolled : fl_top_rows(top, panel) - view->shown - scrolled;
}

/* Each panel gets a row in turn. Ranks and processes get two, and notes few unless chosen. */
static void share_lines(struct fl_top *top, const struct fl_frame_text *frame, size_t lines,
                        size_t gap)
{
    const enum fl_top_panel turns[] = {
        top->focus,      FL_PANEL_HOSTS,     FL_PANEL_RANKS,  FL_PANEL_GPUS,
        FL_PANEL_ALERTS, FL_PANEL_PROCESSES, FL_PANEL_OUTPUT, FL_PANEL_RANKS,
    };
    for (size_t panel = 0; panel < FL_PANELS; panel++)
        top->views[panel].shown = 0;
    for (size_t before = 0; lines != before;) {
        before = lines;
        for (size_t i = 0; i < (top->zoomed ? 1 : FL_COUNT(turns)); i++) {
            enum fl_top_panel panel = turns[i];
            size_t *shown = &top->views[panel].shown, most = fl_top_rows(top, panel);
            size_t cost =
                (panel == FL_PANEL_ALERTS ? alert_lines(top, frame) : 1) + (*shown ? 0 : 1 + gap);
            bool enough = panel >= FL_PANEL_ALERTS && i && *shown >= PRINTED_NOTES;
            if (*shown < most && cost <= lines && !enough) {
                ++*shown;
                lines -= cost;
            }
        }
    }
    for (enum fl_top_panel panel = 0; panel < FL_PANELS; panel++) {
        struct fl_top_view *view = &top->views[panel];
        view->scrolled =
            fl_max(fl_min(view->scrolled, (int64_t)(fl_top_rows(top, panel) - view->shown)), 0);
    }
}

static void draw_panel(struct fl_top *top, struct fl_frame_text *frame, enum fl_top_panel panel)
{
    static const struct fl_top_column *const columns[] = { fl_host_columns, fl_gpu_columns,
                                                           fl_rank_columns, fl_process_columns };
    if (panel >= FL_PANEL_ALERTS) {
        draw_notes(top, frame, panel, first_shown(top, panel));
        return;
    }
    fl_draw_table(frame, &(struct fl_top_table){
                             top->present, columns[panel], parties_of(top->present, panel),
                             first_shown(top, panel), top->views[panel].shown,
                             top->interactive && top->focus == panel, top->views[panel].widths });
}

static void draw_footer(const struct fl_top *top, struct fl_frame_text *frame)
{
    struct fl_buffer text = { 0 };
    fl_buffer_printf(&text, "q quit  h help  by %s%s", fl_order_names[top->order],
                     top->reversed ? ", reversed" : "");
    for (size_t i = 0; i < FL_PANEL_ALERTS; i++) {
        enum fl_top_panel panel = (top->focus + i) % FL_PANEL_ALERTS;
        size_t shown = top->views[panel].shown, rows = fl_top_rows(top, panel);
        size_t first = first_shown(top, panel);
        if (shown && shown < rows)
            fl_buffer_printf(&text, "  %s %zu-%zu of %zu", panel_names[panel], first + 1,
                             first + shown, rows);
    }
    while (frame->line + 1 < frame->screen.height)
        fl_frame_end_line(frame);
    fl_frame_wrap(frame, FL_STYLE_FAINT, fl_buffer_text(&text), 1);
    fl_buffer_free(&text);
}

void fl_top_draw(struct fl_top *top, struct fl_frame_text *frame)
{
    size_t height = frame->screen.height, gap = height >= ROOMY;
    draw_title(top, frame);
    if (top->helping) {
        fl_frame_end_line(frame);
        fl_top_draw_help(frame);
        return;
    }
    if (!top->focus_chosen || !fl_top_rows(top, top->focus))
        top->focus = fl_top_rows(top, FL_PANEL_RANKS) ? FL_PANEL_RANKS : FL_PANEL_PROCESSES;
    for (size_t panel = 0; panel < FL_PANELS && !top->draws; panel++)
        memset(top->views[panel].widths, 0, sizeof top->views[panel].widths);
    top->draws = (top->draws + 1) % STEADY_DRAWS;
    size_t taken = frame->line + top->interactive;
    share_lines(top, frame, height > taken ? height - taken : 0, gap);
    for (enum fl_top_panel panel = 0; panel < FL_PANELS; panel++) {
        if (top->views[panel].shown && gap)
            fl_frame_end_line(frame);
        if (top->views[panel].shown)
            draw_panel(top, frame, panel);
    }
    if (top->interactive)
        draw_footer(top, frame);
}
