/* What each of `top`'s tables says of a host, GPU, rank or process. */
#ifndef FL_TOP_COLUMNS_H
#define FL_TOP_COLUMNS_H
#include "views/present/present.h"
#include "views/top/frame.h"

enum {
    FL_MOST_TOP_COLUMNS = 16
};

/* Start with `{ .present, .unicode }`. Unknown is empty. */
struct fl_top_cell {
    const struct fl_present *present;
    bool unicode;
    struct fl_buffer text;
    enum fl_style style;
};

struct fl_top_column {
    const char *title; /* NULL ends a list */
    void (*fill)(struct fl_top_cell *cell, const struct fl_party *party);
    int rank;       /* on a narrow screen, the highest go first */
    bool is_number; /* it is set to the right */
    size_t least;   /* if not 0, its text may be cut to so many columns */
};

extern const struct fl_top_column fl_host_columns[], fl_gpu_columns[], fl_rank_columns[],
    fl_process_columns[];

/* Of a rank or process: by a signal, or with a status other than 0. */
bool fl_party_failed(const struct fl_party *party);
#endif
