/* Turns a recording's spans and work into pieces. */
#include <errno.h>
#include <stdlib.h>

#include "recording/span_attrs.h"
#include "views/documents/spans/overview.h"
#include "views/kernel_forms.h"
#include "views/work_attrs.h"

enum {
    RECENT_KERNELS = 256,
    MOST_FORMS = 4096,
};

struct reading {
    struct fl_overview *overview;
    struct fl_sheet *sheet;
    const struct fl_time_range *ends;
    const bool *wanted;
    struct fl_buffer details;
    /* By the index of a scope, which holds only for one call. */
    struct known_scope {
        uint64_t call;
        uint32_t name;
    } * scopes;
    uint64_t call;
    uint32_t kernels[RECENT_KERNELS]; /* ids plus 1, by the address of the name */
    struct fl_dictionary forms;
    uint32_t form_details[MOST_FORMS];
};

static size_t overlapping_lane(const struct fl_overview *overview, const struct fl_track *track)
{
    const struct fl_process_facts *process =
        fl_facts_process(&overview->view->analysis.facts, track);
    return fl_lane_of(process ? process->track : track, true);
}

static uint32_t name_of(struct reading *reading, const struct fl_scope *scope)
{
    uint32_t name = fl_dictionary_scope(&reading->overview->names, scope, true);
    reading->sheet->failed |= name == FL_NO_ID;
    return name;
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
    struct reading *reading = context;
    size_t nested = fl_lane_of(spans->track, false);
    size_t overlapping = overlapping_lane(reading->overview, spans->track);
    if (reading->wanted && !reading->wanted[nested] && !reading->wanted[overlapping])
        return;
    reading->call++;
    for (size_t i = 0, noted = 0; i < spans->count; i++) {
        const struct fl_span *span = &spans->items[i];
        struct fl_attrs attrs = { 0 };
        if (noted < spans->attrs_count && spans->attrs[noted].span == i)
            attrs = spans->attrs[noted++].attrs;
        bool overlaps = span->flags & FL_SPAN_FREE;
        size_t lane = overlaps ? overlapping : nested;
        if (!takes(reading, lane, span->begin + span->duration))
            continue;
        struct known_scope *scope = &reading->scopes[span->scope];
        if (scope->call != reading->call)
            *scope = (struct known_scope){ reading->call,
                                           name_of(reading, &spans->scopes[span->scope]) };
        struct fl_piece *added = fl_sheet_add(
            reading->sheet, lane, overlaps ? FL_ANY_ROW : span->depth,
            &(struct fl_piece){ span->begin, span->begin + span->duration, 1, span->duration,
                                span->self, scope->name, .errors = has_error(attrs) });
        if (added && attrs.count)
            added->details = keep_details(reading, attrs);
    }
}

static uint32_t name_of_work(struct reading *reading, const char *name, enum fl_work_kind kind)
{
    uint32_t *recent = &reading->kernels[fl_hash_step(kind, (uintptr_t)name) % RECENT_KERNELS];
    struct fl_scope scope = { name, fl_work_kind_names[kind], "", 0, FL_ORIGIN_API };
    struct fl_scope known = *recent ? fl_overview_name(reading->overview, *recent - 1) : scope;
    if (!*recent || strcmp(known.name, name) != 0 || strcmp(known.stage, scope.stage) != 0)
        *recent = name_of(reading, &scope) + 1;
    return *recent - 1;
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
    struct reading *reading = context;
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
                                name_of(reading, &span->scope), .flags = FL_PIECE_OPEN });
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
        tracks[i] = !wanted || wanted[2 * i] || wanted[2 * i + 1];
    return tracks;
}

int fl_read_pieces(struct fl_overview *overview, struct fl_sheet *sheet,
                   const struct fl_time_range *ends, const bool *wanted)
{
    struct reading reading = { overview, sheet, ends, wanted,
                               .scopes = calloc(FL_MAX_STREAM_SCOPES, sizeof *reading.scopes) };
    bool *tracks = tracks_of(overview, wanted);
    struct fl_visitor visitor = {
        .spans = take_spans, .work = take_work, .context = &reading, .tracks = tracks, .range = ends
    };
    int result =
        tracks && reading.scopes ? fl_reader_scan(overview->view->reader, &visitor) : -ENOMEM;
    const struct fl_scope_facts *scopes = &overview->view->analysis.scopes;
    for (size_t i = 0; !wanted && !result && i < scopes->open_count; i++)
        take_open(&reading, &scopes->open[i]);
    fl_buffer_free(&reading.details);
    fl_dictionary_free(&reading.forms);
    free(reading.scopes);
    free(tracks);
    return !result && sheet->failed ? -ENOMEM : result;
}
