/* Kernels, copies and allocations on GPUs, as parts of the verdict. */
#ifndef FL_KERNEL_FORMS_H
#define FL_KERNEL_FORMS_H
#include "analysis/kernels.h"
#include "base/json.h"

void fl_kernel_tables(const struct fl_facts *facts, struct fl_buffer *out);
/* The keys `kernels`, `copies`, `gpu_allocations` and `gpu_scopes`. */
void fl_kernels_json(struct fl_json *json, const struct fl_kernel_facts *kernels,
                     const struct fl_facts *facts);
/* Its count and times, as keys. */
void fl_work_figures_json(struct fl_json *json, const struct fl_work_total *total);

/* The names of the fl_occupancy_limit bits, lowest first. */
extern const char *const fl_limit_names[4];
extern const char *const fl_work_kind_names[FL_WORK_KINDS];
/* From 0 to 1; NaN if it is unknown. */
double fl_occupancy(const struct fl_kernel_shape *shape);
/* What holds a kernel's occupancy down; NULL if that is unknown. */
const char *fl_limiter(const struct fl_kernel_shape *shape);
/* While they ran; FL_UNKNOWN if they took no time. */
int64_t fl_bytes_per_second(const struct fl_work_total *total);

/* Appends a C++ name, safe for a terminal. If it is too long, it loses its parameters, its
 * namespaces, its plain template arguments and then its inner ones. */
void fl_short_kernel_name(struct fl_buffer *out, const char *name, size_t columns);
#endif
