/* Work on a GPU is a slice on its stream, at the end of a flow from its launch. */
#include "recording/work.h"

#include "formats/perfetto/trace.h"
#include "views/kernel_forms.h"
#include "views/work_attrs.h"

static void add_launch(struct fl_trace *trace, const struct fl_track *stream,
                       const struct fl_work *work, struct fl_trace_event *slice)
{
    if (work->launched == FL_UNKNOWN || work->kind >= FL_WORK_ALLOCATION)
        return;
    struct fl_trace_place *thread = fl_trace_launcher(trace, stream, work->tid);
    if (!thread)
        return;
    slice->flow = ++trace->last_flow;
    /* Clocks may disagree, and Perfetto forgets a flow that ends before it has begun. */
    slice->ends_flow = work->begin >= work->launched;
    fl_trace_instant(trace, thread,
                     (struct fl_trace_event){ .time = work->launched,
                                              .name = slice->name,
                                              .category = "launch",
                                              .flow = slice->flow });
}

static void add_slice(struct fl_trace *trace, const struct fl_track *stream,
                      struct fl_trace_event slice, int64_t duration)
{
    struct fl_shown_track *shown = &trace->tracks[stream->index];
    if (!shown->name.len)
        fl_trace_name(&shown->name, trace, stream);
    struct fl_trace_track lane = { .parent = fl_trace_parent(trace, stream),
                                   .name = fl_buffer_text(&shown->name) };
    fl_lanes_add(&shown->lanes, &trace->packets, lane, slice, slice.time + duration);
}

void fl_trace_work(struct fl_trace *trace, const struct fl_track *stream,
                   const struct fl_work *work, const char *name, const struct fl_scope *scope)
{
    struct fl_work_attrs attrs;
    struct fl_trace_event slice = {
        .time = work->begin,
        .name = name,
        .category = fl_work_kind_names[work->kind],
        .attrs = fl_attrs_of_work(&attrs, work, scope),
    };
    add_launch(trace, stream, work, &slice);
    add_slice(trace, stream, slice, work->duration);
}
