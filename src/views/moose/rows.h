/* Any run as the rows of one memory_logger log. */
#ifndef FL_MOOSE_ROWS_H
#define FL_MOOSE_ROWS_H
#include "analysis/facts.h"
#include "views/moose/row.h"

struct fl_moose_visitor {
    /* Gets them oldest first. False stops it. */
    bool (*row)(void *context, const struct fl_moose_row *row);
    void *context;
    struct fl_progress *progress; /* or NULL; its total is set */
    bool with_peaks;              /* a row has the peak since the one before, if there was one */
    bool of_gpus; /* is set if the run has no host memory, so that rows hold that of its GPUs */
};

int fl_moose_visit_rows(const struct fl_facts *facts, struct fl_moose_visitor *visitor,
                        struct fl_error *error);
#endif
