#include "recorder/background.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"

#define STUCK_AFTER (500 * FL_MILLISECOND)
enum {
    MAX_THREADS = 16
};

struct queue {
    struct fl_task *first, *last;
};

struct fl_background {
    pthread_mutex_t lock;
    struct queue waiting, finished;
    int threads;
    int64_t last_progress;
    bool abandoned;
};

static void push(struct queue *queue, struct fl_task *task)
{
    task->next = NULL;
    if (queue->first)
        queue->last->next = task;
    else
        queue->first = task;
    queue->last = task;
}

static struct fl_task *pop(struct queue *queue)
{
    struct fl_task *task = queue->first;
    if (task)
        queue->first = task->next;
    return task;
}

static void unlock_and_free_if_unused(struct fl_background *background)
{
    bool unused = background->abandoned && !background->threads;
    pthread_mutex_unlock(&background->lock);
    if (!unused)
        return;
    for (struct fl_task *task;
         (task = pop(&background->waiting)) || (task = pop(&background->finished));)
        task->release(task);
    pthread_mutex_destroy(&background->lock);
    free(background);
}

static void *work(void *argument)
{
    struct fl_background *background = argument;
    pthread_mutex_lock(&background->lock);
    for (struct fl_task *task; !background->abandoned && (task = pop(&background->waiting));) {
        background->last_progress = fl_now();
        pthread_mutex_unlock(&background->lock);
        task->run(task);
        pthread_mutex_lock(&background->lock);
        push(&background->finished, task);
    }
    background->threads--;
    unlock_and_free_if_unused(background);
    return NULL;
}

static void start_thread_if_needed(struct fl_background *background)
{
    if (!background->waiting.first || background->threads >= MAX_THREADS ||
        (background->threads && fl_now() - background->last_progress < STUCK_AFTER))
        return;
    pthread_t thread;
    if (fl_thread_start(&thread, work, background))
        return;
    pthread_detach(thread);
    background->threads++;
    background->last_progress = fl_now();
}

struct fl_background *fl_background_create(void)
{
    struct fl_background *background = calloc(1, sizeof *background);
    if (background)
        pthread_mutex_init(&background->lock, NULL);
    return background;
}

void fl_background_abandon(struct fl_background *background)
{
    if (!background)
        return;
    pthread_mutex_lock(&background->lock);
    background->abandoned = true;
    unlock_and_free_if_unused(background);
}

void fl_background_submit(struct fl_background *background, struct fl_task *task)
{
    pthread_mutex_lock(&background->lock);
    push(&background->waiting, task);
    start_thread_if_needed(background);
    pthread_mutex_unlock(&background->lock);
}

struct fl_task *fl_background_collect(struct fl_background *background)
{
    pthread_mutex_lock(&background->lock);
    struct fl_task *task = pop(&background->finished);
    start_thread_if_needed(background);
    pthread_mutex_unlock(&background->lock);
    return task;
}
