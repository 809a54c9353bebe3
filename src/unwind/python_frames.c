#include "unwind/python_frames.h"

#include <errno.h>

enum {
    FRAME_HEAD = 120, /* enough for the fields that we read, in every version */
};

bool fl_python_walk_start(struct fl_python_walk *walk, struct fl_python_view view, uint64_t thread)
{
    *walk = (struct fl_python_walk){ .view = view };
    int within = view.layout->thread.frame_within;
    return fl_python_read(view, thread, view.layout->thread.frame, &walk->next,
                          sizeof walk->next) &&
           (within < 0 || fl_python_read(view, walk->next, within, &walk->next, sizeof walk->next));
}

static int64_t instruction_of(const struct fl_python_layout *layout, const unsigned char *copy,
                              uint64_t code)
{
    if (layout->code.instructions >= 0)
        return (int64_t)(fl_python_word(copy, layout->frame.instruction) - code -
                         layout->code.instructions);
    return (int64_t)fl_python_int(copy, layout->frame.instruction) * (layout->minor == 9 ? 1 : 2);
}

static bool is_idle(const struct fl_python_layout *layout, const unsigned char *copy)
{
    if (layout->frame.state < 0)
        return false;
    int state = copy[layout->frame.state];
    return layout->minor == 9 ? !state : state != FL_FRAME_EXECUTING;
}

int fl_python_walk_next(struct fl_python_walk *walk, struct fl_python_frame *frame)
{
    const struct fl_python_layout *layout = walk->view.layout;
    unsigned char copy[FRAME_HEAD];
    while (walk->next) {
        if (walk->steps++ >= FL_PYTHON_LONGEST_WALK)
            return -E2BIG;
        frame->address = walk->next;
        if (!fl_python_read(walk->view, frame->address, 0, copy,
                            fl_min(sizeof copy, layout->frame.variables)))
            return -EFAULT;
        walk->next = fl_python_word(copy, layout->frame.previous);
        int owner = layout->frame.owner < 0 ? 0 : copy[layout->frame.owner];
        if (owner >= FL_OWNED_BY_SHIM)
            continue;
        frame->in_generator = owner == FL_OWNED_BY_GENERATOR;
        frame->is_idle = is_idle(layout, copy);
        frame->code = fl_python_word(copy, layout->frame.code) & ~(uint64_t)FL_REFERENCE_TAGS;
        int64_t instruction = instruction_of(layout, copy, frame->code);
        /* A frame that C code made up, as Cython's are, may point anywhere. */
        frame->instruction = instruction < 0 || instruction > INT32_MAX ? -1 : (int32_t)instruction;
        return 1;
    }
    return 0;
}
