/* Turns a recording's spans and work into pieces. */
#include <errno.h>
#include <stdlib.h>

#include "base/lanes.h"
#include "recording/span_attrs.h"
#include "views/documents/spans/overview.h"
#include "views/documents/spans/summed.h"
#include "views/kernel_forms.h"
#include "views/work_attrs.h"

enum {
    RECENT_NAMES = 1024,
    MOST_FORMS = 4096,
};

/* One thread's. */
struct reading {
    struct fl_overview *overview;
    struct fl_sheet *sheet;
    struct fl_dictionary *names;
    const struct fl_time_range *ends;
    const bool *wanted;
    struct fl_known_rows known;
    struct fl_buffer details;
    struct recent_name {
        uint32_t id;                /* plus 1 */
        uint32_t name, stage, file; /* where these are in the dictionary's bytes */
        uint32_t line, origin;
    } recent[RECENT_NAMES];
    struct fl_dictionary forms;
    uint32_t form_details[MOST_FORMS];
};

static size_t overlapping_lane(const struct fl_overview *overview, const struct fl_track *track)
{
    const struct fl_process_facts *process =
        fl_facts_process(&overview->view->analysis.facts, track);
    return fl_lane_of(process ? process->track : track, true);
}

static inline bool is_same_text(const char *a, const char *b)
{
    return *a == *b && (!*a || strcmp(a, b) == 0);
}

/* `hint` is likely to be what it was the last time for this scope. */
static inline uint32_t name_of(struct reading *reading, const struct fl_scope *scope, size_t hint)
{
    struct recent_name *recent = &reading->recent[hint % RECENT_NAMES];
    const char *bytes = reading->names->bytes.data;
    if (recent->id && recent->line == scope->line && recent->origin == scope->origin &&
        is_same_text(bytes + recent->name, scope->name) &&
        is_same_text(bytes + recent->stage, scope->stage) &&
        is_same_text(bytes + recent->file, scope->file))
        return recent->id - 1;
    uint32_t id = fl_dictionary_scope(reading->names, scope, true);
    reading->sheet->failed |= id == FL_NO_ID;
    if (id == FL_NO_ID)
        return id;
    struct fl_cursor stored = fl_dictionary_entry(reading->names, id);
    struct fl_scope kept = fl_get_scope(&stored);
    bytes = reading->names->bytes.data;
    if (!stored.failed)
        *recent = (struct recent_name){ id + 1,
                                        (uint32_t)(kept.name - bytes),
                                        (uint32_t)(kept.stage - bytes),
                                        (uint32_t)(kept.file - bytes),
                                        kept.line,
                                        kept.origin };
    return id;
}

static inline bool takes(const struct reading *reading, size_t lane, int64_t end)
{
    if (reading->wanted)
        return reading->wanted[lane] && end >= reading->ends->from && end <= reading->ends->to;
    reading->overview->facts[lane].count++;
    return true;
}

static uint32_t keep_details(struct reading *reading, struct fl_attrs attrs)
{
    struct fl_buffer *details = &reading->details;
    fl_buffer_clear(details);
    fl_put_span_attrs(details, attrs);
    reading->sheet->failed |= details->failed;
    return fl_sheet_keep_details(reading->sheet,
                                 (struct fl_cursor){ details->data, details->len, false });
}

static inline bool has_error(struct fl_attrs attrs)
{
    for (size_t i = 0; i < attrs.count; i++)
        if (*attrs.items[i].key == 'e' && strcmp(attrs.items[i].key, "error") == 0)
            return true;
    return false;
}

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct reading *reading = ((struct reading **)context)[fl_lane()];
    size_t nested = fl_lane_of(spans->track, false);
    for (size_t i = 0, noted = 0; i < spans->count; i++) {
        const struct fl_span *span = &spans->items[i];
        struct fl_attrs attrs = { 0 };
        if (noted < spans->attrs_count && spans->attrs[noted].span == i)
            attrs = spans->attrs[noted++].attrs;
        bool overlaps = span->flags & FL_SPAN_FREE;
        size_t lane = overlaps ? overlapping_lane(reading->overview, spans->track) : nested;
        if (!takes(reading, lane, span->begin + span->duration))
            continue;
        uint32_t name = name_of(reading, &spans->scopes[span->scope], span->scope);
        int row = overlaps ? FL_ANY_ROW : span->depth;
        struct fl_piece piece = {
            span->begin, span->begin + span->duration, 1, span->duration, span->self,
            name,        .errors = has_error(attrs)
        };
        if (reading->overview->from_totals && !reading->wanted)
            fl_note_row(&reading->known, reading->sheet, nested, row, &piece);
        struct fl_piece *added = fl_sheet_add(reading->sheet, lane, row, &piece);
        if (added && attrs.count)
            added->details = keep_details(reading, attrs);
    }
}

