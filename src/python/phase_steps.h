/* Counts the steps of training. Optimizers that take turns make one step between them. */
#ifndef FL_PYTHON_PHASE_STEPS_H
#define FL_PYTHON_PHASE_STEPS_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FL_MAX_OPTIMIZERS 64

struct fl_steps {
    uint64_t count;
    bool has_new_batch; /* the caller sets it */
    /* Those that have had their turn in the present step. They are only compared. */
    const void *optimizers[FL_MAX_OPTIMIZERS];
    size_t optimizer_count;
};

/* Notes that an optimizer has finished an update. True if the count has changed. */
bool fl_steps_add(struct fl_steps *steps, const void *optimizer);
#endif
