#include "recorder/clock_watch.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/thread.h"
#include "sources/other_clocks.h"

#define LONGEST_PAUSE (300 * FL_SECOND)

enum {
    PAUSE_GROWTH = 4
};

struct fl_clock_watch {
    int folder;
    int64_t origin, wall_origin;
    atomic_int owners; /* whoever leaves last frees it */
    atomic_bool fresh; /* the rest is the tick's while this is set, and else the thread's */
    bool server_time;
    struct fl_clock_reading readings[FL_CLOCK_SOURCES]; /* FL_UNKNOWN offsets where none */
};

static void let_go(struct fl_clock_watch *watch)
{
    if (atomic_fetch_sub(&watch->owners, 1) == 1)
        free(watch);
}

/* The sources compare with the wall clock, which may have stepped since the stream began. */
static struct fl_clock_reading against_stream(const struct fl_clock_watch *watch,
                                              struct fl_clock_error error)
{
    int64_t time = fl_now() - watch->origin, wall = fl_read_clock(CLOCK_REALTIME);
    int64_t delay = fl_now() - watch->origin - time;
    if (error.ahead == FL_UNKNOWN)
        return (struct fl_clock_reading){ .offset = FL_UNKNOWN };
    return (struct fl_clock_reading){ time, watch->wall_origin + time - wall + error.ahead,
                                      error.uncertainty + delay };
}

static void *watch_clocks(void *argument)
{
    struct fl_clock_watch *watch = argument;
    for (int64_t pause = FL_SECOND; watch->owners > 1;
         pause = fl_min(PAUSE_GROWTH * pause, LONGEST_PAUSE)) {
        if (!watch->fresh) {
            watch->readings[FL_CLOCK_ROUND_TRIP].offset = FL_UNKNOWN;
            watch->readings[FL_CLOCK_FILE_SERVER] =
                against_stream(watch, fl_file_server_error(watch->folder, &watch->server_time));
            watch->readings[FL_CLOCK_NTP] = against_stream(watch, fl_ntp_error());
            watch->fresh = true;
        }
        fl_sleep(pause);
    }
    let_go(watch);
    return NULL;
}

struct fl_clock_watch *fl_clock_watch_open(int folder, int64_t origin, int64_t wall_origin)
{
    struct fl_clock_watch *watch = malloc(sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct fl_clock_watch){
        .folder = folder, .origin = origin, .wall_origin = wall_origin, .owners = 2
    };
    pthread_t thread;
    if (fl_thread_start(&thread, watch_clocks, watch)) {
        free(watch);
        return NULL;
    }
    pthread_detach(thread);
    return watch;
}

void fl_clock_watch_tend(struct fl_clock_watch *watch, struct fl_session *session)
{
    if (!watch || !watch->fresh)
        return;
    for (enum fl_clock_source source = 0; source < FL_CLOCK_SOURCES; source++) {
        const struct fl_clock_reading *reading = &watch->readings[source];
        if (reading->offset != FL_UNKNOWN)
            fl_writer_clock(session->writer, reading->time, reading->offset, reading->uncertainty,
                            source);
    }
    if (watch->server_time)
        fl_writer_annotate(session->writer, session->host, FL_ATTRS(FL_NUMBER("server_time", 1)));
    watch->fresh = false;
}

void fl_clock_watch_close(struct fl_clock_watch *watch, struct fl_session *session)
{
    fl_clock_watch_tend(watch, session);
    if (watch)
        let_go(watch);
}
