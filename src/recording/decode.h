/* Turns the payloads of data blocks back into rows, marks and lines. */
#ifndef FL_DECODE_H
#define FL_DECODE_H
#include "recording/block.h"
#include "recording/catalog.h"

/* Data on tracks or in layouts that the catalog lacks is passed over. */
struct fl_decoder {
    struct fl_catalog *catalog;
    int64_t shift; /* added to every time */
    void (*rows)(void *context, struct fl_table *table, const struct fl_rows *rows);
    /* NULL takes all. */
    bool (*takes_rows)(void *context, const struct fl_track *track, const struct fl_layout *layout);
    void (*mark)(void *context, struct fl_entry *entry, const struct fl_mark *mark);
    void (*line)(void *context, struct fl_entry *entry, const struct fl_line *line,
                 bool unfinished);
    void *context;
    int64_t *cells;
    size_t cell_capacity;
    bool aside; /* the rows are another view of a stretch, and do not move their tables on */
};
void fl_decoder_free(struct fl_decoder *decoder);

/* Whether the decoder has a callback for blocks of this kind. */
bool fl_decoder_wants(const struct fl_decoder *decoder, uint8_t kind);
/* For a kind that it wants. A carried row is delivered only if it is news. 0, -EBADMSG or
 * -ENOMEM. */
int fl_decode(struct fl_decoder *decoder, uint8_t kind, struct fl_cursor in);
#endif
