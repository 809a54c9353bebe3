#include "recorder/shipper.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "recording/shipping.h"

/* Pauses double from these up to the period. */
#define FIRST_PAUSE FL_SECOND
#define HURRIED_PAUSE (50 * FL_MILLISECOND)
#define HURRY_AGAIN FL_SECOND
#define STALL_WARNING (30 * FL_SECOND)

struct fl_shipper {
    struct fl_spool_options options;
    const struct fl_folder *shared;
    struct fl_spool_folder spool;
    void (*warn)(void *context, const char *message);
    void *context;
    pthread_t thread;
    _Atomic int64_t busy_since; /* or FL_NEVER */
    atomic_bool warned;

    pthread_mutex_t lock; /* guards the rest; never held during I/O */
    pthread_cond_t changed;
    int64_t due, pause, hurried_at;
    bool closing, finished;
};

static void warn_once(struct fl_shipper *shipper, const char *cause)
{
    char message[1024];
    if (atomic_exchange(&shipper->warned, true) || !shipper->warn)
        return;
    snprintf(message, sizeof message,
             "cannot ship the recording to %.400s: %s; it waits in %.400s, and the job goes on",
             shipper->shared->path, cause, shipper->spool.folder.path);
    shipper->warn(shipper->context, message);
}

/* Called with the lock held. False at the deadline. */
static bool await_change(struct fl_shipper *shipper, int64_t deadline)
{
    struct timespec until = fl_timespec(deadline);
    return pthread_cond_timedwait(&shipper->changed, &shipper->lock, &until) == 0;
}

static enum fl_shipment await_shipment(struct fl_shipper *shipper)
{
    pthread_mutex_lock(&shipper->lock);
    while (!shipper->closing && fl_now() < shipper->due)
        await_change(shipper, shipper->due);
    enum fl_shipment shipment =
        shipper->pause < shipper->options.period ? FL_SHIP_ALL : FL_SHIP_FOLDED;
    shipment = shipper->closing ? FL_SHIP_LAST : shipment;
    shipper->pause = fl_min(2 * shipper->pause, shipper->options.period);
    shipper->due = fl_now() + shipper->pause;
    pthread_mutex_unlock(&shipper->lock);
    return shipment;
}

static void *ship_until_closed(void *argument)
{
    struct fl_shipper *shipper = argument;
    struct fl_shipping shipping = { .from = shipper->spool.folder.fd,
                                    .to = shipper->shared->fd,
                                    .stream = shipper->spool.folder.stream };
    bool rescued = false;
    for (enum fl_shipment shipment = FL_SHIP_ALL; shipment != FL_SHIP_LAST;) {
        shipment = await_shipment(shipper);
        shipper->busy_since = fl_now();
        int result = fl_ship(&shipping, shipment);
        /* The recorder before this one may have died with its last minute in the spool. */
        rescued =
            rescued || (!result && !fl_spool_folder_rescue(shipper->options.path, shipper->shared));
        shipper->busy_since = FL_NEVER;
        char cause[128];
        if (result && result != -EAGAIN && shipment != FL_SHIP_LAST)
            warn_once(shipper, strerror_r(-result, cause, sizeof cause));
        if (!result && shipment == FL_SHIP_LAST)
            fl_spool_folder_remove(&shipper->spool);
    }
    fl_close(&shipper->spool.lock);
    fl_close(&shipper->spool.folder.fd);
    pthread_mutex_lock(&shipper->lock);
    shipper->finished = true;
    pthread_cond_broadcast(&shipper->changed);
    pthread_mutex_unlock(&shipper->lock);
    return NULL;
}

static int start(struct fl_shipper *shipper, int64_t max_size)
{
    int result =
        fl_spool_folder_open(shipper->options.path, shipper->shared, max_size, &shipper->spool);
    if (result)
        return result;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&shipper->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    result = fl_thread_start(&shipper->thread, ship_until_closed, shipper);
    if (result)
        fl_spool_folder_remove(&shipper->spool);
    return result;
}

struct fl_shipper *fl_shipper_open(const struct fl_spool_options *spool,
                                   const struct fl_folder *shared, struct fl_writer_options *writer)
{
    if (!spool->path)
        return NULL;
    struct fl_shipper *shipper = malloc(sizeof *shipper);
    int64_t pause = fl_min(FIRST_PAUSE, spool->period);
    if (shipper)
        *shipper = (struct fl_shipper){ .options = *spool,
                                        .shared = shared,
                                        .warn = writer->warn,
                                        .context = writer->context,
                                        .busy_since = FL_NEVER,
                                        .lock = PTHREAD_MUTEX_INITIALIZER,
                                        .due = fl_now() + pause / 4,
                                        .pause = pause / 2 };
    int result = shipper ? start(shipper, writer->max_size) : -ENOMEM;
    if (!result) {
        writer->folder = shipper->spool.folder.fd;
        writer->shipped_every = spool->period;
        return shipper;
    }
    char message[1024];
    snprintf(message, sizeof message, "cannot spool in '%.400s': %s; writing straight to %.400s",
             spool->path, strerror(-result), shared->path);
    if (writer->warn)
        writer->warn(writer->context, message);
    free(shipper);
    return NULL;
}

static void hurry(struct fl_shipper *shipper)
{
    int64_t now = fl_now();
    pthread_mutex_lock(&shipper->lock);
    /* Trouble that keeps coming gets one shipment a second, and no new flurry. */
    bool afresh = now - shipper->hurried_at > HURRY_AGAIN;
    shipper->hurried_at = now;
    shipper->due = fl_min(shipper->due, now + (afresh ? HURRIED_PAUSE : HURRY_AGAIN));
    shipper->pause = fl_min(shipper->pause, afresh ? HURRIED_PAUSE : HURRY_AGAIN / 2);
    pthread_cond_broadcast(&shipper->changed);
    pthread_mutex_unlock(&shipper->lock);
}

void fl_shipper_tend(struct fl_shipper *shipper, bool ominous)
{
    if (shipper && ominous)
        hurry(shipper);
    if (shipper && shipper->busy_since < fl_now() - STALL_WARNING)
        warn_once(shipper, "its filesystem has stalled");
}

void fl_shipper_close(struct fl_shipper *shipper, int64_t patience)
{
    if (!shipper)
        return;
    int64_t deadline = fl_now() + patience;
    shipper->warned = true; /* the supervisor says what is left */
    pthread_mutex_lock(&shipper->lock);
    shipper->closing = true;
    pthread_cond_broadcast(&shipper->changed);
    while (!shipper->finished && await_change(shipper, deadline))
        continue;
    bool finished = shipper->finished;
    pthread_mutex_unlock(&shipper->lock);
    if (!finished) {
        pthread_detach(shipper->thread);
        return;
    }
    pthread_join(shipper->thread, NULL);
    pthread_cond_destroy(&shipper->changed);
    free(shipper);
}
