/* write_run FOLDER: writes the streams that standard input describes into a run's folder. Each line
 * is a command, with tabs between its words. tests/made_runs.py makes them. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "recording/schema.h"
#include "recording/wire.h"
#include "recording/work.h"
#include "recording/writer.h"

static struct fl_writer *writer;
static char *rest;

static char *word(void)
{
    if (!rest)
        abort();
    return strsep(&rest, "\t");
}

static int64_t number(void)
{
    const char *text = word();
    return strcmp(text, "None") == 0 ? FL_UNKNOWN : strtoll(text, NULL, 10);
}

/* The rest of the line: a key, the first letter of a Python type and a value for each. */
static struct fl_attrs attrs(void)
{
    static struct fl_attr items[FL_MAX_ATTRS];
    size_t count = 0;
    for (; rest; count++) {
        const char *key = word();
        char type = *word();
        if (type == 's')
            items[count] = FL_TEXT(key, word());
        else if (type == 'f')
            items[count] = FL_REAL(key, strtod(word(), NULL));
        else if (type == 'b')
            items[count] = FL_FLAG(key, *word() == 'T');
        else
            items[count] = type == 'T' ? FL_TIME(key, number()) : FL_NUMBER(key, number());
    }
    return (struct fl_attrs){ items, count };
}

static uint32_t scope(void)
{
    const char *name = word();
    return fl_writer_scope(writer, &(struct fl_scope){ name, "", "", 0, FL_ORIGIN_API });
}

static struct fl_span span(void)
{
    struct fl_span read = { .scope = scope() };
    read.begin = number();
    read.duration = number();
    read.depth = (uint16_t)number();
    read.flags = (uint16_t)number();
    return read;
}

static void write_open_spans(uint32_t track)
{
    struct fl_span spans[64];
    size_t count = 0;
    while (rest && count < FL_COUNT(spans))
        spans[count++] = span();
    fl_writer_open_spans(writer, track, spans, count);
}

static void write_row(uint32_t track, int64_t time)
{
    static const struct fl_layout *const layouts[] = {
        &fl_job_layout,       &fl_process_layout,    &fl_counter_layout, &fl_device_layout,
        &fl_allocator_layout, &fl_device_use_layout, &fl_host_layout,
    };
    const char *name = word();
    struct fl_attrs given = attrs();
    for (size_t i = 0; i < FL_COUNT(layouts); i++) {
        int64_t values[FL_MAX_COLUMNS];
        for (size_t column = 0; column < layouts[i]->column_count; column++) {
            values[column] = FL_UNKNOWN;
            for (size_t j = 0; j < given.count; j++)
                if (strcmp(given.items[j].key, layouts[i]->columns[column].name) == 0)
                    values[column] = given.items[j].number;
        }
        if (strcmp(layouts[i]->name, name) == 0)
            fl_writer_row(writer, track, layouts[i], time, values);
    }
}

static void write_work(uint32_t track, int64_t time)
{
    struct fl_work work = { .begin = time, .name = scope(), .scope = FL_NO_SCOPE };
    work.kind = (enum fl_work_kind)number();
    work.duration = number();
    work.launched = number();
    work.tid = number();
    for (size_t i = 0; i < FL_COUNT(work.details); i++)
        work.details[i] = rest ? number() : FL_UNKNOWN;
    fl_writer_work(writer, track, &work);
}

static uint32_t frame(void)
{
    struct fl_location location = { .function = word() };
    location.file = word();
    location.line = (uint32_t)number();
    return fl_writer_python_frame(writer, &location);
}

static uint32_t stack(void)
{
    uint32_t only = frame();
    return fl_writer_stack(writer, &only, 1);
}

static void write_site(uint32_t track, int64_t time)
{
    struct fl_site_update update = { .stack = stack(), .scope = FL_NO_SCOPE };
    update.holding.bytes = number();
    update.holding.blocks = number();
    update.kind = rest ? (enum fl_heap_kind)number() : FL_HEAP_DEVICE;
    fl_writer_heap(writer, track, time, &update, 1);
}

static void write_sample(uint32_t track, int64_t time)
{
    uint32_t frames[8] = { frame() };
    struct fl_sample sample = { .time = time, .tid = number() };
    sample.weight = number();
    sample.state = (enum fl_thread_state)number();
    sample.reason = (enum fl_sample_reason)number();
    size_t count = 1;
    while (rest && count < FL_COUNT(frames)) /* its callers */
        frames[count++] = frame();
    fl_writer_sample(writer, track, &sample, fl_writer_stack(writer, frames, count));
}

static void write_at(const char *command, uint32_t track, int64_t time)
{
    if (strcmp(command, "row") == 0) {
        write_row(track, time);
    } else if (strcmp(command, "work") == 0) {
        write_work(track, time);
    } else if (strcmp(command, "site") == 0) {
        write_site(track, time);
    } else if (strcmp(command, "sample") == 0) {
        write_sample(track, time);
    } else if (strcmp(command, "mark") == 0) {
        const char *name = word();
        fl_writer_mark(writer, track, time, name, attrs());
    } else {
        fl_writer_line(writer, track, time, rest, strlen(rest), false);
    }
}

static void obey(int folder)
{
    const char *command = word();
    if (strcmp(command, "stream") == 0) {
        struct fl_writer_options options = { .folder = folder, .stream = word() };
        options.wall_origin = number();
        options.max_size = number();
        writer = fl_writer_open(&options);
        return;
    }
    if (strcmp(command, "close") == 0) {
        if (fl_writer_close(writer, number(), 60 * FL_SECOND))
            abort();
        return;
    }
    if (strcmp(command, "commit") == 0) {
        fl_writer_commit(writer, number());
        while (fl_writer_backlogged(writer))
            fl_sleep(FL_MILLISECOND);
        return;
    }
    uint32_t track = (uint32_t)number();
    if (strcmp(command, "track") == 0) {
        const char *kind = word();
        fl_writer_track(writer, kind, track, attrs());
    } else if (strcmp(command, "span") == 0) {
        struct fl_span finished = span();
        fl_writer_span_with(writer, track, &finished, attrs());
    } else if (strcmp(command, "open") == 0) {
        write_open_spans(track);
    } else {
        write_at(command, track, number());
    }
}

int main(int argc, char **argv)
{
    int folder = argc == 2 ? open(argv[1], O_RDONLY | O_DIRECTORY) : -1;
    char *line = NULL;
    size_t room = 0;
    for (ssize_t len; folder >= 0 && (len = getline(&line, &room, stdin)) > 0;) {
        line[len - 1] = '\0';
        rest = line;
        obey(folder);
    }
    free(line);
    return folder < 0;
}
