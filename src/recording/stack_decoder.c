#include "recording/stack_decoder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "recording/column_reader.h"
#include "recording/stack_blocks.h"
#include "recording/stream.h"

struct fl_site_state {
    struct fl_holding holding;
    uint64_t group; /* the latest that listed it */
    uint32_t next;  /* in its track's list of those that may hold something: a place plus 1 */
    bool listed;
};

struct fl_decoded_change {
    struct fl_holding holding;
    uint32_t moment, site;
};

/* One block being read. */
struct reading {
    struct fl_stack_decoder *decoder;
    struct fl_cursor in;
    bool in_archive;
    size_t entries_left, moments_left;
};

void fl_stack_decoder_free(struct fl_stack_decoder *decoder)
{
    free(decoder->sites);
    free(decoder->cells);
    free(decoder->times);
    free(decoder->decoded);
    free(decoder->changes);
}

bool fl_stack_decoder_wants(const struct fl_stack_decoder *decoder, uint8_t kind)
{
    if (kind == FL_BLOCK_SAMPLES)
        return decoder->visitor->sample != NULL;
    return (kind == FL_BLOCK_HEAP || kind == FL_BLOCK_LIVE) && decoder->visitor->heap;
}

int fl_get_entries(struct fl_cursor *in, size_t *left, size_t width, int64_t **cells,
                   size_t *capacity, size_t *rows)
{
    *rows = fl_get_at_most(in, (uint32_t)*left);
    *left -= *rows;
    if (!*rows)
        return -EBADMSG;
    if (!FL_RESERVE(*cells, *capacity, *rows * width))
        return -ENOMEM;
    fl_get_columns(in, *cells, *rows, width);
    return in->failed ? -EBADMSG : 0;
}

/* NULL if the track is not defined or not wanted. */
static struct fl_entry *get_entry(struct reading *reading)
{
    const struct fl_stack_decoder *decoder = reading->decoder;
    struct fl_entry *entry =
        fl_catalog_find(decoder->catalog, fl_get_at_most(&reading->in, UINT32_MAX));
    return entry && fl_visitor_takes(decoder->visitor, &entry->track, NULL) ? entry : NULL;
}

static int decode_samples(struct reading *reading)
{
    struct fl_stack_decoder *decoder = reading->decoder;
    const struct fl_entry *entry = get_entry(reading);
    size_t rows;
    int result = fl_get_entries(&reading->in, &reading->entries_left, FL_SAMPLE_COLUMNS,
                                &decoder->cells, &decoder->cell_capacity, &rows);
    for (size_t i = 0; !result && entry && i < rows; i++) {
        const int64_t *cell = decoder->cells + i;
        uint64_t state = (uint64_t)cell[FL_SAMPLE_STATE * rows];
        uint64_t reason = (uint64_t)cell[FL_SAMPLE_REASON * rows];
        uint64_t stack = (uint64_t)cell[FL_SAMPLE_STACK * rows];
        if (reason > FL_SAMPLE_GPU_OOM)
            continue;
        struct fl_sample sample = {
            .time = fl_clamp_time(cell[FL_SAMPLE_TIME * rows]) + decoder->shift,
            .tid = cell[FL_SAMPLE_TID * rows],
            .weight = fl_amount(cell[FL_SAMPLE_WEIGHT * rows]),
            .faults = fl_amount(cell[FL_SAMPLE_FAULTS * rows]),
            .state = state < FL_STATES ? (enum fl_thread_state)state : FL_STATE_UNKNOWN,
            .reason = (enum fl_sample_reason)reason,
        };
        decoder->visitor->sample(decoder->visitor->context, &entry->track, &sample,
                                 fl_stack_table_stack(decoder->table,
                                                      stack <= UINT32_MAX ? (uint32_t)stack : 0,
                                                      reading->in_archive));
    }
    return result;
}

/* Adds so many changes, for the caller to fill. NULL when out of memory. */
static struct fl_decoded_change *add_decoded(struct fl_stack_decoder *decoder, size_t count)
{
    if (!FL_RESERVE(decoder->decoded, decoder->decoded_capacity, decoder->decoded_count + count))
        return NULL;
    decoder->decoded_count += count;
    return decoder->decoded + decoder->decoded_count - count;
}

static int get_site(struct reading *reading, const struct fl_entry *entry, uint32_t id,
                    size_t moments)
{
    struct fl_stack_decoder *decoder = reading->decoder;
    const struct fl_site *site = fl_stack_table_site(decoder->table, id, reading->in_archive);
    size_t rows;
    int result = fl_get_entries(&reading->in, &reading->entries_left, FL_CHANGE_COLUMNS,
                                &decoder->cells, &decoder->cell_capacity, &rows);
    if (result || !entry || !site || site->track != &entry->track)
        return result;
    uint32_t place = (uint32_t)(site - decoder->table->sites);
    decoder->sites[place].group = decoder->groups;
    struct fl_decoded_change *change = add_decoded(decoder, rows);
    if (!change)
        return -ENOMEM;
    for (const int64_t *cell = decoder->cells; cell < decoder->cells + rows; cell++, change++) {
        uint64_t moment = (uint64_t)cell[FL_CHANGE_MOMENT * rows];
        if (moment >= moments)
            return -EBADMSG;
        change->holding.bytes = fl_amount(cell[FL_CHANGE_BYTES * rows]);
        change->holding.untouched = fl_amount(cell[FL_CHANGE_UNTOUCHED * rows]);
        change->holding.blocks = fl_amount(cell[FL_CHANGE_BLOCKS * rows]);
        change->moment = (uint32_t)moment;
        change->site = place;
    }
    return 0;
}

