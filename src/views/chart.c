#include "views/chart.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "views/chart_page.h"
#include "views/merged_lines.h"

enum {
    MEMORY_COLUMNS = 10,
    CPU_COLUMNS = 6,
    FIGURE_COLUMNS = MEMORY_COLUMNS + CPU_COLUMNS + 2,
    GPU_COLUMNS = MEMORY_COLUMNS + CPU_COLUMNS + 1,
    NARROWEST_WITH_GPUS = 60,
    SHORTEST_BAR = 4,
    CAPTION_LINES = 9, /* header, footer and the shell's prompt */
    FEWEST_ROWS = 10,
    FLUSH_BYTES = 65536,
};

static const struct fl_chart_glyphs unicode_glyphs = {
    { " ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" }, "░", "┃", "└", "│",
};
static const struct fl_chart_glyphs ascii_glyphs = {
    { " ", ".", ".", ".", "#", "#", "#", "#", "#" }, "~", "|", "^", ":",
};

struct chart {
    struct fl_chart_page page;
    int64_t scale; /* the bytes of a full bar */
    int bar_cells, time_columns, hour_digits, row_decimals;
    size_t rows_drawn, events_drawn; /* the events are those of the last row drawn */
    int fd, write_result;
};

static void flush(struct chart *chart)
{
    struct fl_buffer *out = &chart->page.out;
    if (!chart->write_result)
        chart->write_result = out->failed ? -ENOMEM : fl_write_all(chart->fd, out->data, out->len);
    fl_buffer_clear(out);
}

static void end_line(struct chart *chart)
{
    fl_chart_style(&chart->page, FL_PLAIN);
    fl_buffer_byte(&chart->page.out, '\n');
    if (chart->page.out.len >= FLUSH_BYTES)
        flush(chart);
}

/* Elapsed time as [h:]mm:ss[.fff], aligned on its seconds. */
static void put_time(struct chart *chart, int64_t time, int decimals)
{
    struct fl_buffer *out = &chart->page.out;
    size_t start = out->len;
    int64_t seconds = time / FL_SECOND;
    if (chart->hour_digits)
        fl_buffer_printf(out, "%*" PRId64 ":", chart->hour_digits, seconds / 3600);
    int64_t minutes = chart->hour_digits ? seconds / 60 % 60 : seconds / 60;
    fl_buffer_printf(out, "%02" PRId64 ":%02" PRId64, minutes, seconds % 60);
    if (decimals) {
        int64_t unit = decimals == 1 ? 100 * FL_MILLISECOND : FL_MILLISECOND;
        fl_buffer_printf(out, ".%0*" PRId64, decimals, time % FL_SECOND / unit);
    }
    fl_buffer_printf(out, "%*s", (int)fl_max(chart->time_columns - (int)(out->len - start), 0), "");
}

/* The length of a bar in eighths of a cell; anything above zero is visible. */
static int eighths(const struct chart *chart, int64_t bytes)
{
    int length = (int)((double)bytes / (double)chart->scale * chart->bar_cells * 8 + 0.5);
    return bytes > 0 && !length ? 1 : length;
}

static int nearest_cell(int length)
{
    return (length + 4) / 8;
}

static void put_bar(struct chart *chart, const struct fl_bucket *bucket)
{
    struct fl_chart_page *page = &chart->page;
    int solid = eighths(chart, bucket->memory), high = eighths(chart, bucket->high);
    int cells = (solid + 7) / 8;
    if (high - solid >= 4) {
        /* A cell can't be part solid and part shaded, so both end on whole cells. */
        cells = nearest_cell(high);
        solid = 8 * (int)fl_min(nearest_cell(solid), cells - 1);
        page->spike_drawn = true;
    }
    bool near_limit = page->limit != FL_UNKNOWN && bucket->high >= page->limit / 10 * 9;
    const char *style = near_limit ? FL_YELLOW : FL_CYAN;
    int limit_cell = page->limit_drawn ? nearest_cell(eighths(chart, page->limit)) : -1;
    fl_chart_style(page, style);
    for (int cell = 0; cell < cells || cell <= limit_cell; cell++) {
        if (cell == limit_cell) {
            fl_chart_style(page, FL_RED);
            fl_buffer_puts(&page->out, page->glyphs->limit);
            fl_chart_style(page, style);
        } else if (cell * 8 < solid) {
            fl_buffer_puts(&page->out, page->glyphs->eighths[fl_min(solid - cell * 8, 8)]);
        } else {
            fl_buffer_puts(&page->out, cell < cells ? page->glyphs->spike : " ");
        }
    }
}

