/* The minor forms of "gpu_idle": memory that the job holds where it does no work. */
#include <inttypes.h>

#include "analysis/gpu_idle.h"
#include "base/array.h"

#define SHORTEST_HOLD 3.0 /* seconds */
/* CUDA's own memory for a process, with its libraries' kernels. */
#define SMALLEST_CONTEXT (32 * FL_MIB)
#define LARGEST_CONTEXT (1536 * FL_MIB)
#define FEW_TENSORS (2 * FL_MIB)
enum {
    STIRRED = 1, /* percent: making a context is a moment's work */
    WORKING = 10
};

static int64_t mean_busy(const struct fl_gpu *gpu)
{
    return fl_mean_of(fl_gpu_overall(gpu).busy);
}

bool fl_gpu_never_stirred(const struct fl_gpu *gpu)
{
    struct fl_mean busy = fl_gpu_overall(gpu).busy;
    return gpu->use == FL_GPU_SURELY && busy.seconds >= SHORTEST_HOLD &&
           busy.sum < STIRRED * busy.seconds;
}

bool fl_some_gpu_worked(const struct fl_gpus *gpus)
{
    for (size_t i = 0; i < gpus->count; i++)
        if (gpus->items[i].use == FL_GPU_SURELY && mean_busy(&gpus->items[i]) >= WORKING)
            return true;
    return false;
}

/* A bare context on another process's GPU, of a process that works elsewhere. */
static bool is_stray(const struct fl_gpus *gpus, const struct fl_gpu_holder *holder)
{
    if (holder->peak_used < SMALLEST_CONTEXT || holder->peak_used > LARGEST_CONTEXT ||
        holder->peak_reserved > FEW_TENSORS)
        return false;
    bool works_elsewhere = false, has_owner = false;
    for (const struct fl_gpu *gpu = fl_first_gpu_on_host(gpus, holder->gpu->node); gpu;
         gpu = gpu->next_on_host) {
        for (const struct fl_gpu_holder *other = gpu->holders; other; other = other->next) {
            bool more = other->peak_reserved > FEW_TENSORS ||
                        other->peak_used > holder->peak_used + SMALLEST_CONTEXT;
            works_elsewhere |= more && other->process == holder->process;
            has_owner |= more && other->gpu == holder->gpu;
        }
    }
    return works_elsewhere && has_owner;
}

static struct fl_finding *add(struct fl_analysis *analysis, const struct fl_gpu *gpu,
                              const struct fl_gpu_holder *holder, const char *cause)
{
    struct fl_finding *finding = fl_add_finding(analysis, "gpu_idle", FL_MEDIUM);
    if (!finding)
        return NULL;
    finding->minor = true;
    finding->node = gpu->node;
    finding->process = holder ? holder->process : NULL;
    fl_add_gpu_evidence(finding, gpu);
    fl_add_evidence(finding, FL_ATTRS(FL_TEXT("cause", cause)));
    return finding;
}

static void find_strays(struct fl_analysis *analysis)
{
    const struct fl_gpus *gpus = &analysis->facts.gpus;
    const struct fl_gpu_holder *first = NULL;
    int64_t count = 0, bytes = 0;
    for (size_t i = 0; i < gpus->holder_count; i++) {
        const struct fl_gpu_holder *holder = &gpus->holders[i];
        if ((first && holder->gpu != first->gpu) || !is_stray(gpus, holder))
            continue;
        first = first ? first : holder;
        count++;
        bytes += holder->peak_used;
    }
    struct fl_finding *finding = first ? add(analysis, first->gpu, first, "stray_context") : NULL;
    if (!finding)
        return;
    struct fl_buffer *text = &finding->summary;
    finding->bytes = bytes;
    fl_name_process(text, &analysis->facts, first->process);
    if (count > 1)
        fl_buffer_printf(text, " and %" PRId64 " more", count - 1);
    fl_buffer_printf(text, " worked on another GPU, but held %s in %s on ", fl_size(bytes).text,
                     count > 1 ? "stray contexts" : "a stray context");
    fl_name_gpu(text, &analysis->facts, first->gpu);
    fl_buffer_puts(fl_add_detail(finding, "idle"), fl_buffer_text(text));
    fl_buffer_puts(&finding->advice,
                   "Have each rank choose its GPU before any other CUDA call, as with "
                   "torch.cuda.set_device(local_rank), and give torch.load a map_location.");
    fl_add_evidence(finding, FL_ATTRS(FL_NUMBER("processes", count)));
}

static void find_passed_over(struct fl_analysis *analysis)
{
    const struct fl_gpus *gpus = &analysis->facts.gpus;
    const struct fl_gpu *first = NULL;
    int64_t count = 0;
    if (!fl_some_gpu_worked(gpus))
        return;
    for (size_t i = 0; i < gpus->count; i++)
        if (fl_gpu_never_stirred(&gpus->items[i]) && !count++)
            first = &gpus->items[i];
    const struct fl_gpu_holder *holder = first ? fl_gpu_main_holder(gpus, first) : NULL;
    struct fl_finding *finding = first ? add(analysis, first, holder, "never_used") : NULL;
    if (!finding)
        return;
    struct fl_buffer *text = &finding->summary;
    finding->bytes = holder ? fl_max(holder->peak_used, holder->peak_reserved) : first->peak_job;
    fl_name_gpu(text, &analysis->facts, first);
    if (count > 1)
        fl_buffer_printf(text, " and %" PRId64 " more", count - 1);
    fl_buffer_printf(text,
                     " stayed idle, though the job held memory there for %s and worked elsewhere",
                     fl_duration(first->left - first->taken).text);
    fl_buffer_puts(fl_add_detail(finding, "idle"), fl_buffer_text(text));
    fl_buffer_puts(&finding->advice, "Give each GPU a share of the work, or ask for fewer and hide "
                                     "the rest with CUDA_VISIBLE_DEVICES.");
    fl_add_evidence(finding, FL_ATTRS(FL_NUMBER("gpus", count)));
}

void fl_find_unworked_gpus(struct fl_analysis *analysis)
{
    find_passed_over(analysis);
    find_strays(analysis);
}
