#include "views/http/watch.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/shortage.h"
#include "base/thread.h"
#include "views/present/present.h"

#define LEAST_REST (100 * FL_MILLISECOND)
#define A_MOMENT (250 * FL_MILLISECOND)

enum {
    REHEARSALS = 3,         /* of a query that is not asked again */
    REST_PER_WORK = 4,      /* a fifth of a core */
    STALENESS_PER_WAIT = 10 /* a second is worth waiting to be rid of so many */
};

struct opened {
    struct fl_view view;
    uint64_t stamp; /* of its files */
};

struct expected {
    const struct fl_document *document;
    struct fl_query query; /* owns its strings */
    int rehearsals_left;
};

struct fl_watch {
    struct fl_opener opener;
    int news;
    struct opened *shown;  /* the caller's */
    struct opened *newest; /* the thread's, which reads only what never changes in it */
    uint64_t failed;       /* the thread's: the stamp of files that could not be opened, or 0 */

    pthread_mutex_t lock;
    pthread_cond_t called;
    struct opened *ready, *retired;
    int64_t checked; /* when the last try began */
    int64_t current; /* nothing from before this time is missing from the newest */
    int64_t wanted;
    int64_t rests_until, cost;
    bool hurried;
    struct expected expected[FL_MAX_DOCUMENTS];
};

static void close_opened(struct opened *opened)
{
    if (!opened)
        return;
    struct fl_reader *reader = opened->view.reader;
    fl_view_close(&opened->view);
    fl_reader_close(reader);
    free(opened);
}

/* A sum of the sizes and dates of files. One that changed after the Unix time `since` may have been
 * read before that, so it makes a sum that will not recur. */
struct stamp {
    uint64_t sum;
    int64_t since;
    bool once; /* a pipe or the like, which cannot be read again */
};

static void stamp_file(struct stamp *stamp, int folder, const char *path)
{
    struct stat status;
    stamp->once |= strcmp(path, "-") == 0;
    if (fstatat(folder, path, &status, 0))
        return;
    int64_t changed = status.st_mtim.tv_sec * FL_SECOND + status.st_mtim.tv_nsec;
    stamp->sum += (uint64_t)changed + (uint64_t)status.st_size + (changed >= stamp->since);
    stamp->once |= !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static void stamp_streams(struct stamp *stamp, const char *recording, const char *run_id)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", recording, run_id);
    DIR *entries = fl_open_entries(AT_FDCWD, path);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        stamp_file(stamp, dirfd(entries), entry->d_name);
    closedir(entries);
}

/* 0 if the run cannot be opened again. */
static uint64_t stamp_files(const struct fl_run_info *run, int64_t since)
{
    const struct fl_provenance *source = &run->provenance;
    struct stamp stamp = { 1, since, false };
    for (size_t i = 0; i < source->operand_count; i++)
        stamp_file(&stamp, AT_FDCWD, source->operands[i]);
    for (size_t i = 0; i < source->input_count; i++) {
        const struct fl_input_info *input = &source->inputs[i];
        for (size_t k = 0; k < input->file_count; k++)
            stamp_file(&stamp, AT_FDCWD, input->files[k]);
        if (input->file_count && input->run_id)
            stamp_streams(&stamp, input->files[0], input->run_id);
    }
    if (!source->input_count)
        stamp_streams(&stamp, run->path, run->id);
    return stamp.once ? 0 : stamp.sum;
}

static bool may_have_changed(const struct opened *opened)
{
    const struct fl_run_info *run = fl_reader_info(opened->view.reader);
    return opened->stamp && (fl_run_is_live(run) || stamp_files(run, FL_NEVER) != opened->stamp);
}

static struct opened *analyse(struct fl_reader *reader, int64_t began)
{
    struct opened *opened = reader ? calloc(1, sizeof *opened) : NULL;
    if (!opened) {
        if (reader)
            fl_reader_close(reader);
        return NULL;
    }
    opened->stamp =
        stamp_files(fl_reader_info(reader), fl_read_clock(CLOCK_REALTIME) - (fl_now() - began));
    if (!fl_view_open(&opened->view, reader))
        return opened;
    close_opened(opened);
    return NULL;
}

static void forget_query(struct fl_query *query)
{
    free((char *)query->ids);
    free((char *)query->text);
    *query = (struct fl_query){ 0 };
}

static struct fl_query copy_query(struct fl_query query)
{
    query.ids = query.ids ? strdup(query.ids) : NULL;
    query.text = query.text ? strdup(query.text) : NULL;
    return query;
}

static void rehearse(struct fl_watch *watch, struct fl_view *view)
{
    for (size_t i = 0; i < FL_MAX_DOCUMENTS; i++) {
        pthread_mutex_lock(&watch->lock);
        struct expected expected = watch->expected[i];
        expected.query = copy_query(expected.query);
        watch->expected[i].rehearsals_left -= expected.rehearsals_left > 0;
        pthread_mutex_unlock(&watch->lock);
        struct fl_buffer unread = { 0 };
        struct fl_error error;
        if (expected.rehearsals_left)
            fl_view_answer(view, expected.document, &expected.query, &unread, &error);
        fl_buffer_free(&unread);
        forget_query(&expected.query);
    }
}

