#include "recording/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "recording/disk.h"
#include "recording/sole_file.h"

#define STALL_WARNING (5 * FL_SECOND)
#define QUEUE_LIMIT (2 * FL_MIB)
#define BACKLOG_LIMIT (256 * FL_KIB)
#define SPAN_QUEUE_LIMIT (16 * FL_MIB) /* over half a second at 5 million spans a second */

struct queued {
    struct queued *next;
    struct fl_parcel parcel;
};

struct fl_store {
    struct fl_disk disk;         /* the thread's alone */
    struct fl_parcel_pipe *pipe; /* or NULL */
    int64_t piped;               /* the stored size of the latest fold through it */
    pthread_t thread;
    bool threadless;
    struct fl_sole_file file; /* in place of those */
    void (*warn)(void *context, const char *message);
    void *context;
    int64_t segment_limit, backlog_limit, span_limit;

    _Atomic int64_t queued_bytes; /* including the parcel being written, but not spans */
    _Atomic int64_t queued_span_bytes;
    _Atomic int64_t progress; /* when the disk last did something, or work arrived */
    _Atomic uint64_t lost;
    atomic_bool warned, lost_fold, tail_failed;
    atomic_bool failing; /* the latest fold did */

    pthread_mutex_t lock; /* guards the rest; never held during I/O */
    pthread_cond_t changed;
    struct queued *queue, last;
    /* Folded since the newest opening: as stored, or as drafted while still queued. */
    int64_t segment_growth;
    unsigned openings_queued;
    bool needs_opening, finished;
    int result;
};

static void warn_once(struct fl_store *store, const char *message)
{
    if (!atomic_exchange(&store->warned, true) && store->warn)
        store->warn(store->context, message);
}

static void warn_of_failure(struct fl_store *store, int result)
{
    char message[256], cause[128];
    snprintf(message, sizeof message, "cannot write the recording%s: %s; the job goes on",
             store->disk.head.recorder.shipped_every_s ? " to its spool" : "",
             result == FL_OVER_QUOTA ? "--max-size is too small for this job"
                                     : strerror_r(-result, cause, sizeof cause));
    warn_once(store, message);
}

static int64_t weight(const struct fl_parcel *parcel)
{
    return (int64_t)(parcel->drafts.capacity - parcel->span_bytes + sizeof(struct queued));
}

/* Called with the lock held. */
static void count_as_lost(struct fl_store *store, const struct fl_parcel *parcel)
{
    if (parcel->kind == FL_PARCEL_COMMIT)
        return; /* its fold has the same data */
    store->lost += parcel->events ? parcel->events : 1;
    store->needs_opening = true;
    store->lost_fold = true;
}

static void discard(struct fl_store *store, struct queued *item)
{
    store->queued_span_bytes -= (int64_t)item->parcel.span_bytes;
    store->queued_bytes -= weight(&item->parcel);
    fl_buffer_free(&item->parcel.drafts);
    if (item != &store->last)
        free(item);
}

static int write_parcel(struct fl_store *store, const struct fl_parcel *parcel)
{
    struct fl_disk *disk = &store->disk;
    if (store->pipe)
        return store->pipe->send(store->pipe, parcel, disk->head.wall_origin, store->lost,
                                 &store->piped);
    if (parcel->kind == FL_PARCEL_COMMIT)
        return fl_disk_commit(disk, parcel->batch, &parcel->drafts);
    if (parcel->kind == FL_PARCEL_LAST)
        return fl_disk_finish(disk, parcel->batch, &parcel->drafts, store->lost);
    if (parcel->kind == FL_PARCEL_OPENING)
        fl_disk_end_segment(disk, store->lost);
    return fl_disk_fold(disk, parcel->batch, &parcel->drafts);
}

/* Called with the lock held. */
static void settle(struct fl_store *store, const struct fl_parcel *parcel, int result)
{
    if (result) {
        store->result = store->result ? store->result : result;
        count_as_lost(store, parcel);
    }
    if (parcel->kind == FL_PARCEL_COMMIT && result)
        store->tail_failed = true;
    if (parcel->kind != FL_PARCEL_COMMIT)
        store->failing = result != 0;
    if (parcel->kind == FL_PARCEL_OPENING)
        store->openings_queued--;
    if (parcel->kind == FL_PARCEL_FOLD && !store->openings_queued)
        store->segment_growth +=
            (store->pipe ? store->piped : store->disk.folded) - (int64_t)parcel->drafts.len;
}

