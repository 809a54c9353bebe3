#include "recording/span_attrs.h"

#include <string.h>

static const char keys[FL_FIGURES][16] = { "", "retained", "peak", "gpu_retained", "gpu_peak" };

enum fl_span_figure fl_span_figure_of(const struct fl_attr *attr)
{
    if (attr->type != FL_ATTR_NUMBER || !attr->key)
        return FL_FIGURE_NONE;
    uintptr_t offset = (uintptr_t)attr->key - (uintptr_t)keys;
    if (offset < sizeof keys)
        return (enum fl_span_figure)(offset / sizeof *keys);
    for (enum fl_span_figure figure = FL_FIGURE_RETAINED; figure < FL_FIGURES; figure++)
        if (strcmp(attr->key, keys[figure]) == 0)
            return figure;
    return FL_FIGURE_NONE;
}

void fl_put_span_attrs(struct fl_buffer *out, struct fl_attrs attrs)
{
    size_t end = fl_put_attr_count(out, attrs);
    for (const struct fl_attr *attr = attrs.items; attr < attrs.items + end; attr++) {
        if (!fl_attr_known(attr))
            continue;
        enum fl_span_figure figure = fl_span_figure_of(attr);
        if (figure || !attr->key || (uint8_t)*attr->key < FL_FIGURES)
            fl_put_unsigned(out, figure);
        if (figure)
            fl_put_signed(out, attr->number);
        else
            fl_put_attr(out, attr);
    }
}

struct fl_attrs fl_get_span_attrs(struct fl_cursor *in, struct fl_attr items[static FL_MAX_ATTRS],
                                  int64_t shift)
{
    size_t count = fl_get_at_most(in, FL_MAX_ATTRS);
    for (size_t i = 0; i < count; i++) {
        bool coded = in->left && (uint8_t)*in->at < FL_FIGURES;
        uint64_t figure = coded ? fl_get_unsigned(in) : FL_FIGURE_NONE;
        items[i] = figure ? FL_NUMBER(keys[figure], fl_get_signed(in)) : fl_get_attr(in, shift);
    }
    return (struct fl_attrs){ items, count };
}
