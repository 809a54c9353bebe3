/* The writer's functions for stacks, samples and the heap. */
#include <string.h>

#include "base/clock.h"
#include "recording/writer_state.h"

enum {
    BATCH_ENTRIES = 16 << 10,
    BYTES_PER_ENTRY = 8,
    FOLD_BUDGET = 2 << 20,
    FAILING_TAIL_BUDGET = 8 << 10,
    SHORT_STACK = 24,
};

static uint32_t add(struct fl_writer *writer, const struct fl_part_body *body)
{
    struct fl_parts *parts = &writer->stacks.parts;
    return fl_parts_sound(parts, body) ? fl_parts_add(parts, body) : 0;
}

/* Sets *id, which is 0 for absent text. False if there is no room. */
static bool add_text(struct fl_writer *writer, const char *text, uint32_t *id)
{
    char copy[FL_MAX_PART_TEXT + 1];
    size_t len = text ? strnlen(text, FL_MAX_PART_TEXT) : 0;
    *id = 0;
    if (!len)
        return true;
    memcpy(copy, text, len);
    copy[len] = '\0';
    *id = add(writer, &(struct fl_part_body){ .type = FL_PART_TEXT, .data = { copy, len + 1 } });
    return *id != 0;
}

uint32_t fl_writer_python_frame(struct fl_writer *writer, const struct fl_location *location)
{
    char line[FL_VARINT_MAX];
    struct fl_part_body body = { .type = FL_PART_PYTHON_FRAME, .ref_count = 2 };
    body.data = (struct fl_cursor){ line, fl_store_varint(line, location->line), false };
    bool named = add_text(writer, location->function, &body.refs[0]) &&
                 add_text(writer, location->file, &body.refs[1]);
    return named ? add(writer, &body) : 0;
}

uint32_t fl_writer_native_frame(struct fl_writer *writer, const struct fl_module *module,
                                uint64_t offset)
{
    char data[FL_VARINT_MAX];
    struct fl_part_body body = { .type = FL_PART_MODULE, .ref_count = 2 };
    if (!add_text(writer, module->path, &body.refs[0]) ||
        !add_text(writer, module->build_id, &body.refs[1]))
        return 0;
    body.refs[0] = add(writer, &body);
    body.type = FL_PART_NATIVE_FRAME;
    body.ref_count = 1;
    body.data = (struct fl_cursor){ data, fl_store_varint(data, offset), false };
    return add(writer, &body);
}

/* Keeps the `most` frames that tell the most: a quarter from the outer end, the rest inner. */
static uint32_t add_stack(struct fl_writer *writer, const uint32_t *frames, size_t count,
                          size_t most)
{
    const struct fl_parts *parts = &writer->stacks.parts;
    size_t outer = most == FL_MAX_STACK_DEPTH ? most / 4 : 0;
    struct fl_part_body body = { .type = FL_PART_STACK, .ref_count = 2 };
    for (size_t i = count; i-- > 0;) {
        if (count > most && i >= most - outer && i < count - outer)
            continue;
        body.refs[1] = frames[i];
        if (!fl_parts_sound(parts, &body))
            continue;
        body.refs[0] = fl_parts_add(&writer->stacks.parts, &body);
        if (!body.refs[0])
            return 0;
    }
    return body.refs[0];
}

uint32_t fl_writer_stack(struct fl_writer *writer, const uint32_t *frames, size_t count)
{
    struct fl_parts *parts = &writer->stacks.parts;
    size_t limit = parts->limit;
    parts->limit = writer->copying ? limit : FL_PARTS_PLENTY;
    uint32_t stack = add_stack(writer, frames, count, FL_MAX_STACK_DEPTH);
    parts->limit = limit;
    return stack ? stack : add_stack(writer, frames, count, SHORT_STACK);
}

void fl_writer_symbols(struct fl_writer *writer, uint32_t frame,
                       const struct fl_location *locations, size_t count)
{
    struct fl_parts *parts = &writer->stacks.parts;
    char lines[FL_MAX_INLINED * FL_VARINT_MAX];
    struct fl_part_body body = { .type = FL_PART_SYMBOLS, .refs = { frame }, .ref_count = 1 };
    body.data.at = lines;
    if (!count || !fl_parts_is(parts, frame, FL_PART_NATIVE_FRAME))
        return;
    for (size_t i = 0; i < count && i < FL_MAX_INLINED; i++) {
        /* Of too many, the last is the function that the others were inlined into. */
        const struct fl_location *at = &locations[i == FL_MAX_INLINED - 1 ? count - 1 : i];
        if (!add_text(writer, at->function, &body.refs[body.ref_count++]) ||
            !add_text(writer, at->file, &body.refs[body.ref_count++]))
            return;
        body.data.left += fl_store_varint(lines + body.data.left, at->line);
    }
    uint32_t before = fl_parts_find(parts, frame)->link, symbols = add(writer, &body);
    if (symbols && symbols != before && !fl_stack_batch_symbols(&writer->stacks, symbols))
        fl_writer_lost(writer, 1);
}