static void begin_remark(struct chart *chart, const char *style)
{
    fl_chart_style(&chart->page, style);
    fl_buffer_printf(&chart->page.out, "%*s %s ", chart->time_columns, "",
                     chart->page.glyphs->event);
}

static void put_gpus(struct fl_chart_page *page, const struct fl_bucket *bucket)
{
    fl_buffer_printf(&page->out, " %*s", MEMORY_COLUMNS,
                     bucket->gpu_memory == FL_UNKNOWN ? "-" : fl_size(bucket->gpu_memory).text);
    if (bucket->gpu_time > 0)
        fl_buffer_printf(&page->out, " %*.0f%%", CPU_COLUMNS - 2,
                         bucket->gpu_busy / bucket->gpu_time);
    else
        fl_buffer_printf(&page->out, "%*s", CPU_COLUMNS, "?");
}

static void draw_row(struct chart *chart, size_t index)
{
    struct fl_chart_page *page = &chart->page;
    const struct fl_bucket *bucket = &page->buckets.items[index];
    put_time(chart, page->buckets.start + (int64_t)index * page->buckets.step, chart->row_decimals);
    if (bucket->high == FL_UNKNOWN) {
        fl_chart_style(page, FL_DIM);
        fl_buffer_printf(&page->out, "%*s%*s", MEMORY_COLUMNS, "-", CPU_COLUMNS, "-");
        if (page->buckets.has_gpus && bucket->gpu_memory != FL_UNKNOWN && fl_chart_origin(page))
            put_gpus(page, bucket);
        else
            fl_buffer_puts(&page->out, "  no samples");
        end_line(chart);
        return;
    }
    if (bucket->high == page->buckets.peak)
        fl_chart_style(page, FL_BOLD);
    fl_buffer_printf(&page->out, "%*s", MEMORY_COLUMNS, fl_size(bucket->high).text);
    fl_chart_style(page, FL_PLAIN);
    if (page->buckets.only_allocators)
        fl_buffer_printf(&page->out, " %*s", MEMORY_COLUMNS, fl_size(bucket->memory).text);
    else if (bucket->cores < 0)
        fl_buffer_printf(&page->out, "%*s", CPU_COLUMNS, "?");
    else
        fl_buffer_printf(&page->out, " %*.0f%%", CPU_COLUMNS - 2, bucket->cores * 100);
    if (page->buckets.has_gpus)
        put_gpus(page, bucket);
    fl_buffer_puts(&page->out, "  ");
    put_bar(chart, bucket);
    end_line(chart);
    if (bucket->incomplete) {
        begin_remark(chart, FL_DIM);
        fl_buffer_puts(&page->out, "a stream has no samples");
        end_line(chart);
    }
}

static void describe_death(const struct fl_chart_event *event, struct fl_buffer *text)
{
    struct fl_attrs attrs = event->process->attrs;
    int64_t rank = fl_attrs_number(attrs, "rank");
    if (rank != FL_UNKNOWN)
        fl_buffer_printf(text, "rank %" PRId64 ", ", rank);
    fl_buffer_printf(text, "pid %" PRId64 " killed by %s", fl_attrs_number(attrs, "pid"),
                     fl_signal_name((int)event->signal).text);
    const char *command = fl_attrs_text(attrs, "command", NULL);
    if (command)
        fl_buffer_printf(text, ": %s", command);
}

static void draw_event(struct chart *chart, const struct fl_chart_event *event)
{
    struct fl_chart_page *page = &chart->page;
    struct fl_buffer text = { 0 };
    if (event->kind == FL_CHART_DEATH)
        describe_death(event, &text);
    else if (event->kind == FL_CHART_ALERT || event->kind == FL_CHART_GPU_OOM)
        fl_buffer_puts(&text, event->wording ? event->wording : event->alert);
    else if (event->kind == FL_CHART_SOURCE_FAILED)
        fl_buffer_printf(&text, "%s are being missed", event->alert);
    else if (event->kind == FL_CHART_SOURCE_RECOVERED)
        fl_buffer_printf(&text, "%s are recorded again", event->alert);
    else if (event->kind == FL_CHART_SIGNAL)
        fl_buffer_printf(&text, "the job was sent %s", fl_signal_name((int)event->signal).text);
    else
        fl_buffer_puts(&text, "kernel OOM counter rose");
    fl_chart_style(page, FL_RED);
    put_time(chart, event->time, 3);
    fl_buffer_printf(&page->out, " %s ", page->glyphs->event);
    fl_text_for_terminal(&page->out, fl_buffer_text(&text),
                         page->screen->width - (size_t)chart->time_columns - 3);
    page->out.failed |= text.failed;
    fl_buffer_free(&text);
    end_line(chart);
}

