/* What `info` has found of one vendor's GPUs. */
#ifndef FL_GPU_SURVEY_H
#define FL_GPU_SURVEY_H
#include "sources/gpu_link.h"
#include "sources/gpu_parts.h"
#include "views/capability_report.h"

struct fl_gpu_survey {
    const struct fl_gpu_make {
        const struct fl_gpu_vendor *vendor;
        const char *title, *runtime, *module, *readings;
        int64_t pci_vendor;
        const char *control_files[2]; /* a job needs each */
        const char *gpu_files;        /* a pattern; a job needs one of them */
        const char *library;          /* of the driver's that a job loads, or NULL */
        /* The first chooses among all GPUs, and the first of the rest that is set among those. */
        const char *variables[3];
    } * make;
    struct fl_pci_gpu hardware[FL_MAX_GPUS];
    size_t hardware_count;
    bool loaded; /* the kernel's driver */
    struct fl_gpu_listing gpus[FL_MAX_GPUS];
    size_t count;
    struct fl_error error; /* why there are none */
    bool hidden[FL_MAX_GPUS];
};

/* The GPUs that a job here would get, in its order, as places in the survey. */
struct fl_gpu_offer {
    size_t gpus[FL_MAX_GPUS], count;
};
/* The variables that had a part in that are named in *set, unless it is NULL. */
struct fl_gpu_offer fl_gpu_offer(const struct fl_gpu_survey *survey, struct fl_buffer *set);

struct fl_chosen_gpu {
    const struct fl_gpu_vendor *vendor;
    struct fl_gpu_identity identity;
    int64_t card; /* its index, or that of the GPU that it is part of */
};
/* The GPU that a job here would know by this number, if there is one. Returns how many it would
 * have; *error has why there are none, if there is any sign of one. */
size_t fl_choose_gpu(int64_t ordinal, struct fl_chosen_gpu *chosen, struct fl_error *error);

/* The section of `info --detailed`, with every GPU or that of index `only`. */
void fl_gpu_details(struct fl_capability_report *report, struct fl_gpu_survey *survey,
                    int64_t only);
#endif
