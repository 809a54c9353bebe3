#include "inputs/gathering.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "recording/locate.h"

struct fl_kept {
    struct fl_kept *next;
    int64_t bytes[];
};

static void *keep_copy(struct fl_gathering *gathering, const void *bytes, size_t len)
{
    struct fl_kept *kept = malloc(sizeof *kept + len);
    gathering->failed |= !kept;
    if (!kept)
        return NULL;
    kept->next = gathering->kept;
    gathering->kept = kept;
    return len ? memcpy(kept->bytes, bytes, len) : kept->bytes;
}

const char *fl_gather_text(struct fl_gathering *gathering, const char *text)
{
    return text ? keep_copy(gathering, text, strlen(text) + 1) : NULL;
}

void fl_gather_append(struct fl_gathering *gathering, struct fl_texts *texts, const char *text)
{
    const char *copy = fl_gather_text(gathering, text);
    if (copy && FL_RESERVE(texts->items, texts->capacity, texts->count + 1))
        texts->items[texts->count++] = copy;
    else
        gathering->failed = true;
}

void fl_gather_descriptor(struct fl_gathering *gathering, int fd)
{
    if (FL_RESERVE(gathering->descriptors, gathering->descriptor_capacity,
                   gathering->descriptor_count + 1)) {
        gathering->descriptors[gathering->descriptor_count++] = fd;
        return;
    }
    gathering->failed = true;
    close(fd);
}

void fl_gather_stream(struct fl_gathering *gathering, const char *run,
                      const struct fl_stream_place *place)
{
    size_t count = gathering->stream_count;
    if (!FL_RESERVE(gathering->streams, gathering->stream_capacity, count + 1) ||
        !FL_RESERVE(gathering->sources, gathering->source_capacity, count + 1)) {
        gathering->failed = true;
        return;
    }
    gathering->sources[count] = (struct fl_stream_source){
        .run = fl_gather_text(gathering, run),
        .input = gathering->input_count,
        .original = !place->file_count || place->files->trusted,
    };
    struct fl_stream_place *copy = &gathering->streams[gathering->stream_count++];
    *copy = *place;
    copy->name = fl_gather_text(gathering, place->name);
    copy->files = keep_copy(gathering, place->files, place->file_count * sizeof *place->files);
}

const char *const *fl_gather_texts(struct fl_gathering *gathering, const char *const *texts,
                                   size_t count)
{
    const char **copy =
        (const char **)keep_copy(gathering, (const void *)texts, count * sizeof *texts);
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = fl_gather_text(gathering, texts[i]);
    return copy;
}

void fl_gather_input(struct fl_gathering *gathering, const struct fl_input_info *input)
{
    if (!FL_RESERVE(gathering->inputs, gathering->input_capacity, gathering->input_count + 1)) {
        gathering->failed = true;
        return;
    }
    gathering->inputs[gathering->input_count++] = (struct fl_input_info){
        .format = fl_gather_text(gathering, input->format),
        .title = fl_gather_text(gathering, input->title),
        .files = fl_gather_texts(gathering, input->files, input->file_count),
        .file_count = input->file_count,
        .run_id = fl_gather_text(gathering, input->run_id),
        .run_ids = fl_gather_texts(gathering, input->run_ids, input->run_count),
        .run_count = input->run_count,
        .session_ids = fl_gather_texts(gathering, input->session_ids, input->session_count),
        .session_count = input->session_count,
    };
}

void fl_gather_note(struct fl_gathering *gathering, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fl_gather_append(gathering, &gathering->notes, text);
}

static void describe_recording(struct fl_gathering *gathering, const struct fl_found_run *location)
{
    struct fl_names runs = { 0 };
    const char *path = location->path, *id = location->run_id;
    bool listed = fl_locate_runs(path, &runs) == 0 && runs.count;
    struct fl_input_info input = { .format = "floodline",
                                   .title = "floodline",
                                   .files = &path,
                                   .file_count = 1,
                                   .run_id = id,
                                   .run_ids = listed ? (const char *const *)runs.items : &id,
                                   .run_count = listed ? runs.count : 1 };
    fl_gather_input(gathering, &input);
    fl_names_free(&runs);
}

int fl_gather_recording(struct fl_gathering *gathering, const char *path, struct fl_error *error)
{
    struct fl_found_run location;
    int result = fl_locate(path, gathering->wanted_run, &location, error);
    if (result)
        return result;
    struct fl_names streams = { 0 };
    size_t before = gathering->stream_count;
    result = fl_locate_streams(location.fd, &streams);
    for (size_t i = 0; i < streams.count; i++)
        fl_gather_stream(
            gathering, location.run_id,
            &(struct fl_stream_place){ .name = streams.items[i], .folder = location.fd });
    fl_names_free(&streams);
    fl_gather_descriptor(gathering, location.fd);
    if (gathering->stream_count > before)
        describe_recording(gathering, &location);
    return result ? fl_fail(error, result, "cannot read '%s': %s", location.path, strerror(-result))
                  : 0;
}

void fl_gathering_close_descriptors(struct fl_gathering *gathering)
{
    while (gathering->descriptor_count)
        close(gathering->descriptors[--gathering->descriptor_count]);
}

void fl_gathering_free(void *gathering)
{
    struct fl_gathering *self = gathering;
    fl_gathering_close_descriptors(self);
    while (self->kept) {
        struct fl_kept *kept = self->kept;
        self->kept = kept->next;
        free(kept);
    }
    free((void *)self->notes.items);
    free(self->descriptors);
    free(self->streams);
    free(self->sources);
    free(self->inputs);
    free(self);
}
