#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/array.h"
#include "base/text.h"
#include "recording/selection.h"
#include "views/chart_page.h"

__attribute__((format(printf, 2, 3))) static void note(struct fl_chart_page *page,
                                                       const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fl_wrap(&page->out, text, 0, page->screen->width);
}

static void describe_peak(const struct fl_chart_page *page, struct fl_buffer *text)
{
    fl_buffer_printf(text, "%speak %s",
                     page->buckets.only_gpus && page->buckets.count ? "GPU " : "",
                     fl_size(page->buckets.peak).text);
    if (page->limit != FL_UNKNOWN && page->buckets.only_gpus)
        fl_buffer_printf(text, " of %s", fl_size(page->limit).text);
    else if (page->limit != FL_UNKNOWN)
        fl_buffer_printf(text, ", %slimit %s", page->process ? "job's " : "",
                         fl_size(page->limit).text);
}

static void describe_ending(const struct fl_chart_page *page, const struct fl_track *track,
                            struct fl_buffer *text)
{
    int64_t signal = fl_attrs_number(track->attrs, "signal");
    int64_t code = fl_attrs_number(track->attrs, "exit_code");
    int64_t end = fl_attrs_number(track->attrs, "end");
    enum fl_stream_state state = page->run->streams[track->stream].state;
    if (signal > 0)
        fl_buffer_printf(text, "; killed by %s", fl_signal_name((int)signal).text);
    else if (code != FL_UNKNOWN)
        fl_buffer_printf(text, "; exited with status %" PRId64, code);
    else if (end != FL_UNKNOWN)
        fl_buffer_puts(text, fl_chart_origin(page) ? "; the record stops" : "; ended");
    else if (page->job && fl_attrs_text(page->job->attrs, "watched", NULL))
        fl_buffer_puts(text, "; no job was watched");
    else if (state == FL_STREAM_GROWING && page->run->selected.to != FL_UNKNOWN)
        fl_buffer_puts(text, "; still running where the selection ends");
    else if (state == FL_STREAM_GROWING)
        fl_buffer_puts(text, "; still running");
    else if (state == FL_STREAM_FINISHED && !fl_chart_origin(page))
        fl_buffer_puts(text, "; still running when recording stopped");
    else
        fl_buffer_puts(text, "; its end was not recorded");
    if (end != FL_UNKNOWN)
        fl_buffer_printf(text, " at %s", fl_duration(fl_chart_time(end)).text);
}

void fl_chart_header(struct fl_chart_page *page)
{
    const struct fl_track *track = page->process ? page->process : page->job;
    struct fl_buffer text = { 0 };
    if (page->process)
        fl_buffer_printf(&text, "pid %" PRId64 ": ", fl_attrs_number(track->attrs, "pid"));
    const char *command = track ? fl_attrs_text(track->attrs, "command", NULL) : NULL;
    if (!command && fl_chart_origin(page))
        fl_buffer_printf(&text, "%s: %s", fl_chart_origin(page), page->run->path);
    else
        fl_buffer_puts(&text, command ? command : "(unknown command)");
    fl_chart_style(page, FL_BOLD);
    fl_text_for_terminal(&page->out, fl_buffer_text(&text), page->screen->width);
    fl_chart_style(page, FL_PLAIN);
    fl_buffer_byte(&page->out, '\n');

    fl_buffer_clear(&text);
    describe_peak(page, &text);
    if ((!page->process && page->buckets.only_gpus && page->run->stream_count > 1) ||
        page->buckets.streams > 1 || !track)
        fl_buffer_printf(&text, "; %zu %s", page->run->stream_count,
                         fl_chart_origin(page) ? "hosts" : "streams");
    else
        describe_ending(page, track, &text);
    note(page, "%s", fl_buffer_text(&text));
    fl_buffer_clear(&text);
    fl_describe_selected(&text, page->run);
    if (text.len)
        note(page, "only %s", fl_buffer_text(&text));
    fl_buffer_byte(&page->out, '\n');
    page->out.failed |= text.failed;
    fl_buffer_free(&text);
}

