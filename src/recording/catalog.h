/* A stream's layouts and tracks, in memory. Each change is stamped with the catalog's `stamp`, so
 * that a writer can store only what changed since some moment. */
#ifndef FL_CATALOG_H
#define FL_CATALOG_H
#include "base/buffer.h"
#include "recording/clock_log.h"
#include "recording/model.h"

/* The rows of one layout on one track. */
struct fl_table {
    struct fl_table *next; /* of the same track */
    uint32_t layout_id;
    size_t width;   /* of a row: its time, then its values */
    int64_t latest; /* time of the newest row seen, or FL_UNKNOWN */
    int64_t *cells; /* the current batch, row after row */
    size_t rows, rows_sent, cell_capacity;
    void *bucket;      /* while thinning or summarising */
    int64_t carried[]; /* the last row of earlier batches; its time is FL_UNKNOWN if none */
};

struct fl_entry {
    struct fl_track track;
    struct fl_attr *attrs;
    uint64_t *attr_stamps;
    uint64_t stamp; /* of the latest change */
    bool retired;
    int64_t importance;
    struct fl_table *tables;
    uint64_t last_line;    /* where its newest line is, in its user's terms; 0 if nowhere */
    struct fl_buffer open; /* its open spans, as stored */
    uint64_t open_stamp, open_hash;
    int64_t rank;          /* as fl_catalog_rank last found it */
    uint64_t rank_version; /* the catalog's then, plus 1 */
    /* Times of its heap's latest change, and of the latest before this batch; or FL_UNKNOWN. */
    int64_t heap_time, heap_settled;
    bool heap_left_out;       /* while drafting: one of its sites had no room */
    uint32_t first_site;      /* while decoding: of a list of its sites */
    struct fl_choice *choice; /* while a reader has a selection */
    bool hidden;              /* by that */
};

struct fl_catalog_layout {
    struct fl_layout *layout; /* NULL if this id is not defined */
    uint64_t stamp;
};

/* Start with `{ 0 }`. */
struct fl_catalog {
    struct fl_entry **entries;
    size_t count, capacity;
    struct fl_entry **slots; /* a hash table by id */
    size_t slot_count;
    struct fl_catalog_layout *layouts; /* by id */
    size_t layout_count, layout_capacity;
    uint64_t lost, lost_stamp;
    /* Events that the writer has added to totals in memory, and those of them that it has sent. */
    uint64_t totalled, released, totalled_stamp;
    uint64_t unreadable;   /* events in the damaged blocks that thinning met */
    uint64_t rank_version; /* rises when any track's rank changes */
    struct fl_clock_log *clocks[FL_CLOCK_SOURCES]; /* NULL without readings */
    uint64_t stamp;
};
void fl_catalog_free(struct fl_catalog *catalog);

/* Finds or adds a log, and stamps it. NULL when out of memory. */
struct fl_clock_log *fl_catalog_clock(struct fl_catalog *catalog, enum fl_clock_source source);

struct fl_entry *fl_catalog_find(const struct fl_catalog *catalog, uint32_t id);
/* Adds a track whose id is new. NULL when out of memory. */
struct fl_entry *fl_catalog_add(struct fl_catalog *catalog, uint32_t id, uint32_t parent,
                                const char *kind);
/* Copies attributes in. 0 or -ENOMEM. */
int fl_catalog_annotate(struct fl_catalog *catalog, struct fl_entry *entry, struct fl_attrs attrs);
void fl_catalog_remove_attr(struct fl_entry *entry, const char *key);
void fl_catalog_retire(struct fl_catalog *catalog, struct fl_entry *entry, int64_t importance);
/* That of the track or the nearest one above it that has any; otherwise FL_UNKNOWN. */
int64_t fl_catalog_rank(const struct fl_catalog *catalog, struct fl_entry *entry);
void fl_catalog_sort_by_id(struct fl_catalog *catalog);

/* Forgets the tracks that were retired before `stamp`. */
void fl_catalog_forget_retired(struct fl_catalog *catalog, uint64_t stamp);
/* Forgets all but the `keep` most important retired tracks. Returns how many remain. */
size_t fl_catalog_cap_retired(struct fl_catalog *catalog, size_t keep);

const struct fl_layout *fl_catalog_layout(const struct fl_catalog *catalog, uint32_t id);
/* Copies a layout in, unless its id is taken. 0 or -ENOMEM. */
int fl_catalog_add_layout(struct fl_catalog *catalog, uint32_t id, const struct fl_layout *layout);

/* Finds or adds a track's table for a defined layout. NULL when out of memory. */
struct fl_table *fl_catalog_table(const struct fl_catalog *catalog, struct fl_entry *entry,
                                  uint32_t layout_id);
/* Frees every table and forgets where each track's lines and heap had got to. */
void fl_catalog_rewind(struct fl_catalog *catalog);
#endif