bool fl_writer_knows(const struct fl_writer *writer, uint32_t id)
{
    return fl_parts_find(&writer->stacks.parts, id) != NULL;
}

static uint32_t known_stack(const struct fl_writer *writer, uint32_t stack)
{
    return fl_parts_is(&writer->stacks.parts, stack, FL_PART_STACK) ? stack : 0;
}

/* Folds unless the batch has room for so many more, or is empty. */
static void make_room(struct fl_writer *writer, size_t wanted)
{
    size_t held = writer->stacks.sample_count + writer->stacks.change_count;
    int64_t room = fl_writer_scaled(writer, (int64_t)BATCH_ENTRIES * BYTES_PER_ENTRY);
    if (held && (int64_t)(held + wanted) * BYTES_PER_ENTRY > room)
        fl_writer_fold(writer);
}

/* Finer times are noise that would double a sample's size. Neighbours still meet. */
static void round_ends(struct fl_sample *sample)
{
    int64_t begin = sample->time - fl_clamp_time(fl_max(sample->weight, 0));
    sample->time -= sample->time % FL_MILLISECOND;
    sample->weight = sample->time - (begin - begin % FL_MILLISECOND);
}

void fl_writer_sample(struct fl_writer *writer, uint32_t track, const struct fl_sample *sample,
                      uint32_t stack)
{
    struct fl_sample_entry entry = { *sample, track, known_stack(writer, stack) };
    entry.sample.time = fl_clamp_time(fl_max(sample->time, writer->earliest));
    if (sample->reason == FL_SAMPLE_PERIODIC && !writer->copying)
        round_ends(&entry.sample);
    make_room(writer, 1);
    if (!fl_writer_live_track(writer, track) || !fl_stack_batch_sample(&writer->stacks, entry))
        fl_writer_lost(writer, 1);
}

static uint32_t add_site(struct fl_writer *writer, uint32_t track,
                         const struct fl_site_update *update)
{
    const struct fl_dictionary *scopes = &writer->spans.encoder.scopes;
    struct fl_part_body body = { .type = FL_PART_SCOPE };
    if (update->scope < scopes->count) {
        body.data = fl_dictionary_entry(scopes, update->scope);
        body.refs[1] = add(writer, &body);
    }
    char data[2 * FL_VARINT_MAX];
    size_t len = fl_store_varint(data, track);
    len += fl_store_varint(data + len, update->kind);
    body.type = FL_PART_SITE;
    body.refs[0] = known_stack(writer, update->stack);
    body.ref_count = 2;
    body.data = (struct fl_cursor){ data, len, false };
    return add(writer, &body);
}

void fl_writer_heap(struct fl_writer *writer, uint32_t track, int64_t time,
                    const struct fl_site_update *updates, size_t count)
{
    struct fl_entry *entry = fl_writer_live_track(writer, track);
    size_t lost = entry ? 0 : count;
    for (size_t i = 0; entry && i < count; i++) {
        make_room(writer, i ? 1 : count); /* a moment stays in one block if it can */
        entry->heap_time = fl_max(entry->heap_time, fl_clamp_time(time));
        struct fl_change_entry change = { .time = entry->heap_time,
                                          .holding = updates[i].holding,
                                          .track = track,
                                          .site = add_site(writer, track, &updates[i]) };
        lost += !change.site || !fl_stack_batch_change(&writer->stacks, change);
    }
    if (lost)
        fl_writer_lost(writer, lost);
}

void fl_writer_draft_stacks(struct fl_writer *writer, struct fl_parcel *parcel, bool afresh)
{
    struct fl_stack_draft how = {
        .for_tail = parcel->kind == FL_PARCEL_COMMIT,
        .afresh = afresh,
        .last = parcel->kind == FL_PARCEL_LAST,
        .budget = fl_min(writer->copying ? INT64_MAX : FOLD_BUDGET, writer->max_size / 16),
    };
    if (parcel->kind == FL_PARCEL_OPENING) /* it repeats nothing */
        how.budget *= 2;
    if (how.for_tail && fl_store_failing(writer->store))
        how.budget = fl_min(how.budget, FAILING_TAIL_BUDGET);
    if (!how.for_tail)
        parcel->events += writer->stacks.sample_count + writer->stacks.change_count;
    size_t before = parcel->drafts.len;
    fl_stack_batch_draft(&writer->stacks, &writer->batch.catalog, how, &parcel->drafts);
    parcel->span_bytes += parcel->drafts.len - before;
}
