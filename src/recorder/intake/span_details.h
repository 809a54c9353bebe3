/* Gathers the records that say more about a span, and makes its attributes from them. */
#ifndef FL_SPAN_DETAILS_H
#define FL_SPAN_DETAILS_H
#include "recorder/session.h"
#include "recording/ring.h"

enum {
    FL_MAX_METADATA_ENTRIES = 64
};

/* Start with `{ 0 }`. */
struct fl_span_details {
    unsigned kinds; /* a bit for each fl_record_kind that has come; clear it after the span */
    uint64_t stage_inner;
    int64_t retained, peak, gpu_retained, gpu_peak;
    size_t metadata_size;
    char error[FL_MAX_NOTE + 1], metadata[FL_MAX_NOTE + 1];

    struct fl_attr attrs[FL_MAX_METADATA_ENTRIES + 5];
    struct fl_buffer texts;
};

static inline bool fl_span_details_have(const struct fl_span_details *details,
                                        enum fl_record_kind kind)
{
    return details->kinds & 1U << kind;
}

/* `note` is our own copy of the bytes that follow the record. */
void fl_span_details_add(struct fl_span_details *details, const struct fl_record *record,
                         const char *note);
/* Masked, and valid until the next call. */
struct fl_attrs fl_span_details_attrs(struct fl_span_details *details,
                                      const struct fl_secrets *secrets, int64_t sampled_peak);
void fl_span_details_free(struct fl_span_details *details);

/* Appends text of any number of lines, masked, and a NUL. */
void fl_append_masked(struct fl_buffer *out, const struct fl_secrets *secrets, const char *text);
#endif
