/* What the sites of one process hold, and which of that the writer has been told. */
#ifndef FL_HEAP_SITES_H
#define FL_HEAP_SITES_H
#include "recorder/heap/page_stacks.h"
#include "recorder/intake/guest.h"

struct fl_heap_site {
    struct fl_holding written;
    int64_t lately, earlier; /* its bytes at the last two milestones */
    uint32_t stack, scope;   /* the writer's */
    uint16_t leader;         /* the site that is written for all with its stack, scope and kind */
    uint8_t kind;            /* FL_HEAP_KINDS if the page's makes no sense */
    uint8_t rises;           /* how often it has grown of late */
};

struct fl_heap_sites {
    struct fl_guest *guest;
    const struct fl_heap_page *page;
    struct fl_page_stacks stacks;
    struct fl_heap_site *items; /* by id */
    size_t count, capacity;     /* with the unused 0 */
    int64_t row[FL_HEAP_COLUMNS];
    int64_t next_milestone;
    bool has_row;
};

enum fl_heap_detail {
    FL_HEAP_ROUGH, /* large changes only */
    FL_HEAP_FINE,  /* all that is more than noise */
    FL_HEAP_EXACT,
};

/* Takes in the page's new sites. False when out of memory. */
bool fl_heap_sites_extend(struct fl_heap_sites *sites);
/* `holdings` is by id here and below. */
void fl_heap_sites_total(const struct fl_heap_sites *sites, const struct fl_holding *holdings,
                         int64_t row[static FL_HEAP_COLUMNS]);
/* Writes the sites and totals that have changed enough. Overwrites `holdings`. */
void fl_heap_sites_write(struct fl_heap_sites *sites, struct fl_holding *holdings, int64_t time,
                         enum fl_heap_detail detail);
/* Appends the user's line that has most of the steady growth of late, if one has. */
bool fl_heap_sites_growing_line(struct fl_heap_sites *sites, struct fl_buffer *out);
void fl_heap_sites_free(struct fl_heap_sites *sites);
#endif
