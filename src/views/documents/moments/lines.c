#include "views/documents/moments/lines.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/array.h"

#define MOST_BYTES (96 * FL_MIB)
#define MOST_STORED (MOST_BYTES / 4) /* more would not fit once it is expanded */

struct stream_lines {
    struct kept_line {
        int64_t time;
        uint32_t track, text;
    } * items;
    size_t count, capacity;
    struct fl_buffer texts;
};

struct lines {
    _Atomic int64_t bytes; /* beyond the most, none are kept */
    size_t stream_count;
    struct stream_lines streams[];
};

static void keep_line(void *context, const struct fl_line *line)
{
    struct lines *all = context;
    struct stream_lines *lines = &all->streams[line->track->stream];
    size_t size = strlen(line->text) + 1;
    if (atomic_fetch_add(&all->bytes, (int64_t)(size + sizeof *lines->items)) > MOST_BYTES)
        return;
    size_t start = lines->texts.len;
    fl_buffer_append(&lines->texts, line->text, size);
    if (lines->texts.failed || !FL_RESERVE(lines->items, lines->capacity, lines->count + 1))
        atomic_fetch_add(&all->bytes, MOST_BYTES);
    else
        lines->items[lines->count++] =
            (struct kept_line){ line->time, (uint32_t)line->track->index, (uint32_t)start };
}

static void drop_all(struct lines *all)
{
    for (; all->stream_count; all->stream_count--) {
        free(all->streams[all->stream_count - 1].items);
        fl_buffer_free(&all->streams[all->stream_count - 1].texts);
    }
}

void fl_forget_lines(void *kept)
{
    drop_all(kept);
    free(kept);
}

/* With no streams if there are too many lines. */
static struct lines *keep_lines(struct fl_reader *reader)
{
    size_t count = fl_reader_info(reader)->stream_count;
    struct lines *all = calloc(1, sizeof *all + count * sizeof *all->streams);
    struct fl_visitor visitor = { .line = keep_line, .context = all, .side_by_side = true };
    if (!all || fl_reader_extent(reader, &visitor) > MOST_STORED)
        return all;
    all->stream_count = count;
    if (fl_reader_scan(reader, &visitor) || all->bytes > MOST_BYTES)
        drop_all(all);
    return all;
}

int fl_visit_lines(struct fl_view *view, struct fl_time_range range,
                   void (*take)(void *context, const struct fl_line *line), void *context)
{
    void **kept = fl_view_kept(view, &fl_output_document);
    if (!*kept && !(*kept = keep_lines(view->reader)))
        return -ENOMEM;
    const struct lines *all = *kept;
    if (!all->stream_count)
        return fl_reader_scan(
            view->reader,
            &(struct fl_visitor){ .line = take, .context = context, .range = &range });
    const struct fl_track *const *tracks = fl_reader_info(view->reader)->tracks;
    for (const struct stream_lines *lines = all->streams; lines < all->streams + all->stream_count;
         lines++) {
        for (size_t i = 0; i < lines->count; i++) {
            const struct kept_line *line = &lines->items[i];
            if (line->time >= range.from && line->time <= range.to)
                take(context, &(struct fl_line){ tracks[line->track], line->time,
                                                 lines->texts.data + line->text });
        }
    }
    return 0;
}
