/* Makes an event of a record in any of Stormlog's layouts. */
#ifndef FL_STORMLOG_RECORD_H
#define FL_STORMLOG_RECORD_H
#include "formats/stormlog/event.h"
#include "parsing/records.h"

/* Every key that is read, with its type in a CSV file. The first are those of a versioned event. */
extern const struct fl_csv_column fl_stormlog_keys[];
extern const size_t fl_stormlog_key_count;
enum {
    FL_STORMLOG_GUESSES = 32,
};

/* Start with `{ 0 }`. */
struct fl_stormlog_decoder {
    struct fl_stormlog_event event;
    const struct fl_json_value *metadata; /* an object, or NULL */
    const char *doubt;                    /* or NULL */
    const char *strange_key;              /* one that a versioned event does not have, or NULL */
    const char *time_form;                /* of any record so far, if not Stormlog's; or NULL */
    char failure[160];

    struct fl_key_guess {
        uint8_t key, len;           /* 0 for no guess */
    } guesses[FL_STORMLOG_GUESSES]; /* the keys of the last record, in order */
    struct fl_buffer text;
    struct fl_json_parser parser;
};
void fl_stormlog_decoder_free(struct fl_stormlog_decoder *decoder);

/* Whether a record has a time or a counter, as what stands around a list of events has not. */
bool fl_stormlog_is_event(const struct fl_json_value *record);
/* The results last as long as the record. `defaults` fill in for a record without a version. */
bool fl_stormlog_decode(struct fl_stormlog_decoder *decoder, const struct fl_json_value *record,
                        const struct fl_stormlog_origin *defaults);
/* As Stormlog rounds them; FL_UNKNOWN if the result is no int64. */
int64_t fl_stormlog_scaled(double value, int64_t unit);
#endif
