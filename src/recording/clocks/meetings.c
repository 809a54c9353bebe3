#include "recording/clocks/meetings.h"

#include <ctype.h>

#include "base/text.h"
#include "recording/dictionary.h"

enum {
    FIRST_SPANS = 16 << 10,
    LAST_SPANS = 4 * FIRST_SPANS,
    REMEMBERED_SCOPES = 64,
};

struct meaning {
    uint32_t scope; /* plus 1 */
    enum fl_meeting_kind kind;
    uint64_t name;
};

struct search {
    struct fl_meetings *found; /* by kind */
    const struct fl_track *tracks[FL_MEETING_KINDS];
    bool keeps_last;
    int64_t from; /* on the stream's clock */
    int64_t spans_left;
    int64_t first, reached; /* the ends of the spans that were decoded */
};

static struct meaning meaning_of(const struct fl_scope *scope)
{
    static const char *const collectives[] = { "allreduce", "allgather", "reducescatter",
                                               "alltoall", "barrier" };
    struct meaning meaning = { .kind = FL_MEETING_KINDS };
    char letters[64];
    size_t len = 0;
    for (const char *at = scope->name; *at && len + 1 < sizeof letters; at++) {
        if (isalpha((unsigned char)*at)) {
            letters[len++] = (char)tolower((unsigned char)*at);
            meaning.name = fl_hash_step(meaning.name, (uint8_t)letters[len - 1]);
        }
    }
    letters[len] = '\0';
    if (strcmp(letters, "backward") == 0)
        meaning.kind = FL_BACKWARD;
    else if (fl_ends_with(letters, "step") || fl_ends_with(letters, "iteration"))
        meaning.kind = FL_STEP;
    for (size_t i = 0; i < FL_COUNT(collectives); i++)
        if (strstr(letters, collectives[i]))
            meaning.kind = FL_COLLECTIVE;
    return meaning;
}

static void keep(const struct search *search, struct fl_meetings *list, struct fl_meeting meeting)
{
    if (list->count == FL_MOST_MEETINGS && search->keeps_last)
        memmove(list->items, list->items + 1, --list->count * sizeof meeting);
    if (list->count < FL_MOST_MEETINGS)
        list->items[list->count++] = meeting;
}

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct search *search = context;
    struct meaning remembered[REMEMBERED_SCOPES] = { 0 };
    search->spans_left -= (int64_t)spans->count;
    for (const struct fl_span *span = spans->items; span < spans->items + spans->count; span++) {
        struct meaning *meaning = &remembered[span->scope % REMEMBERED_SCOPES];
        if (meaning->scope != span->scope + 1) {
            *meaning = meaning_of(&spans->scopes[span->scope]);
            meaning->scope = span->scope + 1;
        }
        /* A quarter of the range leaves room for differences of differences. */
        int64_t end = span->begin + span->duration;
        if (span->begin < -FL_MAX_TIME / 4 || end > FL_MAX_TIME / 4)
            continue;
        search->first = fl_min(search->first, end);
        search->reached = fl_max(search->reached, end);
        if (meaning->kind == FL_MEETING_KINDS)
            continue;
        if (!search->tracks[meaning->kind])
            search->tracks[meaning->kind] = spans->track;
        if (search->tracks[meaning->kind] == spans->track)
            keep(search, &search->found[meaning->kind],
                 (struct fl_meeting){ span->begin, end, meaning->name });
    }
}

static bool is_needless(const void *context, size_t at, const struct fl_block *block)
{
    (void)at;
    const struct search *search = context;
    return search->spans_left <= 0 || block->last < search->from;
}

static int run_search(struct search *search, struct fl_stream *stream, struct fl_loader *loader)
{
    return fl_stream_scan(stream, loader,
                          &(struct fl_visitor){ .spans = take_spans, .context = search },
                          (struct fl_block_test){ is_needless, search }, NULL, NULL);
}

static int64_t end_of_spans(const struct fl_stream *stream)
{
    int64_t end = FL_UNKNOWN;
    for (size_t i = 0; i < stream->block_count; i++)
        if (stream->blocks[i].found.block.kind == FL_BLOCK_SPANS)
            end = fl_max(end, stream->blocks[i].found.block.last);
    return end;
}

int fl_find_meetings(const struct fl_clocked_host *host, struct fl_loader *loader,
                     struct fl_host_meetings *meetings)
{
    struct fl_stream *oldest = NULL, *newest = NULL;
    for (const struct fl_clocked_stream *at = host->streams; at; at = at->next) {
        if (end_of_spans(at->stream) == FL_UNKNOWN)
            continue;
        oldest = !oldest || at->stream->shift < oldest->shift ? at->stream : oldest;
        newest = !newest || at->stream->shift > newest->shift ? at->stream : newest;
    }
    for (size_t kind = 0; kind < FL_MEETING_KINDS; kind++)
        meetings->first[kind].count = meetings->last[kind].count = 0;
    if (!oldest || !newest)
        return 0;
    struct search search = { .found = meetings->first,
                             .from = FL_UNKNOWN,
                             .spans_left = FIRST_SPANS,
                             .first = FL_MAX_TIME,
                             .reached = -FL_MAX_TIME };
    int result = run_search(&search, oldest, loader);
    bool any = false;
    for (size_t kind = 0; kind < FL_MEETING_KINDS; kind++)
        any |= meetings->first[kind].count > 0;
    if (result || !any)
        return result;
    /* As long a time at the end should hold about as many spans. */
    search = (struct search){ .found = meetings->last,
                              .keeps_last = true,
                              .from = end_of_spans(newest) - (search.reached - search.first),
                              .spans_left = LAST_SPANS };
    result = run_search(&search, newest, loader);
    for (size_t kind = 0; search.spans_left <= 0 && kind < FL_MEETING_KINDS; kind++)
        meetings->last[kind].count = 0;
    return result;
}
