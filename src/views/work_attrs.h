/* What a kernel, copy or memset shows of itself on a timeline. */
#ifndef FL_WORK_ATTRS_H
#define FL_WORK_ATTRS_H
#include "recording/model.h"
#include "recording/work.h"

struct fl_work_attrs {
    struct fl_attr items[11];
    struct fl_triple {
        char text[72];
    } grid, block;
};

/* They are in `room`, and borrow the scope's name. `scope` may be NULL. */
struct fl_attrs fl_attrs_of_work(struct fl_work_attrs *room, const struct fl_work *work,
                                 const struct fl_scope *scope);
#endif