/* Draws the last row's events up to `time`. */
static void draw_events(struct chart *chart, int64_t time)
{
    if (!chart->rows_drawn)
        return;
    const struct fl_bucket *bucket = &chart->page.buckets.items[chart->rows_drawn - 1];
    while (chart->events_drawn < bucket->event_count &&
           bucket->events[chart->events_drawn].time <= time) {
        draw_event(chart, &bucket->events[chart->events_drawn++]);
        if (chart->events_drawn == bucket->event_count && bucket->events_left_out) {
            begin_remark(chart, FL_RED);
            fl_buffer_printf(&chart->page.out, "and %zu more", bucket->events_left_out);
            end_line(chart);
        }
    }
}

/* Draws every row and event that comes before a line of output printed at `time`. */
static void draw_until(struct chart *chart, int64_t time)
{
    const struct fl_buckets *buckets = &chart->page.buckets;
    if (!buckets->count || (chart->page.process && time < buckets->start))
        return;
    while (chart->rows_drawn <= fl_bucket_at(buckets, time)) {
        draw_events(chart, INT64_MAX);
        draw_row(chart, chart->rows_drawn++);
        chart->events_drawn = 0;
    }
    draw_events(chart, time);
}

/* An imported stream's name means nothing, but it has a host to itself, which is its first track.
 */
static const char *stream_label(const struct fl_chart_page *page, const struct fl_track *track)
{
    const char *name = page->run->streams[track->stream].name;
    const struct fl_track *host = fl_reader_track(page->reader, track, 1);
    return host && fl_chart_origin(page) ? fl_attrs_text(host->attrs, "name", name) : name;
}

static void draw_output(void *context, const struct fl_line *line)
{
    struct chart *chart = context;
    struct fl_chart_page *page = &chart->page;
    if (chart->write_result)
        return;
    draw_until(chart, line->time);
    fl_chart_style(page, FL_DIM);
    put_time(chart, fl_chart_time(line->time), 3);
    fl_buffer_byte(&page->out, ' ');
    if (page->run->stream_count > 1) {
        fl_text_for_terminal(&page->out, stream_label(page, line->track), SIZE_MAX);
        fl_buffer_byte(&page->out, ' ');
    }
    fl_text_for_terminal(&page->out, fl_attrs_text(line->track->attrs, "name", "output"), SIZE_MAX);
    fl_buffer_printf(&page->out, " %s ", page->glyphs->gutter);
    fl_chart_style(page, FL_PLAIN);
    fl_text_for_terminal(&page->out, line->text, SIZE_MAX);
    end_line(chart);
}

static void draw_axis(struct chart *chart)
{
    struct fl_chart_page *page = &chart->page;
    if (!page->buckets.count) {
        fl_buffer_puts(&page->out, "No samples were recorded.\n");
        return;
    }
    fl_chart_style(page, FL_DIM);
    if (page->buckets.only_allocators)
        fl_buffer_printf(&page->out, "%-*s%*s %*s", chart->time_columns, "time", MEMORY_COLUMNS,
                         "reserved", MEMORY_COLUMNS, "allocated");
    else
        fl_buffer_printf(&page->out, "%-*s%*s%*s", chart->time_columns, "time", MEMORY_COLUMNS,
                         page->buckets.only_gpus ? "GPU memory" : "memory", CPU_COLUMNS,
                         page->buckets.only_gpus ? "GPU" : "CPU");
    if (page->buckets.has_gpus)
        fl_buffer_printf(&page->out, " %*s%*s", MEMORY_COLUMNS, "GPU memory", CPU_COLUMNS, "GPU");
    struct fl_label top = fl_size(chart->scale);
    if (page->buckets.peak > 0 && (int)strlen(top.text) < chart->bar_cells)
        fl_buffer_printf(&page->out, "  0%*s", chart->bar_cells - 1, top.text);
    end_line(chart);
}

