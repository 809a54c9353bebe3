#include "recording/quota.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/thread.h"
#include "recording/names.h"

enum {
    TURN_POLL_MICROSECONDS = 10000,
    END_ALLOWANCE = 128 /* for the block that finishes a segment */
};

void fl_quota_init(struct fl_quota *quota, int folder, const struct fl_head *head, int64_t max_size,
                   _Atomic int64_t *progress)
{
    *quota = (struct fl_quota){
        .max_size = max_size,
        .thinning = { .folder = folder,
                      .head = *head,
                      .budget = fl_quota_share(max_size),
                      .totals_budget = fl_quota_totals_size(max_size),
                      .work_budget = fl_quota_work_totals_size(max_size),
                      .cancelled = &quota->cancelled,
                      .progress = progress },
    };
}

void fl_quota_free(struct fl_quota *quota)
{
    quota->cancelled = true;
    if (quota->running)
        pthread_join(quota->thread, NULL);
    free(quota->sizes);
}

bool fl_quota_add_segment(struct fl_quota *quota, int64_t size)
{
    if (!FL_RESERVE(quota->sizes, quota->capacity, quota->count + 1))
        return false;
    quota->sizes[quota->count++] = size;
    quota->failed = false;
    return true;
}

static int64_t finished_size(const struct fl_quota *quota)
{
    int64_t total = 0;
    for (size_t i = 0; i < quota->count; i++)
        total += quota->sizes[i];
    return total;
}

static void forget_oldest(struct fl_quota *quota, uint32_t count)
{
    quota->count -= count;
    quota->gone += count;
    memmove(quota->sizes, quota->sizes + count, quota->count * sizeof *quota->sizes);
}

static void *thin_in_background(void *argument)
{
    /* A receiver writes hundreds of streams, and has the memory to thin only one at a time. */
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    struct fl_quota *quota = argument;
    bool waiting;
    while ((waiting = atomic_flag_test_and_set(&taken)) && !quota->cancelled)
        usleep(TURN_POLL_MICROSECONDS);
    quota->result = waiting ? -ECANCELED : fl_thin(&quota->thinning);
    if (!waiting)
        atomic_flag_clear(&taken);
    quota->done = true;
    return NULL;
}

static void start_thinning(struct fl_quota *quota, int64_t open_size)
{
    int64_t whole = finished_size(quota) + open_size;
    uint32_t taken = 0;
    do
        whole -= quota->sizes[taken++];
    while (taken < quota->count && whole > quota->max_size / 8 * 3);
    quota->thinning.head.index = quota->gone + taken;
    quota->done = false;
    quota->running = fl_thread_start(&quota->thread, thin_in_background, quota) == 0;
    quota->failed = !quota->running;
}

static void await_thinning(struct fl_quota *quota)
{
    pthread_join(quota->thread, NULL);
    quota->running = false;
    quota->failed = quota->result != 0;
    if (quota->failed)
        return;
    quota->thinning.archived = quota->thinning.head.index;
    quota->archive_size = quota->thinning.size;
    forget_oldest(quota, quota->thinning.archived - quota->gone);
}

/* When thinning fails, the newest data is still worth more than the oldest. */
static void delete_oldest(struct fl_quota *quota)
{
    const char *stream = quota->thinning.head.stream;
    forget_oldest(quota, 1);
    unlinkat(quota->thinning.folder, fl_file_name(stream, FL_FILE_SEGMENT, quota->gone).text, 0);
}

static bool fits(const struct fl_quota *quota, int64_t open_size)
{
    int64_t share = fl_quota_share(quota->max_size);
    int64_t reserved = share + 2 * fl_max(share, quota->archive_size) + END_ALLOWANCE;
    return finished_size(quota) + open_size <= quota->max_size - reserved;
}

bool fl_quota_admit(struct fl_quota *quota, int64_t size)
{
    if (quota->running && quota->done)
        await_thinning(quota);
    if (size > quota->max_size - 3 * fl_quota_share(quota->max_size))
        return false;
    while (!fits(quota, size)) {
        if (quota->running)
            await_thinning(quota);
        else if (!quota->count)
            return false;
        else if (quota->failed)
            delete_oldest(quota);
        else
            start_thinning(quota, size);
    }
    if (!quota->running && !quota->failed && quota->count &&
        finished_size(quota) + size > quota->max_size / 2)
        start_thinning(quota, size);
    return true;
}