static bool take_totals(void *context, const struct fl_totals *totals)
{
    struct reading *reading = ((struct reading **)context)[fl_lane()];
    return fl_add_summed(&reading->known, reading->overview, reading->sheet, reading->names,
                         totals);
}

static uint32_t name_of_work(struct reading *reading, const char *name, enum fl_work_kind kind)
{
    struct fl_scope scope = { name, fl_work_kind_names[kind], "", 0, FL_ORIGIN_API };
    return name_of(reading, &scope, fl_hash_step(kind, (uintptr_t)name));
}

/* Most work repeats a few forms, whose details are spelled out once. */
static uint32_t details_of_work(struct reading *reading, const struct fl_work *work,
                                const struct fl_scope *scope)
{
    struct fl_buffer *key = &reading->details;
    size_t known = reading->forms.count;
    fl_buffer_clear(key);
    fl_put_unsigned(key, work->flags * FL_WORK_KINDS + work->kind);
    fl_buffer_append(key, work->details,
                     work->kind == FL_WORK_KERNEL ? sizeof work->shape
                                                  : sizeof work->bytes + sizeof work->address);
    fl_buffer_puts(key, scope ? scope->name : "");
    uint32_t form =
        key->failed ? FL_NO_ID
                    : fl_dictionary_id(&reading->forms, key->data, key->len, known < MOST_FORMS);
    if (form < known)
        return reading->form_details[form];
    struct fl_work_attrs attrs;
    uint32_t details = keep_details(reading, fl_attrs_of_work(&attrs, work, scope));
    if (form != FL_NO_ID)
        reading->form_details[form] = details;
    return details;
}

static void take_work(void *context, const struct fl_track *stream, const struct fl_work *work,
                      const char *name, const struct fl_scope *scope)
{
    struct reading *reading = ((struct reading **)context)[fl_lane()];
    size_t lane = fl_lane_of(stream, false);
    int64_t end = work->begin + work->duration;
    if (work->kind >= FL_WORK_ALLOCATION || !takes(reading, lane, end))
        return;
    struct fl_piece *added =
        fl_sheet_add(reading->sheet, lane, FL_ANY_ROW,
                     &(struct fl_piece){ work->begin, end, 1, work->duration, work->duration,
                                         .name = name_of_work(reading, name, work->kind) });
    if (added)
        added->details = details_of_work(reading, work, scope);
}

static void take_open(struct reading *reading, const struct fl_open_facts *open)
{
    const struct fl_track *track = open->track;
    for (size_t i = 0; i < track->open_count; i++) {
        const struct fl_open_span *span = &track->open[i];
        bool overlaps = span->flags & FL_SPAN_FREE;
        int64_t end = fl_max(open->until, span->begin);
        struct fl_piece *added = fl_sheet_add(
            reading->sheet,
            overlaps ? overlapping_lane(reading->overview, track) : fl_lane_of(track, false),
            overlaps ? FL_ANY_ROW : span->depth,
            &(struct fl_piece){ span->begin, end, 1, end - span->begin, end - span->begin,
                                name_of(reading, &span->scope, 0), .flags = FL_PIECE_OPEN });
        if (added)
            added->details =
                keep_details(reading, FL_ATTRS(FL_NUMBER("retained", fl_open_growth(open, i))));
    }
}

