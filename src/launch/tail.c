/* The relay for a regular file. The job writes the file itself, so nothing here can delay it. */
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "launch/deadline.h"
#include "launch/relay.h"

#define GATHER_PERIOD (5 * FL_MILLISECOND)
#define UNWATCHED_PERIOD (20 * FL_MILLISECOND)
/* inotify misses writes from other hosts and through mappings. */
#define WATCHED_PERIOD (200 * FL_MILLISECOND)
/* Closing an inotify instance takes milliseconds, which a short job should not pay. */
#define WATCH_DELAY (100 * FL_MILLISECOND)
#define RECORDER_PATIENCE (20 * FL_MILLISECOND)
#define CROWDED_RING FL_MIB /* half of it */
#define FAR_BEHIND (16 * FL_MIB)
#define KEPT_WHEN_SKIPPING FL_MIB

static int watch_file(int fd)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (changes >= 0 && inotify_add_watch(changes, path, IN_MODIFY) < 0) {
        close(changes);
        return -1;
    }
    return changes;
}

/* The file keeps what we have not read, so a burst need not overrun the ring. */
static void wait_for_room(struct fl_relay *relay, int64_t *patience)
{
    if (fl_output_ring_unread(relay->ring) < CROWDED_RING)
        return;
    fl_relay_wake_recorder(relay);
    while (*patience > 0 && fl_output_ring_unread(relay->ring) >= CROWDED_RING) {
        fl_nap(FL_MILLISECOND);
        *patience -= FL_MILLISECOND;
    }
}

static void note_skipped(struct fl_relay *relay, int64_t bytes)
{
    int len = snprintf(fl_output_ring_reserve(relay->ring), FL_OUTPUT_CHUNK_MAX,
                       "\n[floodline: %s of output not recorded]\n", fl_size(bytes).text);
    fl_relay_publish(relay, (size_t)len);
}

/* Reads to where the file ends now. The offset lives in the descriptor, which the supervisor
 * shares, so a relay that replaces this one carries on from there. */
static void catch_up(struct fl_relay *relay)
{
    struct stat file;
    off_t offset = lseek(relay->source, 0, SEEK_CUR);
    if (offset < 0 || fstat(relay->source, &file))
        return;
    if (file.st_size < offset)
        offset = 0; /* truncated */
    if (file.st_size - offset > FAR_BEHIND) {
        note_skipped(relay, file.st_size - KEPT_WHEN_SKIPPING - offset);
        offset = file.st_size - KEPT_WHEN_SKIPPING;
    }
    lseek(relay->source, offset, SEEK_SET);
    int64_t patience = RECORDER_PATIENCE;
    while (offset < file.st_size) {
        wait_for_room(relay, &patience);
        ssize_t len = read(relay->source, fl_output_ring_reserve(relay->ring), FL_OUTPUT_CHUNK_MAX);
        if (len <= 0)
            return;
        fl_relay_publish(relay, (size_t)len);
        offset += len;
    }
}

static void discard_events(int changes)
{
    char events[4096];
    while (read(changes, events, sizeof events) == sizeof events)
        continue;
}

void fl_relay_tail(struct fl_relay *relay)
{
    int changes = -1;
    int64_t watch_time = relay->unwatched ? FL_NEVER : fl_now() + WATCH_DELAY;
    bool gathering = false;
    for (;;) {
        int64_t now = fl_now();
        if (now >= watch_time) {
            changes = watch_file(relay->source);
            watch_time = FL_NEVER;
        }
        int64_t period = changes < 0 ? UNWATCHED_PERIOD : WATCHED_PERIOD;
        struct pollfd watched[] = { { .fd = relay->wake },
                                    { .fd = relay->control, .events = POLLIN },
                                    { .fd = gathering ? -1 : changes, .events = POLLIN } };
        fl_poll_until(watched, FL_COUNT(watched), now + (gathering ? GATHER_PERIOD : period));
        if (watched[0].revents)
            return;
        bool asked = watched[1].revents && fl_relay_take_request(relay, NULL);
        gathering = watched[2].revents != 0;
        if (gathering)
            discard_events(changes);
        catch_up(relay);
        if (asked)
            fl_relay_answer(relay, 0);
    }
}
