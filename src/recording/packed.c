#include "recording/packed.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "recording/clocks/clocks.h"

enum {
    OUTLIVED = 1,
    SOME_PROCESSES = 2,
    MOST_TEXTS = 1024, /* of each list */
};

void fl_packed_free(struct fl_packed *packed)
{
    fl_dictionary_free(&packed->filter_texts);
    fl_dictionary_free(&packed->note_texts);
    fl_buffer_free(&packed->whole_findings);
    free(packed->filters);
    free((void *)packed->notes);
}

static void put_texts(struct fl_buffer *out, const char *const *texts, size_t first, size_t count,
                      const char *extra)
{
    count = count < MOST_TEXTS ? count : MOST_TEXTS - 1;
    fl_put_unsigned(out, count + (extra != NULL));
    for (size_t i = 0; i < count; i++)
        fl_put_text(out, texts[first + i]);
    if (extra)
        fl_put_text(out, extra);
}

void fl_packed_draft(const struct fl_reader *reader, size_t stream, const char *note,
                     struct fl_buffer *drafts)
{
    const struct fl_run_info *run = &reader->info;
    const struct fl_stream_info *info = &run->streams[stream];
    const struct fl_selected *selected = &run->selected;
    const int64_t times[] = { info->origin,   info->last_time, info->thinned_until,
                              selected->from, selected->to,    info->thinned_resolution };
    size_t start = fl_draft_begin(drafts);
    fl_put_unsigned(drafts, info->state);
    fl_put_unsigned(drafts, (info->outlived ? OUTLIVED : 0) |
                                (selected->some_processes ? SOME_PROCESSES : 0));
    for (size_t i = 0; i < FL_COUNT(times); i++)
        fl_put_optional(drafts, times[i]);
    fl_put_unsigned(drafts, stream ? 0 : run->provenance.skipped_records);
    fl_put_text(drafts, stream || !selected->whole_findings ? "" : selected->whole_findings);
    fl_put_unsigned(drafts, selected->filter_count);
    for (size_t i = 0; i < selected->filter_count; i++) {
        fl_put_text(drafts, selected->filters[i].key);
        fl_put_text(drafts, selected->filters[i].values);
    }
    put_texts(drafts, run->provenance.notes, 0, stream ? 0 : run->provenance.note_count,
              stream ? NULL : note);
    put_texts(drafts, run->damage, reader->streams[stream].first_damage,
              reader->streams[stream].damage_count, NULL);
    fl_put_text(drafts, info->clock.source ? info->clock.source : "");
    fl_put_signed(drafts, info->clock.offset);
    fl_put_optional(drafts, info->clock.uncertainty);
    fl_put_signed(drafts, info->clock.drift);
    fl_draft_end(drafts, start, fl_block_of(FL_BLOCK_PACKED));
}

static int64_t get_time(struct fl_cursor *in, int64_t shift)
{
    int64_t time = fl_get_optional(in);
    return time == FL_UNKNOWN ? time : fl_clamp_time(fl_clamp_time(time) + shift);
}

static bool add_note(struct fl_packed *packed, const char *text)
{
    return fl_dictionary_id(&packed->note_texts, text, strlen(text) + 1, true) != FL_NO_ID;
}

/* The run's window covers those of all its packs. */
static bool widen(struct fl_reader *reader, int64_t from, int64_t to)
{
    struct fl_selected *selected = &reader->info.selected;
    if (!reader->packed.streams++ || (from == selected->from && to == selected->to)) {
        selected->from = from;
        selected->to = to;
        return true;
    }
    selected->from = fl_min(selected->from, from);
    selected->to = fl_min(selected->to, to) == FL_UNKNOWN ? FL_UNKNOWN : fl_max(selected->to, to);
    return add_note(&reader->packed, "the packs hold different windows of the run");
}