static struct queued *take(struct fl_store *store)
{
    pthread_mutex_lock(&store->lock);
    while (!store->queue)
        pthread_cond_wait(&store->changed, &store->lock);
    struct queued *item = store->queue;
    store->queue = item->next;
    pthread_mutex_unlock(&store->lock);
    return item;
}

static void *write_parcels(void *argument)
{
    struct fl_store *store = argument;
    for (bool more = true; more;) {
        struct queued *item = take(store);
        int result = write_parcel(store, &item->parcel);
        store->progress = fl_now();
        if (result)
            warn_of_failure(store, result);
        more = item->parcel.kind != FL_PARCEL_LAST;
        pthread_mutex_lock(&store->lock);
        settle(store, &item->parcel, result);
        pthread_mutex_unlock(&store->lock);
        discard(store, item);
    }
    fl_disk_free(&store->disk);
    pthread_mutex_lock(&store->lock);
    store->finished = true;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
    return NULL;
}

/* The run's id is the name of its folder. */
static void name_run(int folder, struct fl_head *head)
{
    char link[40], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    const char *slash = readlink(link, path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    snprintf(head->run, sizeof head->run, "%.63s", slash ? slash + 1 : "");
}

static void free_store(struct fl_store *store)
{
    pthread_cond_destroy(&store->changed);
    pthread_mutex_destroy(&store->lock);
    free(store);
}

struct fl_store *fl_store_open(const struct fl_writer_options *options)
{
    struct fl_store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    struct fl_head head = { .version = FL_FORMAT_VERSION, .wall_origin = options->wall_origin };
    name_run(options->folder, &head);
    snprintf(head.stream, sizeof head.stream, "%s", options->stream);
    fl_identity_of_self(&head.recorder);
    head.recorder.shipped_every_s =
        (uint32_t)((options->shipped_every + FL_SECOND - 1) / FL_SECOND);
    fl_disk_init(&store->disk, options->folder, &head, options->max_size, &store->progress);
    store->pipe = options->pipe;
    store->warn = options->warn;
    store->context = options->context;
    store->segment_limit = fl_quota_segment_size(options->max_size);
    store->backlog_limit = fl_min(BACKLOG_LIMIT, fl_quota_share(options->max_size));
    store->span_limit = fl_min(SPAN_QUEUE_LIMIT, options->max_size / 2);

    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&store->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&store->lock, NULL);
    if (fl_thread_start(&store->thread, write_parcels, store) == 0)
        return store;
    free_store(store);
    return NULL;
}

struct fl_store *fl_store_open_file(const struct fl_file_options *options)
{
    struct fl_store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    store->threadless = true;
    store->segment_limit = store->span_limit = INT64_MAX;
    fl_sole_file_begin(&store->file, options);
    pthread_cond_init(&store->changed, NULL);
    pthread_mutex_init(&store->lock, NULL);
    return store;
}

/* Called with the lock held. A whole batch makes the commits that still wait pointless. */
static void enqueue(struct fl_store *store, struct queued *item, struct fl_parcel parcel)
{
    if (!store->queued_bytes)
        store->progress = fl_now();
    store->queued_span_bytes += (int64_t)parcel.span_bytes;
    store->queued_bytes += weight(&parcel);
    struct queued **link = &store->queue;
    while (*link) {
        struct queued *waiting = *link;
        if (parcel.kind != FL_PARCEL_COMMIT && waiting->parcel.kind == FL_PARCEL_COMMIT) {
            *link = waiting->next;
            discard(store, waiting);
        } else {
            link = &waiting->next;
        }
    }
    *item = (struct queued){ .parcel = parcel };
    *link = item;
    if (parcel.kind == FL_PARCEL_FOLD)
        store->segment_growth += (int64_t)parcel.drafts.len;
    if (parcel.kind == FL_PARCEL_OPENING) {
        store->segment_growth = 0;
        store->openings_queued++;
        store->needs_opening = false;
    }
}

