#include "recorder/intake/span_details.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/secret_names.h"

/* No machine has more, and sums of such figures stay in range. */
#define MOST_BYTES (INT64_C(1) << 50)
#define NO_TEXT SIZE_MAX

void fl_append_masked(struct fl_buffer *out, const struct fl_secrets *secrets, const char *text)
{
    for (;; text++) {
        size_t len = strcspn(text, "\n");
        fl_secrets_mask(secrets, text, len, out);
        text += len;
        fl_buffer_byte(out, *text);
        if (!*text)
            return;
    }
}

static int64_t bytes_within(uint64_t bits, int64_t least)
{
    int64_t bytes = (int64_t)bits;
    return bytes >= least && bytes <= MOST_BYTES ? bytes : FL_UNKNOWN;
}

void fl_span_details_add(struct fl_span_details *details, const struct fl_record *record,
                         const char *note)
{
    details->kinds |= 1U << record->kind;
    if (record->kind == FL_RECORD_STAGE_INNER) {
        details->stage_inner = record->inner;
    } else if (record->kind == FL_RECORD_MEMORY) {
        details->retained = bytes_within(record->begin, -MOST_BYTES);
        details->peak = bytes_within(record->end, 0);
    } else if (record->kind == FL_RECORD_GPU_MEMORY) {
        details->gpu_retained = bytes_within(record->begin, -MOST_BYTES);
        details->gpu_peak = bytes_within(record->end, 0);
    } else if (record->kind == FL_RECORD_ERROR) {
        memcpy(details->error, note, record->depth + 1U);
    } else {
        memcpy(details->metadata, note, record->depth + 1U);
        details->metadata_size = record->depth;
    }
}

/* Attributes whose keys and texts are offsets, while the buffer that holds those may move. */
struct draft {
    struct fl_span_details *details;
    const struct fl_secrets *secrets;
    struct {
        size_t key, text;
    } places[FL_MAX_METADATA_ENTRIES + 5];
    size_t count;
};

static void add(struct draft *draft, struct fl_attr attr, const char *metadata_key)
{
    struct fl_buffer *texts = &draft->details->texts;
    if (attr.type != FL_ATTR_TEXT && attr.number == FL_UNKNOWN)
        return;
    draft->places[draft->count].key = metadata_key ? texts->len : NO_TEXT;
    if (metadata_key) {
        fl_buffer_puts(texts, "meta.");
        fl_append_masked(texts, draft->secrets, metadata_key);
    }
    draft->places[draft->count].text = attr.text ? texts->len : NO_TEXT;
    if (attr.text)
        fl_append_masked(texts, draft->secrets, attr.text);
    draft->details->attrs[draft->count++] = attr;
}

/* What is no number of its type, such as an integer too large, is kept as text. */
static struct fl_attr typed(char type, const char *key, const char *value)
{
    enum fl_credential credential = fl_credential_named((struct fl_slice){ key, strlen(key) });
    if (type != 'b' && fl_credential_value(credential, (struct fl_slice){ value, strlen(value) }))
        return FL_TEXT(NULL, "***");
    if (type == 'b')
        return (struct fl_attr){ .type = FL_ATTR_FLAG, .number = value[0] == '1' };
    struct fl_attr attr = { .type = FL_ATTR_TEXT };
    char *end = NULL;
    if (type == 'f') {
        attr = (struct fl_attr){ .type = FL_ATTR_REAL,
                                 .number = fl_real_to_number(strtod(value, &end)) };
    } else if (type == 'i') {
        attr = FL_NUMBER(NULL, strtoll(value, &end, 10));
        end = attr.number == INT64_MAX ? NULL : end;
    }
    return end && end != value && !*end && attr.number != FL_UNKNOWN ? attr : FL_TEXT(NULL, value);
}

static void add_metadata(struct draft *draft)
{
    const char *entry = draft->details->metadata, *end = entry + draft->details->metadata_size;
    for (int i = 0; i < FL_MAX_METADATA_ENTRIES && entry < end; i++) {
        const char *key = entry + 1, *value = key + strlen(key) + 1;
        if (value >= end)
            return;
        add(draft, typed(entry[0], key, value), key);
        entry = value + strlen(value) + 1;
    }
}

struct fl_attrs fl_span_details_attrs(struct fl_span_details *details,
                                      const struct fl_secrets *secrets, int64_t sampled_peak)
{
    struct draft draft;
    draft.details = details;
    draft.secrets = secrets;
    draft.count = 0;
    fl_buffer_clear(&details->texts);
    if (fl_span_details_have(details, FL_RECORD_MEMORY)) {
        add(&draft, FL_NUMBER("retained", details->retained), NULL);
        add(&draft, FL_NUMBER("peak", fl_max(details->peak, sampled_peak)), NULL);
    }
    if (fl_span_details_have(details, FL_RECORD_GPU_MEMORY)) {
        add(&draft, FL_NUMBER("gpu_retained", details->gpu_retained), NULL);
        add(&draft, FL_NUMBER("gpu_peak", details->gpu_peak), NULL);
    }
    if (fl_span_details_have(details, FL_RECORD_ERROR))
        add(&draft, FL_TEXT("error", details->error), NULL);
    if (fl_span_details_have(details, FL_RECORD_METADATA))
        add_metadata(&draft);
    size_t count = details->texts.failed ? 0 : draft.count;
    for (size_t i = 0; i < count; i++) {
        if (draft.places[i].key != NO_TEXT)
            details->attrs[i].key = details->texts.data + draft.places[i].key;
        if (draft.places[i].text != NO_TEXT)
            details->attrs[i].text = details->texts.data + draft.places[i].text;
    }
    return (struct fl_attrs){ details->attrs, count };
}

void fl_span_details_free(struct fl_span_details *details)
{
    fl_buffer_free(&details->texts);
}