static bool take_texts(struct fl_reader *reader, struct fl_cursor *in)
{
    fl_buffer_puts(&reader->packed.whole_findings, fl_get_text(in));
    bool kept = !reader->packed.whole_findings.failed;
    for (size_t left = fl_get_at_most(in, MOST_TEXTS); left && kept; left--) {
        const char *key = fl_get_text(in);
        fl_get_text(in);
        kept = in->failed || fl_dictionary_id(&reader->packed.filter_texts, key,
                                              (size_t)(in->at - key), true) != FL_NO_ID;
    }
    for (size_t left = fl_get_at_most(in, MOST_TEXTS); left && kept && !in->failed; left--)
        kept = add_note(&reader->packed, fl_get_text(in));
    for (size_t left = fl_get_at_most(in, MOST_TEXTS); left && kept && !in->failed; left--) {
        struct fl_buffer sentence = { 0 };
        fl_buffer_printf(&sentence, "%s", fl_get_text(in));
        kept = !sentence.data || fl_reader_add_damage(reader, &sentence) == 0;
    }
    return kept;
}

/* Older packs end before this. */
static struct fl_clock_offset get_clock(struct fl_cursor *in)
{
    struct fl_clock_offset clock = { .uncertainty = FL_UNKNOWN };
    if (!in->left || !(clock.source = fl_clock_source_named(fl_get_text(in))))
        return clock;
    clock.offset = fl_clamp_offset(fl_get_signed(in));
    clock.uncertainty = fl_max(get_time(in, 0), 0);
    clock.drift = fl_clamp_time(fl_get_signed(in));
    return clock;
}

int fl_packed_apply(struct fl_reader *reader, size_t stream, struct fl_cursor in)
{
    int64_t shift = reader->streams[stream].shift;
    struct fl_stream_info info = { .name = reader->streams[stream].name,
                                   .clock.uncertainty = FL_UNKNOWN };
    info.state = (enum fl_stream_state)fl_get_at_most(&in, FL_STREAM_CUT);
    uint64_t flags = fl_get_unsigned(&in);
    info.outlived = flags & OUTLIVED;
    info.origin = get_time(&in, shift);
    info.last_time = get_time(&in, shift);
    info.thinned_until = get_time(&in, shift);
    int64_t from = get_time(&in, shift), to = get_time(&in, shift);
    info.thinned_resolution = get_time(&in, 0);
    uint32_t skipped = fl_get_at_most(&in, UINT32_MAX);
    if (in.failed || from > fl_or(to, INT64_MAX))
        return -EBADMSG;
    reader->stream_infos[stream] = info;
    reader->info.selected.some_processes |= (flags & SOME_PROCESSES) != 0;
    reader->info.provenance.skipped_records += skipped;
    if (!widen(reader, from, to) || !take_texts(reader, &in))
        return -ENOMEM;
    reader->stream_infos[stream].clock = get_clock(&in);
    return in.failed ? -EBADMSG : 0;
}

int fl_packed_finish(struct fl_reader *reader)
{
    struct fl_packed *packed = &reader->packed;
    struct fl_selected *selected = &reader->info.selected;
    struct fl_provenance *provenance = &reader->info.provenance;
    if (!packed->streams)
        return 0;
    if (packed->streams < reader->stream_count && fl_is_selected(&reader->info)) {
        selected->from = selected->to = FL_UNKNOWN;
        if (!add_note(packed, "some of the inputs hold only a part of their run"))
            return -ENOMEM;
    }
    packed->filters = calloc(packed->filter_texts.count + 1, sizeof *packed->filters);
    packed->notes = (const char **)calloc(provenance->note_count + packed->note_texts.count + 1,
                                          sizeof *packed->notes);
    if (!packed->filters || !packed->notes)
        return -ENOMEM;
    for (uint32_t id = 0; id < packed->filter_texts.count; id++) {
        const char *key = fl_dictionary_entry(&packed->filter_texts, id).at;
        packed->filters[id] = (struct fl_filter){ key, key + strlen(key) + 1 };
    }
    selected->filters = packed->filters;
    selected->filter_count = packed->filter_texts.count;
    if (fl_is_selected(&reader->info) && packed->streams == reader->stream_count)
        selected->whole_findings = fl_buffer_text(&packed->whole_findings);
    for (size_t i = 0; i < provenance->note_count; i++)
        packed->notes[i] = provenance->notes[i];
    for (uint32_t id = 0; id < packed->note_texts.count; id++)
        packed->notes[provenance->note_count++] = fl_dictionary_entry(&packed->note_texts, id).at;
    provenance->notes = packed->notes;
    return 0;
}
