/* Turns SPANS blocks back into spans, a few hundred at a time. */
#ifndef FL_SPAN_DECODER_H
#define FL_SPAN_DECODER_H
#include "recording/block.h"
#include "recording/catalog.h"
#include "recording/tally.h"

/* Start with `{ 0 }` and the first two. Spans go to `tally`, `visit` or both; `visit` gets only
 * those on tracks that the catalog has. */
struct fl_span_decoder {
    struct fl_catalog *catalog;
    int64_t shift; /* added to every time */
    struct fl_tally *tally;
    void (*visit)(void *context, const struct fl_spans *spans);
    void *context;
    struct fl_span_work *work;
    bool by_track; /* the tally is for a summary, whose ranks also name tracks; may give -E2BIG */
};
void fl_span_decoder_free(struct fl_span_decoder *decoder);

/* Adds a summary's totals to the tally. 0, -EBADMSG or -ENOMEM. */
int fl_decode_summed_spans(struct fl_span_decoder *decoder, struct fl_cursor in);
/* Likewise, with a track's index for a rank, or FL_UNKNOWN if it is gone. */
int fl_decode_summed_tracks(struct fl_span_decoder *decoder, struct fl_cursor in);

/* Whether the decoder has a use for blocks of this kind. */
bool fl_span_decoder_wants(const struct fl_span_decoder *decoder, uint8_t kind);
/* For a kind that it wants. 0, -EBADMSG or -ENOMEM. */
int fl_decode_spans(struct fl_span_decoder *decoder, uint8_t kind, struct fl_cursor in);
#endif