void fl_store_send(struct fl_store *store, struct fl_parcel parcel)
{
    if (store->threadless) {
        fl_sole_file_add(&store->file, &parcel);
        fl_buffer_free(&parcel.drafts);
        return;
    }
    int64_t waiting = store->queued_bytes;
    /* Commits leave half of the queue to folds. */
    bool full = waiting >= (parcel.kind == FL_PARCEL_COMMIT ? QUEUE_LIMIT / 2 : QUEUE_LIMIT);
    full |= store->queued_span_bytes >= 2 * SPAN_QUEUE_LIMIT; /* open spans never stop coming */
    if ((full && parcel.kind != FL_PARCEL_COMMIT) ||
        (waiting && fl_now() - store->progress > STALL_WARNING))
        warn_once(store, "the disk has stalled, so the recording may have gaps; the job goes on");
    struct queued *item = full || parcel.drafts.failed ? NULL : malloc(sizeof *item);
    pthread_mutex_lock(&store->lock);
    if (item)
        enqueue(store, item, parcel);
    else
        count_as_lost(store, &parcel);
    pthread_mutex_unlock(&store->lock);
    if (item)
        pthread_cond_signal(&store->changed);
    else
        fl_buffer_free(&parcel.drafts);
}

uint64_t fl_store_lose(struct fl_store *store, uint64_t events)
{
    return atomic_fetch_add(&store->lost, events) + events;
}

bool fl_store_backlogged(struct fl_store *store)
{
    return store->queued_bytes > store->backlog_limit ||
           store->queued_span_bytes > store->span_limit / 2;
}

bool fl_store_full_of_spans(struct fl_store *store)
{
    return store->queued_span_bytes >= store->span_limit ||
           store->queued_bytes >= QUEUE_LIMIT / 2 || store->failing;
}

bool fl_store_failing(struct fl_store *store)
{
    return store->failing;
}

bool fl_store_lacks_fold(struct fl_store *store)
{
    pthread_mutex_lock(&store->lock);
    bool lacks = store->needs_opening;
    pthread_mutex_unlock(&store->lock);
    return lacks;
}

bool fl_store_wants_opening(struct fl_store *store)
{
    pthread_mutex_lock(&store->lock);
    bool wanted = store->needs_opening || store->segment_growth >= store->segment_limit;
    pthread_mutex_unlock(&store->lock);
    return wanted;
}

bool fl_store_lost_fold(struct fl_store *store)
{
    return atomic_exchange(&store->lost_fold, false);
}

bool fl_store_tail_failed(struct fl_store *store)
{
    return atomic_exchange(&store->tail_failed, false);
}

/* Called with the lock held. */
static void await_finish(struct fl_store *store, int64_t patience)
{
    for (int64_t seen = FL_UNKNOWN; !store->finished && seen != store->progress;) {
        seen = store->progress;
        struct timespec deadline = fl_timespec(seen + fl_clamp_time(patience));
        while (!store->finished &&
               pthread_cond_timedwait(&store->changed, &store->lock, &deadline) == 0)
            continue;
    }
}

int fl_store_close(struct fl_store *store, struct fl_parcel last, int64_t patience)
{
    if (store->threadless) {
        fl_store_send(store, last);
        int result = fl_sole_file_end(&store->file, store->lost);
        free_store(store);
        return result;
    }
    if (last.drafts.failed) {
        store->lost += last.events + 1;
        fl_buffer_clear(&last.drafts);
        last.span_bytes = 0;
    }
    pthread_mutex_lock(&store->lock);
    enqueue(store, &store->last, last);
    if (store->pipe) /* word to finish came through it, so its stall is over */
        store->progress = fl_now();
    pthread_cond_broadcast(&store->changed);
    await_finish(store, patience);
    bool finished = store->finished;
    pthread_mutex_unlock(&store->lock);
    if (!finished) {
        /* The thread still uses the store, but may no longer call back. */
        warn_once(store, "the disk has stalled, so the end of the recording is missing");
        pthread_detach(store->thread);
        return -ETIMEDOUT;
    }
    pthread_join(store->thread, NULL);
    int result = store->result;
    free_store(store);
    return result;
}
