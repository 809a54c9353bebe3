/* Each thing that stands between a GPU and a job that uses it, and then the GPUs. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "analysis/gpus.h"
#include "base/array.h"
#include "sources/sysfs.h"
#include "views/gpu_survey.h"

static void report_hardware(struct fl_capability_report *report, const struct fl_gpu_survey *survey)
{
    struct fl_buffer text = { 0 };
    for (size_t i = 0; i < survey->hardware_count; i++) {
        const struct fl_pci_gpu *gpu = &survey->hardware[i];
        fl_buffer_printf(&text, "%s%s", i ? ", " : "", gpu->address);
        if (strcmp(gpu->driver, survey->make->module) != 0)
            fl_buffer_printf(&text, " (held by %s)", *gpu->driver ? gpu->driver : "no driver");
    }
    if (survey->hardware_count)
        fl_capability(report, "hardware", YES, "%zu on the PCI bus: %s", survey->hardware_count,
                      fl_buffer_text(&text));
    else if (survey->count)
        fl_capability(report, "hardware", YES, "the driver lists it, though no PCI bus here does");
    else
        fl_capability(report, "hardware", NO, "none is on the PCI bus");
    fl_buffer_free(&text);
}

static void report_driver(struct fl_capability_report *report, const struct fl_gpu_survey *survey)
{
    const struct fl_gpu_make *make = survey->make;
    const struct fl_gpu_identity *first = &survey->gpus[0].identity;
    char version[sizeof first->driver];
    if (survey->count && *first->driver)
        memcpy(version, first->driver, sizeof version);
    else
        fl_sysfs_text(version, sizeof version, "module/%s/version", make->module);
    if (survey->loaded || survey->count)
        fl_capability(report, "driver", YES, "%s is loaded%s%s", make->module,
                      *version ? ", version " : "", version);
    else
        fl_capability(report, "driver", NO, "the kernel has not loaded %s", make->module);
    if (!survey->count)
        fl_capability(report, make->readings, NO, "%s", survey->error.text);
    else if (first->runtime > 0)
        fl_capability(report, make->readings, YES,
                      "it answers; the driver runs %s up to %" PRId64 ".%" PRId64, make->runtime,
                      first->runtime / 1000, first->runtime % 1000 / 10);
    else
        fl_capability(report, make->readings, YES, "it answers");
}

/* To open a GPU's file would start it. This asks the device cgroup too. */
static int refusal_of(const char *path)
{
    return faccessat(AT_FDCWD, path, R_OK | W_OK, 0) ? errno : 0;
}

