/* replay_tracker RECORDING WINDOW_NS: prints a tracker's events, with a new reader for each window.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "formats/stormlog/tracker.h"
#include "recording/selection.h"

static void print(void *line, const struct fl_stormlog_event *event, const char *metadata)
{
    fl_buffer_clear(line);
    fl_put_stormlog_event(line, event, metadata);
    puts(fl_buffer_text(line));
}

int main(int argc, char **argv)
{
    struct fl_buffer line = { 0 };
    struct fl_tracker_settings settings = { .pid = 1,
                                            .interval = 100 * FL_MILLISECOND,
                                            .device = FL_STORMLOG_CPU,
                                            .rank = FL_UNKNOWN,
                                            .local_rank = FL_UNKNOWN,
                                            .world_size = FL_UNKNOWN,
                                            .warning = 80,
                                            .critical = 95,
                                            .take = print,
                                            .context = &line };
    struct fl_tracker *tracker = fl_tracker_new(&settings);
    if (argc != 3 || !tracker)
        return 2;
    bool over = false;
    for (int64_t after = -1, window = strtoll(argv[2], NULL, 10); !over; after += window) {
        struct fl_reader *reader;
        struct fl_error error;
        if (fl_reader_open(argv[1], NULL, &reader, &error) ||
            fl_tracker_advance(tracker, reader, after, after + window))
            return 1;
        if ((over = after + window >= fl_run_end(fl_reader_info(reader))))
            fl_tracker_finish(tracker, reader);
        fl_reader_close(reader);
    }
    fl_tracker_free(tracker);
    fl_buffer_free(&line);
    return 0;
}
