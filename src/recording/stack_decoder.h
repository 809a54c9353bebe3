/* Turns SAMPLES, HEAP and LIVE blocks back into samples and changes of the heap. */
#ifndef FL_STACK_DECODER_H
#define FL_STACK_DECODER_H
#include "recording/reader.h"
#include "recording/stack_table.h"

/* Set the first four. Data on tracks or sites that are not defined is passed over, and so is a
 * change that changes nothing. The catalog is to be rewound afterwards. */
struct fl_stack_decoder {
    struct fl_catalog *catalog;
    struct fl_stack_table *table;
    int64_t shift; /* added to every time */
    const struct fl_visitor *visitor;
    bool has_skipped; /* changes, so it can't tell which change nothing */

    struct fl_site_state *sites; /* by their place in the table */
    uint64_t groups;             /* decoded so far */
    int64_t *cells, *times;
    struct fl_decoded_change *decoded;
    struct fl_site_change *changes;
    size_t cell_capacity, time_capacity, decoded_count, decoded_capacity, change_capacity;
};
void fl_stack_decoder_free(struct fl_stack_decoder *decoder);

bool fl_stack_decoder_wants(const struct fl_stack_decoder *decoder, uint8_t kind);
/* For a kind that it wants. 0, -EBADMSG or -ENOMEM. */
int fl_decode_stacks(struct fl_stack_decoder *decoder, uint8_t kind, struct fl_cursor in,
                     bool in_archive);
#endif
