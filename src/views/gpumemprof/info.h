/* The lines of `gpumemprof info`. */
#ifndef FL_GPUMEMPROF_INFO_H
#define FL_GPUMEMPROF_INFO_H
#include "views/gpu_survey.h"

/* False if a job here would have GPUs, but not the chosen one. */
bool fl_gpumemprof_info(struct fl_buffer *out, const struct fl_gpu_survey *surveys, size_t count,
                        struct fl_gpu_choice choice);
#endif