/* Empties the track's sites that the group did not list, and takes them off the track's list. */
static int empty_others(struct fl_stack_decoder *decoder, struct fl_entry *entry)
{
    for (uint32_t *link = &entry->first_site; *link;) {
        struct fl_site_state *state = &decoder->sites[*link - 1];
        if (state->group == decoder->groups) {
            link = &state->next;
            continue;
        }
        struct fl_decoded_change *change = add_decoded(decoder, 1);
        if (!change)
            return -ENOMEM;
        *change = (struct fl_decoded_change){ .site = *link - 1 };
        state->listed = false;
        *link = state->next;
    }
    return 0;
}

/* Deals changes out to their moments. Within one they stay as they came, as a summary may change a
 * site under two ids, of which the later holds. */
static int put_in_order(struct fl_stack_decoder *decoder, size_t moments)
{
    size_t count = decoder->decoded_count;
    if (moments == 1)
        return 0;
    if (!FL_RESERVE(decoder->decoded, decoder->decoded_capacity, 2 * count) ||
        !FL_RESERVE(decoder->cells, decoder->cell_capacity, moments + 1))
        return -ENOMEM;
    struct fl_decoded_change *sorted = decoder->decoded, *found = sorted + count;
    int64_t *next = memset(decoder->cells, 0, (moments + 1) * sizeof *next);
    memcpy(found, sorted, count * sizeof *found);
    for (size_t i = 0; i < count; i++)
        next[found[i].moment + 1]++;
    for (size_t i = 1; i < moments; i++)
        next[i] += next[i - 1];
    for (size_t i = 0; i < count; i++)
        sorted[next[found[i].moment]++] = found[i];
    return 0;
}

static bool apply(struct fl_stack_decoder *decoder, struct fl_entry *entry,
                  const struct fl_decoded_change *change)
{
    struct fl_site_state *state = &decoder->sites[change->site];
    const struct fl_holding *holding = &change->holding;
    if (!decoder->has_skipped && memcmp(&state->holding, holding, sizeof *holding) == 0)
        return false;
    state->holding = *holding;
    if (!state->listed && (holding->bytes || holding->untouched || holding->blocks)) {
        state->listed = true;
        state->next = entry->first_site;
        entry->first_site = change->site + 1;
    }
    return true;
}

static int deliver(struct fl_stack_decoder *decoder, struct fl_entry *entry, size_t moments)
{
    if (!decoder->decoded_count)
        return 0;
    if (!FL_RESERVE(decoder->changes, decoder->change_capacity, decoder->decoded_count) ||
        put_in_order(decoder, moments))
        return -ENOMEM;
    const struct fl_decoded_change *decoded = decoder->decoded;
    for (size_t first = 0, end = 0; first < decoder->decoded_count; first = end) {
        struct fl_heap_changes changes = { .track = &entry->track, .items = decoder->changes };
        for (; end < decoder->decoded_count && decoded[end].moment == decoded[first].moment; end++)
            if (apply(decoder, entry, &decoded[end]))
                decoder->changes[changes.count++] =
                    (struct fl_site_change){ &decoder->table->sites[decoded[end].site],
                                             decoded[end].holding };
        if (!changes.count)
            continue;
        int64_t time = fl_clamp_time(decoder->times[decoded[first].moment]) + decoder->shift;
        changes.time = entry->heap_time = fl_max(entry->heap_time, time);
        decoder->visitor->heap(decoder->visitor->context, &changes);
    }
    return 0;
}

static int decode_changes(struct reading *reading)
{
    struct fl_stack_decoder *decoder = reading->decoder;
    struct fl_cursor *in = &reading->in;
    struct fl_entry *entry = get_entry(reading);
    bool complete = fl_get_unsigned(in) & FL_GROUP_COMPLETE;
    size_t moments;
    int result = fl_get_entries(in, &reading->moments_left, 1, &decoder->times,
                                &decoder->time_capacity, &moments);
    decoder->groups++;
    decoder->decoded_count = 0;
    for (uint32_t id = 0, step; !result && (step = fl_get_at_most(in, UINT32_MAX - id));) {
        id += step;
        result = get_site(reading, entry, id, moments);
    }
    if (!result && in->failed)
        result = -EBADMSG;
    if (!result && entry && complete)
        result = empty_others(decoder, entry);
    return result || !entry ? result : deliver(decoder, entry, moments);
}

int fl_decode_stacks(struct fl_stack_decoder *decoder, uint8_t kind, struct fl_cursor in,
                     bool in_archive)
{
    struct reading reading = { decoder, in, in_archive, FL_MAX_ENTRIES, FL_MAX_ENTRIES };
    if (kind != FL_BLOCK_SAMPLES && !decoder->sites &&
        !(decoder->sites = calloc(decoder->table->site_count + 1, sizeof *decoder->sites)))
        return -ENOMEM;
    int result = 0;
    while (reading.in.left && !result)
        result = kind == FL_BLOCK_SAMPLES ? decode_samples(&reading) : decode_changes(&reading);
    return result;
}
