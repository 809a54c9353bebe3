#include "views/work_attrs.h"

#include <inttypes.h>
#include <stdio.h>

#include "views/kernel_forms.h"

/* NULL if it is not known. */
static const char *spell(struct fl_triple *out, const int64_t sizes[static 3])
{
    if (sizes[0] == FL_UNKNOWN || sizes[1] == FL_UNKNOWN || sizes[2] == FL_UNKNOWN)
        return NULL;
    snprintf(out->text, sizeof out->text, "%" PRId64 " x %" PRId64 " x %" PRId64, sizes[0],
             sizes[1], sizes[2]);
    return out->text;
}

static struct fl_attr if_set(const char *key, unsigned flag)
{
    return flag ? FL_FLAG(key, true) : FL_NUMBER(key, FL_UNKNOWN);
}

struct fl_attrs fl_attrs_of_work(struct fl_work_attrs *room, const struct fl_work *work,
                                 const struct fl_scope *scope)
{
    const struct fl_kernel_shape *shape = &work->shape;
    struct fl_attr *next = room->items;
    *next++ = FL_TEXT("scope", scope ? scope->name : NULL);
    *next++ = if_set("in_graph", work->flags & FL_WORK_IN_GRAPH);
    *next++ = if_set("pageable", work->flags & FL_WORK_PAGEABLE);
    if (work->kind == FL_WORK_KERNEL) {
        *next++ = FL_TEXT("grid", spell(&room->grid, shape->grid));
        *next++ = FL_TEXT("block", spell(&room->block, shape->block));
        *next++ = FL_NUMBER("registers", shape->registers);
        *next++ = FL_NUMBER("static_shared_bytes", shape->static_shared);
        *next++ = FL_NUMBER("dynamic_shared_bytes", shape->dynamic_shared);
        *next++ = FL_REAL("occupancy", fl_occupancy(shape));
        *next++ = FL_NUMBER("active_blocks", shape->active_blocks);
        *next++ = FL_TEXT("limiter", fl_limiter(shape));
    } else {
        *next++ = FL_NUMBER("bytes", work->bytes);
        *next++ = FL_NUMBER("address", work->address);
    }
    return (struct fl_attrs){ room->items, (size_t)(next - room->items) };
}
