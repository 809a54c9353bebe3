/* Any run as memory_logger's --read and --plot show a log. */
#ifndef FL_MOOSE_VIEWS_H
#define FL_MOOSE_VIEWS_H
#include "base/json.h"
#include "views/moose/rows.h"
#include "views/series/curve.h"

struct fl_moose_look {
    bool output, stacks, separate, color;
    bool on_terminal; /* a carriage return then begins a line, and cannot draw over one */
    int64_t columns;  /* of the text chart */

    bool dark;
    bool legend_chosen; /* or else a page has it above the chart */
    const char *legend;
    int64_t rotate_text, trim_text, move_text[2];
};

/* What must be known before the first row is shown. */
struct fl_moose_survey {
    int64_t first, last; /* Unix times */
    int64_t peak;
    int64_t outputs, stacks; /* rows that have one */
    bool several_hosts;
};
int fl_moose_survey(const struct fl_facts *facts, struct fl_moose_survey *survey,
                    struct fl_error *error);

/* Appends logged text with what could act on a terminal spelled out. Tabs and line ends stay, and
 * so do its colours if `color`. A caller must see to carriage returns. */
void fl_moose_put_text(struct fl_buffer *out, struct fl_moose_text text, bool color);

/* Writes the chart of --read. -EPIPE needs no message. */
int fl_moose_chart(const struct fl_facts *facts, const struct fl_moose_look *look, int fd,
                   struct fl_error *error);

struct fl_moose_plotted {
    const char *name;
    struct fl_moose_survey survey;
    struct fl_curve curve;
    struct fl_buffer marks; /* the items of a JSON list */
};

/* `plotted` has a name, and is one of so many `logs`. Free it even after a failure. */
int fl_moose_plot(struct fl_moose_plotted *plotted, const struct fl_facts *facts,
                  const struct fl_moose_look *look, size_t logs, struct fl_error *error);
void fl_moose_plotted_free(struct fl_moose_plotted *plotted);

/* One JSON object with `look`, `series` and `logs`, for the window and the page alike. */
void fl_moose_plot_json(struct fl_buffer *out, const struct fl_moose_plotted *logs, size_t count,
                        const struct fl_moose_look *look);
void fl_moose_page(struct fl_buffer *out, const struct fl_moose_plotted *logs, size_t count,
                   const struct fl_moose_look *look);
#endif
