#include "views/merged_lines.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"

/* Comes before each line's text in the file. */
struct heading {
    const struct fl_track *track;
    int64_t time;
    size_t len;
};

/* A stream's lines lie together in the file. */
struct cursor {
    size_t lines_left;
    struct heading next;
    off_t text_offset; /* of `next` */
};

struct spool {
    FILE *file;
    struct cursor *cursors;
    size_t cursor_count;
    struct fl_buffer text;
};

static void store(void *context, const struct fl_line *line)
{
    struct spool *spool = context;
    struct heading heading = { line->track, line->time, strlen(line->text) };
    fwrite(&heading, sizeof heading, 1, spool->file);
    struct cursor *cursor = &spool->cursors[line->track->stream];
    if (!cursor->lines_left)
        *cursor = (struct cursor){ .next = heading, .text_offset = ftello(spool->file) };
    cursor->lines_left++;
    fwrite(line->text, 1, heading.len, spool->file);
}

static struct cursor *earliest(const struct spool *spool)
{
    struct cursor *best = NULL;
    for (size_t i = 0; i < spool->cursor_count; i++) {
        struct cursor *cursor = &spool->cursors[i];
        if (cursor->lines_left && (!best || cursor->next.time < best->next.time))
            best = cursor;
    }
    return best;
}

static int take(struct spool *spool, struct cursor *cursor, struct fl_line *line)
{
    size_t len = cursor->next.len;
    fl_buffer_clear(&spool->text);
    char *room = fl_buffer_room(&spool->text, len);
    if (!room)
        return -ENOMEM;
    if (fseeko(spool->file, cursor->text_offset, SEEK_SET) ||
        fread(room, 1, len, spool->file) != len)
        return -EIO;
    fl_buffer_advance(&spool->text, len);
    *line = (struct fl_line){ cursor->next.track, cursor->next.time, spool->text.data };
    cursor->text_offset += (off_t)(len + sizeof cursor->next);
    if (--cursor->lines_left && fread(&cursor->next, sizeof cursor->next, 1, spool->file) != 1)
        return -EIO;
    return 0;
}

static int merge(struct fl_reader *reader, struct spool *spool, const struct fl_visitor *visitor)
{
    int result = fl_reader_scan(reader, &(struct fl_visitor){ .line = store, .context = spool });
    if (!result && (fflush(spool->file) || ferror(spool->file)))
        return errno ? -errno : -EIO;
    for (struct cursor *cursor = earliest(spool); cursor && !result; cursor = earliest(spool)) {
        struct fl_line line;
        result = take(spool, cursor, &line);
        if (!result)
            visitor->line(visitor->context, &line);
    }
    return result;
}

int fl_merged_lines(struct fl_reader *reader,
                    void (*visit)(void *context, const struct fl_line *line), void *context)
{
    struct fl_visitor visitor = { .line = visit, .context = context };
    size_t streams = fl_reader_info(reader)->stream_count;
    if (streams <= 1)
        return fl_reader_scan(reader, &visitor);
    struct spool spool = { .file = tmpfile(), .cursor_count = streams };
    if (!spool.file)
        return -errno;
    spool.cursors = calloc(streams, sizeof *spool.cursors);
    int result = spool.cursors ? merge(reader, &spool, &visitor) : -ENOMEM;
    fclose(spool.file);
    free(spool.cursors);
    fl_buffer_free(&spool.text);
    return result;
}
