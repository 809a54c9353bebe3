/* Which GPUs there are, in a line for each vendor. */
#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "sources/sysfs.h"
#include "views/gpu_survey.h"
#include "views/gpumemprof/info.h"

/* A driver that keeps no GPU awake takes seconds to start several. */
#define PATIENCE (3 * FL_SECOND)
#define PATIENCE_FOR_DETAILS (8 * FL_SECOND)

static const struct fl_gpu_make makes[] = {
    {
        .vendor = &fl_nvidia,
        .title = "NVIDIA",
        .runtime = "CUDA",
        .module = "nvidia",
        .readings = "NVML",
        .pci_vendor = 0x10de,
        .control_files = { "/dev/nvidiactl", "/dev/nvidia-uvm" },
        .gpu_files = "/dev/nvidia[0-9]*",
        .library = "libcuda.so.1",
        .variables = { "CUDA_VISIBLE_DEVICES" },
    },
    {
        .vendor = &fl_amd,
        .title = "AMD",
        .runtime = "ROCm",
        .module = "amdgpu",
        .readings = "sysfs",
        .pci_vendor = 0x1002,
        .control_files = { "/dev/kfd" },
        .gpu_files = "/dev/dri/renderD*",
        .variables = { "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES" },
    },
};

/* False if there is no sign of this make. */
static bool take_survey(struct fl_gpu_survey *survey, const struct fl_gpu_make *make,
                        int64_t patience)
{
    survey->make = make;
    survey->hardware_count = fl_pci_gpus(make->pci_vendor, survey->hardware, FL_MAX_GPUS);
    survey->loaded = fl_sysfs_has("module/%s", make->module);
    if (!make->vendor->may_be_present()) {
        fl_fail(&survey->error, -ENOENT,
                make->library ? "libnvidia-ml.so.1 was not found" : "the driver lists no card");
        return survey->hardware_count;
    }
    int count = fl_gpus_list(make->vendor, patience, survey->gpus, &survey->error);
    if (!count)
        fl_fail(&survey->error, -ENODEV, "the driver lists no GPU for this process");
    survey->count = (size_t)fl_max(count, 0);
    return true;
}

static bool is_like(const struct fl_gpu_identity *a, const struct fl_gpu_identity *b)
{
    return !*b->parent_uuid && a->total == b->total && strcmp(a->name, b->name) == 0;
}

static void summarize(struct fl_capability_report *report, const struct fl_gpu_survey *survey)
{
    const char *hint = report->gpus.detailed ? "" : "; see --detailed";
    if (!survey->count) {
        fl_capability(report, "GPUs", NO, "%s's %s%s%s", survey->make->title,
                      survey->hardware_count ? "hardware is present, but cannot be read: "
                                             : "cannot be read: ",
                      survey->error.text, hint);
        return;
    }
    struct fl_buffer text = { 0 };
    size_t failing = 0;
    for (size_t i = 0; i < survey->count; i++) {
        const struct fl_gpu_identity *gpu = &survey->gpus[i].identity;
        size_t before = 0, alike = 0;
        for (size_t other = 0; other < survey->count; other++)
            *(other < i ? &before : &alike) += is_like(gpu, &survey->gpus[other].identity);
        failing += survey->gpus[i].result != 0;
        if (*gpu->parent_uuid || before)
            continue;
        fl_buffer_printf(&text, "%s%zu x %s", text.len ? ", " : "", alike,
                         *gpu->name ? gpu->name : "unknown GPU");
        if (gpu->total != FL_UNKNOWN)
            fl_buffer_printf(&text, " (%s)", fl_size(gpu->total).text);
    }
    if (failing)
        fl_buffer_printf(&text, "; %zu cannot be read in full%s", failing, hint);
    fl_capability(report, "GPUs", failing ? PARTLY : YES, "%s", fl_buffer_text(&text));
    fl_buffer_free(&text);
}

/* The index of the card that a job here would know by this number, or -1. */
static int64_t card_of(const struct fl_gpu_survey *survey, int64_t ordinal)
{
    struct fl_gpu_offer offer = fl_gpu_offer(survey, NULL);
    if (ordinal >= (int64_t)offer.count)
        return -1;
    const struct fl_gpu_identity *gpu = &survey->gpus[offer.gpus[ordinal]].identity;
    for (size_t i = 0; i < survey->count && *gpu->parent_uuid; i++)
        if (strcmp(survey->gpus[i].identity.uuid, gpu->parent_uuid) == 0)
            return survey->gpus[i].identity.index;
    return gpu->index;
}

size_t fl_choose_gpu(int64_t ordinal, struct fl_chosen_gpu *chosen, struct fl_error *error)
{
    struct fl_gpu_offer offer = { .count = 0 };
    *error->text = '\0';
    for (size_t i = 0; i < FL_COUNT(makes) && !offer.count; i++) {
        struct fl_gpu_survey *survey = calloc(1, sizeof *survey);
        if (survey && take_survey(survey, &makes[i], PATIENCE_FOR_DETAILS)) {
            offer = fl_gpu_offer(survey, NULL);
            fl_fail(error, -ENODEV, "%s",
                    survey->count ? "the environment hides them all" : survey->error.text);
        }
        if (ordinal < (int64_t)offer.count)
            *chosen =
                (struct fl_chosen_gpu){ makes[i].vendor, survey->gpus[offer.gpus[ordinal]].identity,
                                        card_of(survey, ordinal) };
        free(survey);
    }
    return offer.count;
}

bool fl_gpu_capabilities(struct fl_capability_report *report, struct fl_buffer *details)
{
    struct fl_gpu_survey *surveys = calloc(FL_COUNT(makes), sizeof *surveys);
    report->out->failed |= !surveys;
    if (!surveys)
        return true;
    struct fl_capability_report later = *report;
    later.out = details;
    int64_t only = report->gpus.only;
    size_t count = 0;
    for (size_t i = 0; i < FL_COUNT(makes); i++) {
        struct fl_gpu_survey *survey = &surveys[count];
        if (!take_survey(survey, &makes[i],
                         report->gpus.detailed ? PATIENCE_FOR_DETAILS : PATIENCE))
            continue;
        count++;
        summarize(report, survey);
        if (report->gpus.detailed)
            fl_gpu_details(&later, survey, only == FL_UNKNOWN ? only : card_of(survey, only));
    }
    if (!count)
        fl_capability(report, "GPUs", NO, "no hardware or driver of NVIDIA's or AMD's was found");
    bool found = fl_gpumemprof_info(details, surveys, count, report->gpus);
    free(surveys);
    return found;
}