static bool report_files(struct fl_capability_report *report, const struct fl_gpu_make *make)
{
    struct fl_buffer lacks = { 0 };
    for (size_t i = 0; i < FL_COUNT(make->control_files) && make->control_files[i]; i++) {
        int refusal = refusal_of(make->control_files[i]);
        if (refusal)
            fl_buffer_printf(&lacks, "%s %s; ", make->control_files[i],
                             refusal == ENOENT ? "is missing" : "may not be opened");
    }
    glob_t files = { 0 };
    size_t allowed = 0;
    glob(make->gpu_files, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        allowed += !refusal_of(files.gl_pathv[i]);
    bool enough = allowed && !lacks.len;
    if (files.gl_pathc)
        fl_capability(report, "device files", enough ? YES : NO, "%s%zu of %zu %s may be opened",
                      fl_buffer_text(&lacks), allowed, files.gl_pathc, make->gpu_files);
    else
        fl_capability(report, "device files", NO, "%sthere is no %s", fl_buffer_text(&lacks),
                      make->gpu_files);
    globfree(&files);
    fl_buffer_free(&lacks);
    return enough;
}

static bool report_libraries(struct fl_capability_report *report, const struct fl_gpu_make *make)
{
    char path[PATH_MAX];
    if (!make->library)
        return true;
    bool found = fl_find_system_library(make->library, path);
    fl_capability(report, make->library, found ? YES : NO, "%s", found ? path : "it was not found");
    if (fl_find_cupti(path))
        fl_capability(report, "CUPTI", YES, "%s, for --kernels", path);
    else
        fl_capability(report, "CUPTI", NO,
                      "libcupti 12 or 13 was not found, so --kernels works only if the job brings "
                      "its own, as PyTorch does");
    return found;
}

static bool is_part_of(const struct fl_gpu_identity *part, const struct fl_gpu_identity *whole)
{
    return *part->parent_uuid && strcmp(part->parent_uuid, whole->uuid) == 0;
}

/* ROCm numbers a card's partitions in its place. CUDA takes MIG instances only by their UUIDs. */
static struct fl_gpu_offer whole_offer(const struct fl_gpu_survey *survey)
{
    struct fl_gpu_offer offer = { .count = 0 };
    for (size_t i = 0; i < survey->count; i++) {
        const struct fl_gpu_identity *gpu = &survey->gpus[i].identity;
        bool divided = i + 1 < survey->count && is_part_of(&survey->gpus[i + 1].identity, gpu);
        if (survey->make->vendor == &fl_amd ? !divided : !*gpu->parent_uuid)
            offer.gpus[offer.count++] = i;
    }
    return offer;
}

/* A list ends at its first entry that names no GPU. */
static struct fl_gpu_offer narrow(const struct fl_gpu_survey *survey,
                                  const struct fl_gpu_offer *offer, const char *list)
{
    struct fl_gpu_offer left = { .count = 0 };
    for (size_t len; *list && left.count < FL_MAX_GPUS; list += len + (list[len] == ',')) {
        list += strspn(list, " ");
        len = strcspn(list, ",");
        size_t chosen = survey->count;
        if (*list >= '0' && *list <= '9' && strtoul(list, NULL, 10) < offer->count)
            chosen = offer->gpus[strtoul(list, NULL, 10)];
        for (size_t i = 0; (*list == 'G' || *list == 'M') && i < survey->count; i++)
            if (fl_uuid_begins(survey->gpus[i].identity.uuid, list, len))
                chosen = i;
        if (chosen == survey->count)
            break;
        left.gpus[left.count++] = chosen;
    }
    return left;
}

struct fl_gpu_offer fl_gpu_offer(const struct fl_gpu_survey *survey, struct fl_buffer *set)
{
    const char *const *variables = survey->make->variables;
    struct fl_gpu_offer offer = whole_offer(survey);
    for (size_t i = 0; i < FL_COUNT(survey->make->variables) && variables[i]; i++) {
        const char *list = getenv(variables[i]);
        if (!list)
            continue;
        offer = narrow(survey, &offer, list);
        if (set)
            fl_buffer_printf(set, "%s%s=%.200s", set->len ? " and " : "", variables[i], list);
        if (i)
            break;
    }
    return offer;
}

/* False if the variables leave no GPU. */
static bool report_visibility(struct fl_capability_report *report, struct fl_gpu_survey *survey)
{
    struct fl_buffer set = { 0 };
    struct fl_gpu_offer offer = fl_gpu_offer(survey, &set);
    size_t all = whole_offer(survey).count;
    for (size_t i = 0; i < survey->count; i++) {
        const struct fl_gpu_identity *gpu = &survey->gpus[i].identity;
        survey->hidden[i] = set.len;
        for (size_t o = 0; o < offer.count; o++) {
            const struct fl_gpu_identity *offered = &survey->gpus[offer.gpus[o]].identity;
            survey->hidden[i] &=
                offered != gpu && !is_part_of(offered, gpu) && !is_part_of(gpu, offered);
        }
    }
    if (!set.len)
        fl_capability(report, "visible", YES, "no variable such as %s hides any",
                      survey->make->variables[0]);
    else
        fl_capability(report, "visible",
                      !offer.count        ? NO
                      : offer.count < all ? PARTLY
                                          : YES,
                      "with %s, a job sees %zu of %zu; all are recorded", fl_buffer_text(&set),
                      offer.count, all);
    fl_buffer_free(&set);
    return offer.count;
}

static void describe_state(const int64_t *values, struct fl_buffer *text)
{
    static const struct {
        int column;
        int64_t divisor;
        const char *unit;
    } figures[] = {
        { FL_DEVICE_BUSY, 1, "% busy" },
        { FL_DEVICE_TEMPERATURE, 1, " C" },
        { FL_DEVICE_POWER, 1000, " W" },
        { FL_DEVICE_CORE_CLOCK, 1, " MHz" },
    };
    if (values[FL_DEVICE_USED] != FL_UNKNOWN)
        fl_buffer_printf(text, ", %s used", fl_size(values[FL_DEVICE_USED]).text);
    for (size_t i = 0; i < FL_COUNT(figures); i++)
        if (values[figures[i].column] != FL_UNKNOWN)
            fl_buffer_printf(text, ", %" PRId64 "%s",
                             values[figures[i].column] / figures[i].divisor, figures[i].unit);
}

static void report_gpu(struct fl_capability_report *report, const struct fl_gpu_survey *survey,
                       size_t at)
{
    const struct fl_gpu_listing *listing = &survey->gpus[at];
    const struct fl_gpu_identity *gpu = &listing->identity;
    struct fl_buffer text = { 0 };
    char subject[40];
    const char *part = survey->make->vendor == &fl_amd ? "  partition" : "  MIG";
    snprintf(subject, sizeof subject, "%s %" PRId64, *gpu->parent_uuid ? part : "GPU", gpu->index);
    fl_buffer_puts(&text, *gpu->name ? gpu->name : "unknown");
    if (gpu->total != FL_UNKNOWN)
        fl_buffer_printf(&text, ", %s%s", fl_size(gpu->total).text,
                         gpu->unified ? " shared with the host" : "");
    describe_state(listing->values, &text);
    fl_capability(report, subject, survey->hidden[at] ? "hidden" : FACT, "%s",
                  fl_buffer_text(&text));
    if (*gpu->uuid)
        fl_capability(report, "", FACT, "%s", gpu->uuid);
    if (*gpu->pci && !*gpu->parent_uuid)
        fl_capability(report, "", FACT, "PCI %s%s%s", gpu->pci, *gpu->architecture ? ", " : "",
                      gpu->architecture);
    if (listing->result)
        fl_capability(report, "", FACT, "%s", listing->problem);
    fl_buffer_free(&text);
}

/* A call that failed is no reason to doubt a GPU. */
static bool is_out_of_order(const struct fl_gpu_listing *gpu)
{
    return gpu->result == -ENODEV || gpu->result == -ETIMEDOUT ||
           (gpu->result && !*gpu->identity.uuid);
}

static void conclude(struct fl_capability_report *report, const struct fl_gpu_survey *survey,
                     bool files, bool library, bool visible)
{
    const struct fl_gpu_make *make = survey->make;
    /* NVIDIA's libraries make missing device files where they may, and under WSL need none. */
    bool hope = survey->count && make->library;
    size_t working = 0, broken = 0;
    for (size_t i = 0; i < survey->count; i++)
        if (!survey->hidden[i])
            *(is_out_of_order(&survey->gpus[i]) ? &broken : &working) += 1;
    const char *grade = NO, *outlook;
    if (survey->count && !visible)
        outlook = "would see no GPU";
    else if (broken && !working)
        outlook = "would find no GPU that answers";
    else if (!files && !survey->count && !survey->hardware_count)
        outlook = "would find no hardware";
    else if (!files && !survey->count && !survey->loaded)
        outlook = "would find the hardware without its driver";
    else if (!files && !hope)
        outlook = "could not open the device files";
    else if (!library)
        outlook = "would not find the driver's library";
    else {
        grade = files && survey->count && !broken ? YES : PARTLY;
        outlook = broken           ? "may fail, as it would see a GPU that does not answer"
                  : !files         ? "may fail to open the device files"
                  : !survey->count ? "may meet the error that floodline did"
                                   : "has what it needs";
    }
    fl_capability(report, "usable", grade, "a %s job %s", make->runtime, outlook);
}

void fl_gpu_details(struct fl_capability_report *report, struct fl_gpu_survey *survey, int64_t only)
{
    const struct fl_gpu_make *make = survey->make;
    fl_buffer_printf(report->out, "\n%s GPUs\n", make->title);
    report_hardware(report, survey);
    report_driver(report, survey);
    bool files = report_files(report, make), library = report_libraries(report, make);
    bool visible = survey->count && report_visibility(report, survey);
    conclude(report, survey, files, library, visible);
    for (size_t i = 0; i < survey->count; i++) {
        const struct fl_gpu_identity *gpu = &survey->gpus[i].identity;
        if (*gpu->parent_uuid || (only != FL_UNKNOWN && gpu->index != only))
            continue;
        report_gpu(report, survey, i);
        for (size_t part = 0; part < survey->count; part++)
            if (is_part_of(&survey->gpus[part].identity, gpu))
                report_gpu(report, survey, part);
    }
}
