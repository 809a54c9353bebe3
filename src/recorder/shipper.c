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

struct cargo {
    struct cargo *next;
    struct fl_spool_folder spool;
    struct fl_shipping shipping;
    bool announced;
};

struct fl_shipper {
    struct fl_spool_options options;
    const struct fl_folder *shared;
    struct cargo *_Atomic cargoes; /* only added to, at the front */
    void (*warn)(void *context, const char *message);
    void *context;
    pthread_t thread, sweeper;
    bool sweeps;
    _Atomic int64_t busy_since; /* or FL_NEVER */
    atomic_bool warned;

    pthread_mutex_t lock; /* guards the rest; never held during I/O */
    pthread_cond_t changed;
    int64_t due, pause, hurried_at;
    bool closing;
    int working; /* threads */
};

static void warn_once(struct fl_shipper *shipper, const char *cause)
{
    char message[1024];
    if (atomic_exchange(&shipper->warned, true) || !shipper->warn)
        return;
    snprintf(message, sizeof message,
             "cannot ship the recording to %.400s: %s; it waits in %.400s, and the job goes on",
             shipper->shared->path, cause, shipper->options.path);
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

static void *stop_working(struct fl_shipper *shipper)
{
    pthread_mutex_lock(&shipper->lock);
    shipper->working--;
    pthread_cond_broadcast(&shipper->changed);
    pthread_mutex_unlock(&shipper->lock);
    return NULL;
}

static int ship(struct fl_shipper *shipper, struct cargo *cargo, enum fl_shipment shipment)
{
    if (!cargo->announced)
        cargo->announced = !fl_spool_folder_announce(&cargo->spool, shipper->shared);
    int result = fl_ship(&cargo->shipping, shipment);
    char cause[128];
    if (result && result != -EAGAIN && shipment != FL_SHIP_LAST)
        warn_once(shipper, strerror_r(-result, cause, sizeof cause));
    if (shipment != FL_SHIP_LAST)
        return result;
    if (!result)
        fl_spool_folder_remove(&cargo->spool);
    fl_close(&cargo->spool.lock);
    fl_close(&cargo->spool.folder.fd);
    return result;
}

static void *ship_until_closed(void *argument)
{
    struct fl_shipper *shipper = argument;
    bool rescued = false;
    for (enum fl_shipment shipment = FL_SHIP_ALL; shipment != FL_SHIP_LAST;) {
        shipment = await_shipment(shipper);
        bool failed = false;
        shipper->busy_since = fl_now();
        for (struct cargo *cargo = shipper->cargoes; cargo; cargo = cargo->next)
            failed |= ship(shipper, cargo, shipment) != 0;
        /* The recorder before this one may have died with its last minute in the spool. */
        rescued =
            rescued || (!failed && !fl_spool_folder_rescue(shipper->options.path, shipper->shared));
        shipper->busy_since = FL_NEVER;
    }
    return stop_working(shipper);
}

static void report_sweep(void *context, const char *message)
{
    const struct fl_shipper *shipper = context;
    if (shipper->warn)
        shipper->warn(shipper->context, message);
}

/* A thread of its own, since another run's filesystem may stall. */
static void *sweep(void *argument)
{
    struct fl_shipper *shipper = argument;
    fl_spool_folder_sweep(shipper->options.path, shipper->shared, report_sweep, shipper);
    return stop_working(shipper);
}

static struct fl_shipper *create(const struct fl_spool_options *spool,
                                 const struct fl_folder *shared,
                                 const struct fl_writer_options *warnings)
{
    struct fl_shipper *shipper = malloc(sizeof *shipper);
    if (!shipper)
        return NULL;
    int64_t pause = fl_min(FIRST_PAUSE, spool->period);
    *shipper = (struct fl_shipper){ .options = *spool,
                                    .shared = shared,
                                    .warn = warnings->warn,
                                    .context = warnings->context,
                                    .busy_since = FL_NEVER,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .due = fl_now() + pause / 4,
                                    .pause = pause / 2,
                                    .working = 1 };
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&shipper->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    if (!fl_thread_start(&shipper->thread, ship_until_closed, shipper))
        return shipper;
    pthread_cond_destroy(&shipper->changed);
    free(shipper);
    return NULL;
}

struct fl_shipper *fl_shipper_create(const struct fl_spool_options *spool,
                                     const struct fl_folder *shared)
{
    return spool->path ? create(spool, shared, &(struct fl_writer_options){ 0 }) : NULL;
}

int fl_shipper_add(struct fl_shipper *shipper, const char *stream, int64_t max_size)
{
    struct cargo *cargo = shipper ? calloc(1, sizeof *cargo) : NULL;
    if (!cargo)
        return -ENOMEM;
    struct fl_folder shared = *shipper->shared;
    snprintf(shared.stream, sizeof shared.stream, "%s", stream);
    int result = fl_spool_folder_open(shipper->options.path, &shared, max_size, &cargo->spool);
    if (result) {
        free(cargo);
        return result;
    }
    int folder = cargo->spool.folder.fd;
    cargo->shipping = (struct fl_shipping){ .from = folder,
                                            .to = shared.fd,
                                            .stream = cargo->spool.folder.stream };
    pthread_mutex_lock(&shipper->lock);
    cargo->next = shipper->cargoes;
    shipper->cargoes = cargo;
    /* Until its first shipment, a reader knows nothing of it. */
    shipper->due = fl_min(shipper->due, fl_now() + FIRST_PAUSE);
    pthread_cond_broadcast(&shipper->changed);
    pthread_mutex_unlock(&shipper->lock);
    return folder;
}

struct fl_shipper *fl_shipper_open(const struct fl_spool_options *spool,
                                   const struct fl_folder *shared, struct fl_writer_options *writer)
{
    if (!spool->path)
        return NULL;
    struct fl_shipper *shipper = create(spool, shared, writer);
    int folder = fl_shipper_add(shipper, shared->stream, writer->max_size);
    if (folder >= 0) {
        writer->folder = folder;
        writer->shipped_every = spool->period;
    } else if (writer->warn) {
        char message[1024];
        snprintf(message, sizeof message,
                 "cannot spool in '%.400s': %s; writing straight to %.400s", spool->path,
                 strerror(-folder), shared->path);
        writer->warn(writer->context, message);
    }
    if (shipper) { /* what fills the spool may be what earlier runs left */
        pthread_mutex_lock(&shipper->lock);
        shipper->sweeps = !fl_thread_start(&shipper->sweeper, sweep, shipper);
        shipper->working += shipper->sweeps;
        pthread_mutex_unlock(&shipper->lock);
    }
    return shipper;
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
    while (shipper->working && await_change(shipper, deadline))
        continue;
    bool finished = !shipper->working;
    pthread_mutex_unlock(&shipper->lock);
    if (!finished)
        return; /* the process is about to end */
    pthread_join(shipper->thread, NULL);
    if (shipper->sweeps)
        pthread_join(shipper->sweeper, NULL);
    for (struct cargo *cargo; (cargo = shipper->cargoes);) {
        shipper->cargoes = cargo->next;
        free(cargo);
    }
    pthread_cond_destroy(&shipper->changed);
    free(shipper);
}