/* So that streams without any of the lanes are passed over. */
static bool *tracks_of(const struct fl_overview *overview, const bool *wanted)
{
    bool *tracks = calloc(overview->run->track_count + 1, sizeof *tracks);
    for (size_t i = 0; tracks && i < overview->run->track_count; i++)
        tracks[i] = wanted[2 * i] || wanted[2 * i + 1];
    return tracks;
}

static void forget_reading(struct reading *reading)
{
    fl_known_rows_free(&reading->known);
    fl_buffer_free(&reading->details);
    fl_dictionary_free(&reading->forms);
}

int fl_read_pieces(struct fl_overview *overview, struct fl_sheet *sheet,
                   const struct fl_time_range *ends, const bool *wanted)
{
    struct reading reading = { overview, sheet, &overview->names, ends, .wanted = wanted };
    struct reading *by_lane[FL_MAX_LANES] = { 0 };
    by_lane[fl_lane()] = &reading;
    bool *tracks = tracks_of(overview, wanted);
    struct fl_visitor visitor = { .spans = take_spans,
                                  .work = take_work,
                                  .context = (void *)by_lane,
                                  .tracks = tracks,
                                  .range = ends };
    int result = tracks ? fl_reader_scan(overview->view->reader, &visitor) : -ENOMEM;
    forget_reading(&reading);
    free(tracks);
    return !result && sheet->failed ? -ENOMEM : result;
}

/* What a thread beside the first reads into. */
struct side {
    struct reading reading;
    struct fl_sheet sheet;
    struct fl_dictionary names;
};

static void take_over(struct reading *reading, const struct side *side)
{
    reading->sheet->failed |= side->sheet.failed;
    reading->sheet->stretch = fl_max(reading->sheet->stretch, side->sheet.stretch);
    for (size_t lane = 0; lane < side->sheet.lane_count && !side->sheet.failed; lane++) {
        for (size_t at = 0; at < side->sheet.lanes[lane].count; at++) {
            const struct fl_row *row = &side->sheet.lanes[lane].items[at];
            for (size_t i = 0; i < row->count; i++) {
                struct fl_piece piece = row->items[i];
                struct fl_cursor stored = fl_dictionary_entry(&side->names, piece.name);
                struct fl_scope scope = fl_get_scope(&stored);
                piece.name = name_of(reading, &scope, piece.name);
                fl_sheet_copy(reading->sheet, lane, (int)at, &side->sheet, &piece);
            }
        }
    }
}

int fl_read_all_pieces(struct fl_overview *overview)
{
    struct fl_sheet *sheet = &overview->sheet;
    struct reading reading = { overview, sheet, .names = &overview->names };
    struct reading *by_lane[FL_MAX_LANES] = { &reading };
    /* Where spans are merged anyhow, it does no harm that each thread has less room. */
    size_t side_count = sheet->stretch ? FL_MAX_LANES - 1 : 0;
    struct side *sides = calloc(side_count + 1, sizeof *sides);
    int result = sides ? 0 : -ENOMEM;
    for (size_t i = 0; i < side_count && !result; i++) {
        struct side *side = &sides[i];
        side->reading = (struct reading){ overview, &side->sheet, .names = &side->names };
        by_lane[i + 1] = &side->reading;
        result = fl_sheet_begin(&side->sheet, sheet->lane_count, sheet->from, sheet->to,
                                sheet->stretch, sheet->most / 2);
    }
    struct fl_visitor visitor = { .spans = take_spans,
                                  .work = take_work,
                                  .context = (void *)by_lane,
                                  .instead_of_spans = overview->from_totals ? take_totals : NULL,
                                  .side_by_side = side_count };
    if (!result)
        result = fl_reader_scan(overview->view->reader, &visitor);
    for (size_t i = 0; sides && i < side_count; i++) {
        take_over(&reading, &sides[i]);
        forget_reading(&sides[i].reading);
        fl_sheet_free(&sides[i].sheet);
        fl_dictionary_free(&sides[i].names);
    }
    const struct fl_scope_facts *scopes = &overview->view->analysis.scopes;
    for (size_t i = 0; i < scopes->open_count; i++)
        take_open(&reading, &scopes->open[i]);
    forget_reading(&reading);
    free(sides);
    return !result && sheet->failed ? -ENOMEM : result;
}
