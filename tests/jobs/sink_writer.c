/* sink_writer FOLDER SESSION RANK WORLD_SIZE ROLLOVER_BYTES FILES TOTAL_BYTES: for each number on
 * stdin it appends so many samples and answers; after 0 the flush period is over. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "formats/stormlog/sink.h"

int main(int argc, char **argv)
{
    if (argc != 8)
        return 2;
    struct fl_sink_settings settings = { argv[1], 1, strtoll(argv[5], NULL, 10),
                                         strtoll(argv[6], NULL, 10), strtoll(argv[7], NULL, 10) };
    struct fl_sink *sink;
    struct fl_error error;
    if (fl_sink_open(&settings, &sink, &error))
        return 1;
    char host[256] = "", line[32];
    gethostname(host, sizeof host - 1);
    struct fl_stormlog_event event = {
        .origin = { argv[2],
                    "stormlog.cpu_tracker",
                    host,
                    "job",
                    { .pid = getpid(),
                      .rank = strtoll(argv[3], NULL, 10),
                      .world_size = strtoll(argv[4], NULL, 10),
                      .device = -1 } },
        .type = "sample",
        .counters = { [FL_TELEMETRY_FREE] = FL_UNKNOWN, [FL_TELEMETRY_TOTAL] = FL_UNKNOWN },
    };
    while (fgets(line, sizeof line, stdin)) {
        for (int64_t left = strtoll(line, NULL, 10); left > 0; left--) {
            event.time = fl_read_clock(CLOCK_REALTIME);
            event.counters[FL_TELEMETRY_RESERVED] = event.counters[FL_TELEMETRY_USED] =
                ++event.counters[FL_TELEMETRY_ALLOCATED];
            fl_sink_append(sink, &event, "{}");
        }
        if (strtoll(line, NULL, 10) == 0)
            fl_sink_flush(sink);
        puts(fl_sink_counters(sink).failed ? "failed" : "ok");
        fflush(stdout);
    }
    fl_sink_close(sink);
    fl_sink_free(sink);
    return 0;
}