static void put_legend(struct fl_chart_page *page)
{
    const struct fl_chart_glyphs *glyphs = page->glyphs;
    const struct {
        bool used;
        const char *style, *glyph, *meaning;
    } keys[] = {
        { true, FL_CYAN, glyphs->eighths[8],
          page->buckets.only_allocators ? "allocated"
          : page->buckets.only_gpus     ? "GPU memory"
          : page->process               ? "resident memory"
                                        : "memory" },
        { page->spike_drawn, FL_CYAN, glyphs->spike,
          page->buckets.only_allocators ? "reserved besides" : "spike between samples" },
        { page->limit_drawn, FL_RED, glyphs->limit,
          page->buckets.only_gpus ? "the GPU's size" : "limit" },
    };
    size_t column = 0;
    for (size_t i = 0; i < FL_COUNT(keys); i++) {
        if (!keys[i].used)
            continue;
        size_t columns = strlen(keys[i].meaning) + 2;
        bool fits = column + columns <= page->screen->width;
        if (column)
            fl_buffer_puts(&page->out, fits ? "   " : "\n");
        column = (fits ? column : 0) + columns + 3;
        fl_chart_style(page, keys[i].style);
        fl_buffer_puts(&page->out, keys[i].glyph);
        fl_chart_style(page, FL_PLAIN);
        fl_buffer_printf(&page->out, " %s", keys[i].meaning);
    }
    fl_buffer_byte(&page->out, '\n');
    note(page, "Each row is %s: %s.", fl_duration(page->buckets.step).text,
         page->buckets.only_allocators ? "the most that the allocator held on any GPU"
         : page->buckets.only_gpus     ? "the most memory on any GPU, and their mean use"
                                       : "highest memory, mean CPU (100% is one core)");
    if (page->buckets.has_gpus)
        note(page, "GPU: the most memory %s, and their mean use.",
             page->process ? "that it held on any of its GPUs" : "on any of the job's GPUs");
}

static void note_thinning(struct fl_chart_page *page)
{
    int64_t until = FL_UNKNOWN, resolution = FL_UNKNOWN;
    for (size_t i = 0; i < page->run->stream_count; i++) {
        const struct fl_stream_info *stream = &page->run->streams[i];
        if (stream->thinned_until == FL_UNKNOWN)
            continue;
        until = fl_max(until, stream->thinned_until);
        resolution = fl_max(resolution, stream->thinned_resolution);
    }
    if (until != FL_UNKNOWN)
        note(page, "The first %s were thinned to the lowest and highest of every %s (--max-size).",
             fl_duration(until).text, fl_duration(resolution).text);
}

static void note_sources(struct fl_chart_page *page)
{
    for (size_t i = 0; i < page->sources.count; i++) {
        struct fl_buffer text = { 0 };
        if (fl_source_note(&page->sources, &page->sources.items[i], &text))
            note(page, "Note: %s.", fl_buffer_text(&text));
        fl_buffer_free(&text);
    }
}

void fl_chart_footer(struct fl_chart_page *page)
{
    const struct fl_run_info *run = page->run;
    if (page->buckets.count) {
        fl_buffer_byte(&page->out, '\n');
        put_legend(page);
    }
    if (page->buckets.streams > 1)
        note(page, "Rows add up each %s's highest, though these may not have coincided.",
             fl_chart_origin(page) ? "host" : "stream");
    if (page->namesakes)
        note(page, "%zu processes had this pid; this is the last.", page->namesakes + 1);
    note_thinning(page);
    note_sources(page);
    for (size_t i = 0; i < run->damage_count; i++)
        note(page, "Damage: %s", run->damage[i]);
    if (run->lost_events)
        note(page, "Events lost: %" PRIu64 ".", run->lost_events);
    if (run->runs_in_folder > 1)
        note(page, "This is run %s, one of %zu in the %s (--run).", run->id, run->runs_in_folder,
             fl_chart_origin(page) ? "input" : "recording");
}
