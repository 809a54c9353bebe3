/* Whether the job used a GPU, where the driver's pids may not say. */
#include <stdlib.h>
#include <string.h>

#include "analysis/facts.h"
#include "base/array.h"
#include "base/clock.h"
#include "recording/wire.h"

#define EXITING (2 * FL_SECOND)

enum visibility {
    HIDDEN,
    VISIBLE,
    NAMED
};

static size_t count_whole_gpus(const struct fl_gpus *gpus, const struct fl_node *node)
{
    size_t count = 0;
    for (const struct fl_gpu *gpu = fl_first_gpu_on_host(gpus, node); gpu; gpu = gpu->next_on_host)
        count += gpu->node == node && gpu->device && !gpu->parent;
    return count;
}

/* CUDA's numbers need not be the driver's, so a number names a GPU only if there is no other. */
static enum visibility visibility(const struct fl_gpus *gpus, const struct fl_gpu *gpu)
{
    if (!gpu->node->job || !gpu->device)
        return VISIBLE;
    struct fl_attrs job = gpu->node->job->attrs;
    const char *list = fl_attrs_text(job, "env.CUDA_VISIBLE_DEVICES", NULL);
    if (strcmp(fl_attrs_text(gpu->device->attrs, "vendor", ""), "amd") == 0)
        list = fl_attrs_text(job, "env.ROCR_VISIBLE_DEVICES",
                             fl_attrs_text(job, "env.HIP_VISIBLE_DEVICES", list));
    if (!list)
        return VISIBLE;
    enum visibility found = HIDDEN;
    for (const char *at = list; *at && *at != '-'; at += *at == ',') {
        size_t length = strcspn(at, ",");
        if (length && strspn(at, "0123456789") == length)
            found = VISIBLE;
        else if (gpu->uuid && fl_uuid_begins(gpu->uuid, at, length))
            return NAMED;
        at += length;
    }
    return found == VISIBLE && !gpu->parent && count_whole_gpus(gpus, gpu->node) == 1 ? NAMED
                                                                                      : found;
}

static bool uses_another(const struct fl_gpus *gpus, const struct fl_gpu *gpu)
{
    for (const struct fl_gpu *other = fl_first_gpu_on_host(gpus, gpu->node); other;
         other = other->next_on_host)
        if (other->node == gpu->node && other->use == FL_GPU_SURELY)
            return true;
    return false;
}

static enum fl_gpu_use guess(const struct fl_gpus *gpus, const struct fl_gpu *gpu)
{
    enum visibility visible = visibility(gpus, gpu);
    if (visible == HIDDEN || uses_another(gpus, gpu))
        return FL_GPU_NOT_USED;
    bool all_known = gpu->peak_processes > 0 && gpu->peak_others > 0 && gpu->peak_unattributed <= 0;
    if (all_known)
        return visible == NAMED ? FL_GPU_NO_SIGN : FL_GPU_NOT_USED;
    int64_t end = gpu->node->job ? fl_attrs_number(gpu->node->job->attrs, "end") : FL_UNKNOWN;
    bool alone = visible == NAMED || count_whole_gpus(gpus, gpu->node) == 1;
    bool came = gpu->rose != FL_UNKNOWN;
    bool went = end >= 0 && gpu->fell != FL_UNKNOWN && (came || gpu->fell >= end - EXITING);
    if (went || (came && (alone || end == FL_UNKNOWN || fl_gpu_was_lost(gpu))))
        return FL_GPU_PERHAPS;
    /* Work that no listed process accounts for, or on a GPU that was set aside for the job. */
    if (gpu->peak_busy > 0 && gpu->peak_used && (gpu->peak_processes <= 0 || visible == NAMED))
        return FL_GPU_PERHAPS;
    return gpu->peak_processes > 0 && !alone && !came ? FL_GPU_NOT_USED : FL_GPU_NO_SIGN;
}

static void widen(struct fl_gpu *gpu, int64_t taken, int64_t left)
{
    if (taken != FL_UNKNOWN)
        gpu->taken = fl_min(fl_or(gpu->taken, INT64_MAX), fl_clamp_time(taken));
    if (left != FL_UNKNOWN)
        gpu->left = fl_max(gpu->left, fl_clamp_time(left));
}

static void count_holder(const struct fl_gpu_holder *holder)
{
    struct fl_gpu *gpu = holder->gpu;
    /* A framework may list a GPU on which it has nothing. */
    if (holder->allocator && !holder->use && holder->peak_reserved <= 0 &&
        holder->peak_allocated <= 0 && holder->ooms <= 0)
        return;
    gpu->use = FL_GPU_SURELY;
    widen(gpu, holder->since,
          fl_or(holder->process->end, holder->process->node->stream->last_time));
}

/* The sum of peaks that need not have come together, so no more than the GPU has. */
static int64_t held_by_holders(const struct fl_gpu *gpu)
{
    int64_t sum = FL_UNKNOWN;
    for (const struct fl_gpu_holder *holder = gpu->holders; holder; holder = holder->next) {
        int64_t held = fl_max(holder->peak_used, holder->peak_reserved);
        if (held >= 0)
            sum = fl_min(fl_or(sum, 0) + fl_min(held, INT64_MAX / 4), INT64_MAX / 4);
    }
    return fl_min(sum, fl_or(gpu->total, INT64_MAX));
}

void fl_gpus_judge_use(struct fl_gpus *gpus)
{
    for (size_t i = 0; i < gpus->holder_count; i++)
        count_holder(&gpus->holders[i]);
    for (size_t i = 0; i < gpus->count; i++) {
        struct fl_gpu *gpu = &gpus->items[i];
        gpu->use = gpu->peak_job > 0 || gpu->node->jobless ? FL_GPU_SURELY : gpu->use;
        if (gpu->recorders > 1) /* each takes the tasks of the rest for others */
            gpu->peak_others = FL_UNKNOWN;
        /* An allocator sees a peak that fell between the driver's readings. */
        const struct fl_gpu_holder *largest = fl_gpu_main_holder(gpus, gpu);
        gpu->peak_used = fl_max(fl_or(gpu->peak_used, held_by_holders(gpu)),
                                largest ? largest->peak_reserved : FL_UNKNOWN);
    }
    for (size_t i = 0; i < gpus->count; i++) {
        struct fl_gpu *gpu = &gpus->items[i];
        if (gpu->use == FL_GPU_SURELY || gpu->partitioned)
            continue;
        gpu->use = guess(gpus, gpu);
        if (gpu->use == FL_GPU_PERHAPS && fl_or(gpu->rose, gpu->fell) != FL_UNKNOWN)
            widen(gpu, fl_or(gpu->rose, 0), gpu->node->stream->last_time);
    }
    for (size_t i = 0; i < gpus->count; i++) {
        const struct fl_gpu *gpu = &gpus->items[i];
        if (gpu->parent && gpu->use > gpu->parent->use)
            gpu->parent->use = gpu->use;
        if (gpu->parent)
            widen(gpu->parent, gpu->taken, gpu->left);
    }
}

const char *fl_gpu_use_name(enum fl_gpu_use use)
{
    static const char *const names[] = { "no", "no_sign", "perhaps", "surely" };
    return names[use];
}