static void publish(struct fl_watch *watch, struct opened *opened, bool unchanged, int64_t began,
                    int64_t work)
{
    pthread_mutex_lock(&watch->lock);
    struct opened *unseen = opened ? watch->ready : NULL;
    if (opened) {
        watch->ready = watch->newest = opened;
        watch->cost = fl_min(work, fl_now() - began);
    }
    watch->checked = began;
    watch->current = opened || unchanged ? began : watch->current;
    watch->rests_until = fl_now() + fl_max(LEAST_REST, work * REST_PER_WORK);
    pthread_mutex_unlock(&watch->lock);
    eventfd_write(watch->news, 1);
    close_opened(unseen);
}

/* The opener may complain, so files that it has refused are left alone until they change. */
static struct opened *open_anew(struct fl_watch *watch, const struct fl_run_info *before,
                                int64_t began)
{
    uint64_t stamp = before ? stamp_files(before, FL_NEVER) : 0;
    if (stamp && stamp == watch->failed)
        return NULL;
    struct fl_reader *reader = watch->opener.open(watch->opener.context, before);
    watch->failed = reader ? 0 : stamp;
    return analyse(reader, began);
}

static void refresh(struct fl_watch *watch)
{
    int64_t began = fl_now(), cpu = fl_read_clock(CLOCK_PROCESS_CPUTIME_ID);
    const struct opened *last = watch->newest;
    struct opened *opened = NULL;
    uint64_t shortages = fl_shortages();
    bool unchanged = last && !may_have_changed(last);
    if (!unchanged)
        opened = open_anew(watch, last ? fl_reader_info(last->view.reader) : NULL, began);
    if (fl_shortages() != shortages) {
        close_opened(opened);
        opened = NULL;
    }
    if (opened)
        rehearse(watch, &opened->view);
    publish(watch, opened, unchanged, began, fl_read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu);
}

static void *keep_watch(void *argument)
{
    struct fl_watch *watch = argument;
    for (;;) {
        pthread_mutex_lock(&watch->lock);
        while (!watch->retired && watch->wanted <= watch->checked)
            pthread_cond_wait(&watch->called, &watch->lock);
        struct opened *retired = watch->retired;
        int64_t rest = watch->hurried ? 0 : watch->rests_until - fl_now();
        watch->retired = NULL;
        pthread_mutex_unlock(&watch->lock);
        if (retired)
            close_opened(retired);
        else if (rest > 0)
            fl_sleep(fl_min(rest, LEAST_REST));
        else
            refresh(watch);
    }
    return NULL;
}

struct fl_watch *fl_watch_start(struct fl_opener opener, struct fl_reader *first)
{
    struct fl_watch *watch = malloc(sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct fl_watch){ .opener = opener,
                                .news = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .called = PTHREAD_COND_INITIALIZER };
    int64_t began = fl_now(), cpu = fl_read_clock(CLOCK_PROCESS_CPUTIME_ID);
    if (first) {
        struct opened *opened = analyse(first, began);
        publish(watch, opened, false, began, fl_read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu);
    }
    pthread_t thread;
    if (watch->news >= 0 && (!first || watch->ready) &&
        !fl_thread_start(&thread, keep_watch, watch))
        return watch;
    close_opened(watch->ready);
    if (watch->news >= 0)
        close(watch->news);
    free(watch);
    return NULL;
}

int fl_watch_news(const struct fl_watch *watch)
{
    return watch->news;
}

struct fl_sight fl_watch_look(struct fl_watch *watch, int64_t wanted)
{
    struct opened *spare = NULL;
    pthread_mutex_lock(&watch->lock);
    if (watch->ready) {
        spare = watch->retired;
        watch->retired = watch->shown;
        watch->shown = watch->ready;
        watch->ready = NULL;
    }
    watch->wanted = fl_max(watch->wanted, wanted);
    int64_t now = fl_now(), staleness = now - watch->checked;
    int64_t delay = fl_max(watch->rests_until - now, 0) + watch->cost;
    struct fl_sight sight = {
        .view = watch->shown ? &watch->shown->view : NULL,
        .taken = watch->current,
        .fresher_soon =
            watch->checked < wanted &&
            (watch->hurried || delay < fl_max(A_MOMENT, staleness / STALENESS_PER_WAIT)),
    };
    if (watch->retired || watch->wanted > watch->checked)
        pthread_cond_signal(&watch->called);
    pthread_mutex_unlock(&watch->lock);
    close_opened(spare);
    return sight;
}

void fl_watch_hurry(struct fl_watch *watch, int64_t wanted)
{
    pthread_mutex_lock(&watch->lock);
    watch->hurried = true;
    pthread_mutex_unlock(&watch->lock);
    fl_watch_look(watch, wanted);
}

void fl_watch_expect(struct fl_watch *watch, const struct fl_document *document,
                     const struct fl_query *query, bool kept)
{
    pthread_mutex_lock(&watch->lock);
    struct expected *place = watch->expected;
    while (place->document && place->document != document)
        place++;
    forget_query(&place->query);
    if (place->document || kept)
        *place = (struct expected){ document, copy_query(*query), REHEARSALS };
    pthread_mutex_unlock(&watch->lock);
}
