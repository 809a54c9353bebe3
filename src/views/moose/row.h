/* One row of a memory_logger log, and how it is written. docs/moose.md describes the format. */
#ifndef FL_MOOSE_ROW_H
#define FL_MOOSE_ROW_H
#include "base/buffer.h"
#include "recording/model.h"

struct fl_moose_text {
    const char *data;
    size_t len;
};

struct fl_moose_row {
    int64_t time;          /* Unix time */
    int64_t total, memory; /* bytes: of all hosts, and of this one */
    struct fl_moose_text output, backtrace, host;
};

void fl_moose_put_row(struct fl_buffer *out, const struct fl_moose_row *row);
/* Appends a stack as gdb would print it. */
void fl_backtrace_put(struct fl_buffer *out, const struct fl_stack *stack);

/* "memory_logger", on the job track of an imported log: each row as it was. What its two texts hold
 * is in marks named `output` and `backtrace`, with the attributes `row`, `text`, and `nuls` for
 * the NULs after that text. A long one takes several. */
enum {
    FL_MOOSE_TOTAL,
    FL_MOOSE_MEMORY,
    FL_MOOSE_ROW, /* from 0 */
    FL_MOOSE_COLUMNS
};
extern const struct fl_layout fl_moose_layout;

/* In the note on an imported log of several hosts. */
#define FL_MOOSE_JOINT_PEAK " together peaked at "

static inline struct fl_moose_text fl_moose_text_of(const struct fl_buffer *buffer)
{
    return (struct fl_moose_text){ fl_buffer_text(buffer), buffer->len };
}
#endif