static void lay_out(struct chart *chart)
{
    struct fl_chart_page *page = &chart->page;
    const struct fl_buckets *buckets = &page->buckets;
    /* Streams may or may not share one limit, so a sum of theirs would be a guess. */
    int64_t limit = page->job ? fl_attrs_number(page->job->attrs, "limit") : 0;
    page->limit = buckets->only_gpus                   ? buckets->gpu_total
                  : limit > 0 && buckets->streams <= 1 ? limit
                                                       : FL_UNKNOWN;
    page->limit_drawn = page->limit != FL_UNKNOWN && page->limit / 2 <= buckets->peak;
    chart->scale = fl_max(buckets->peak, page->limit_drawn ? page->limit : 1);

    int64_t end = buckets->start + (int64_t)buckets->count * buckets->step;
    for (int64_t hours = (end - 1) / FL_SECOND / 3600; hours > 0; hours /= 10)
        chart->hour_digits++;
    chart->time_columns =
        (int)strlen("mm:ss.fff") + (chart->hour_digits ? chart->hour_digits + 1 : 0);
    if (buckets->step % FL_SECOND)
        chart->row_decimals = buckets->step % (100 * FL_MILLISECOND) ? 3 : 1;
    int room = (int)page->screen->width - chart->time_columns - FIGURE_COLUMNS -
               (buckets->has_gpus ? GPU_COLUMNS : 0) -
               (buckets->only_allocators ? MEMORY_COLUMNS + 1 - CPU_COLUMNS : 0);
    chart->bar_cells = (int)fl_max(room - 1, SHORTEST_BAR); /* the limit's mark takes one */
}

static int choose_tracks(struct fl_chart_page *page, int64_t pid)
{
    const struct fl_run_info *run = page->run;
    for (size_t i = 0; pid && i < run->track_count; i++) {
        const struct fl_track *track = run->tracks[i];
        if (strcmp(track->kind, "process") == 0 && fl_attrs_number(track->attrs, "pid") == pid) {
            page->namesakes += page->process != NULL;
            page->process = track;
        }
    }
    for (size_t i = 0; !page->job && i < run->track_count; i++) {
        const struct fl_track *track = run->tracks[i];
        if (strcmp(track->kind, "job") == 0 &&
            (!page->process || page->process->stream == track->stream))
            page->job = track;
    }
    return pid && !page->process ? -ESRCH : 0;
}

static size_t most_rows(const struct fl_chart_options *options)
{
    int64_t screenful = fl_max((int64_t)options->screen.height - CAPTION_LINES, FEWEST_ROWS);
    return options->rows ? options->rows : (size_t)fl_min(screenful, FL_CHART_MAX_ROWS);
}

static int draw(struct chart *chart, struct fl_reader *reader, bool with_output)
{
    lay_out(chart);
    fl_chart_header(&chart->page);
    draw_axis(chart);
    int result = with_output ? fl_merged_lines(reader, draw_output, chart) : 0;
    draw_until(chart, INT64_MAX);
    fl_chart_footer(&chart->page);
    flush(chart);
    return result;
}

int fl_chart(struct fl_reader *reader, const struct fl_chart_options *options, int fd,
             struct fl_error *error)
{
    struct chart chart = { .fd = fd };
    struct fl_chart_page *page = &chart.page;
    page->reader = reader;
    page->run = fl_reader_info(reader);
    page->screen = &options->screen;
    page->glyphs = options->screen.unicode ? &unicode_glyphs : &ascii_glyphs;
    if (choose_tracks(page, options->pid))
        return fl_fail(error, -ESRCH,
                       "no process in this run has pid %" PRId64 "; 'floodline analyze' lists them",
                       options->pid);
    int result =
        fl_buckets_gather(reader, page->process, most_rows(options), options->gpu, &page->buckets);
    if (!result)
        result = fl_buckets_add_events(reader, page->process, &page->buckets, &page->sources);
    bool with_gpus = options->screen.width >= NARROWEST_WITH_GPUS || page->buckets.only_gpus;
    if (!result)
        result = fl_buckets_add_facts(reader, page->process, with_gpus, &page->buckets);
    bool lacks_gpus = !result && options->gpu && page->buckets.peak == FL_UNKNOWN;
    if (!result && !lacks_gpus)
        result = draw(&chart, reader, options->output);
    fl_buckets_free(&page->buckets);
    free(page->sources.items);
    fl_buffer_free(&page->out);
    if (lacks_gpus)
        return fl_fail(error, -ENODATA, "this run has no reading of a GPU that the %s used",
                       page->process ? "process" : "job");
    if (result)
        return fl_fail(error, result, "cannot draw the chart: %s", strerror(-result));
    if (chart.write_result)
        return fl_fail(error, chart.write_result, "cannot write the chart: %s",
                       strerror(-chart.write_result));
    return 0;
}
