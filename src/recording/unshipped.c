#include "recording/unshipped.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "recording/reader_state.h"
#include "recording/run_plan.h"

static struct fl_file_name mark_name(const char *stream)
{
    struct fl_file_name name;
    snprintf(name.text, sizeof name.text, "%.127s.spooled", stream);
    return name;
}

int fl_unshipped_mark(int run, const char *stream, const char *host, const char *spool)
{
    int fd = openat(run, mark_name(stream).text,
                    O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int result = dprintf(fd, "%s:%s", host, spool) < 0 ? -errno : 0;
    return close(fd) && !result ? -errno : result;
}

void fl_unshipped_clear(int run, const char *stream)
{
    unlinkat(run, mark_name(stream).text, 0);
}

void fl_unshipped_describe(const struct fl_reader *reader, const struct fl_run_plan *plan,
                           struct fl_buffer *sentence)
{
    size_t count = 0;
    for (size_t i = 0; i < reader->stream_count; i++) {
        const struct fl_stream_place *place = &plan->streams[i];
        char spool[PATH_MAX];
        if (reader->streams[i].state != FL_STREAM_ABANDONED || place->folder < 0 ||
            fl_read_small(place->folder, mark_name(place->name).text, spool, sizeof spool) <= 0)
            continue;
        if (!count++)
            fl_buffer_printf(sentence, "the end of %s was not shipped from %s", place->name, spool);
    }
    if (count > 1)
        fl_buffer_printf(sentence, ", nor that of %zu more stream%s", count - 1,
                         count > 2 ? "s" : "");
    if (count)
        fl_buffer_printf(sentence, "; the next run with that --spool on that host ships it");
}
