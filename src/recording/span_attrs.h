/* The attributes of spans. Nearly all are the four figures of memory, whose keys are not spelt
 * out: reading those took most of the time of a large job's phases. */
#ifndef FL_SPAN_ATTRS_H
#define FL_SPAN_ATTRS_H
#include "recording/wire.h"

enum fl_span_figure {
    FL_FIGURE_NONE,
    FL_FIGURE_RETAINED,
    FL_FIGURE_PEAK,
    FL_FIGURE_GPU_RETAINED,
    FL_FIGURE_GPU_PEAK,
    FL_FIGURES
};

/* Quickest for what fl_get_span_attrs gave. */
enum fl_span_figure fl_span_figure_of(const struct fl_attr *attr);

void fl_put_span_attrs(struct fl_buffer *out, struct fl_attrs attrs);
/* As fl_get_attrs. */
struct fl_attrs fl_get_span_attrs(struct fl_cursor *in, struct fl_attr items[static FL_MAX_ATTRS],
                                  int64_t shift);
#endif
