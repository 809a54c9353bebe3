/* Spans as phases. They come in the order in which they ended, so each depth of a thread has a
 * queue: within one, that is also the order in which they began. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "formats/stormlog/export.h"

enum {
    DEEPEST = 256,
    MOST_OVERLAPS = 256,
};
#define BRIEF (10 * FL_MILLISECOND)
/* Spans that do not nest get threads of their own, with ids that no real one has. */
#define MADE_THREADS (INT64_C(1) << 40)

/* Its name follows, and then the members of its attributes. */
struct item {
    int64_t begin, end;
};

struct level {
    size_t queue;
    int64_t filled_until;
    struct item next;
    struct fl_buffer text;
    int64_t id;    /* while it is open; otherwise 0 */
    bool awaited;  /* it was entered in an earlier window, and this one has not yet shown it */
    size_t parent; /* while it is open: that level's number plus 1, or 0 */
};

struct thread {
    struct fl_feed feed;
    const struct fl_stormlog_event *state;
    const char *name;
    int64_t id;
    size_t stream;
    uint32_t track;
    bool overflows; /* from another thread */
    struct level *levels;
    size_t level_count, level_capacity;
    size_t top, entering; /* a level's number plus 1, or 0 */
    bool begun;
    struct thread *overflow;
};

static void load(struct fl_stormlog_export *export, struct level *level)
{
    if (!fl_next_item(export, level->queue, &level->next, sizeof level->next, &level->text))
        level->next = (struct item){ FL_NEVER, FL_NEVER };
}

static void advance(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct thread *thread = (struct thread *)feed;
    for (size_t i = 0; !thread->begun && i < thread->level_count; i++)
        if (!thread->levels[i].id)
            load(export, &thread->levels[i]);
    thread->begun = true;
    int64_t end = thread->top ? thread->levels[thread->top - 1].next.end : FL_NEVER;
    struct item first = { FL_NEVER, FL_NEVER };
    size_t found = 0;
    for (size_t i = thread->top; i < thread->level_count; i++) {
        if (thread->levels[i].next.begin < first.begin) {
            first = thread->levels[i].next;
            found = i + 1;
        }
    }
    thread->entering = first.end <= end ? found : 0;
    feed->time = thread->entering ? first.begin : end;
}

/* Returns its depth. */
static int put_path(struct fl_buffer *out, const struct thread *thread, bool as_json)
{
    int depth = 0;
    for (const struct level *level = thread->levels; level < thread->levels + thread->top;
         level++) {
        if (!level->id)
            continue;
        if (depth++)
            fl_buffer_puts(out, as_json ? ", " : " / ");
        (as_json ? fl_text_for_json : fl_buffer_puts)(out, level->text.data);
    }
    return depth;
}

static void put_scope(struct fl_stormlog_export *export, const struct thread *thread)
{
    const struct level *level = &thread->levels[thread->top - 1];
    const char *session = fl_buffer_text(&export->session);
    const char *attributes = level->text.data + strlen(level->text.data) + 1;
    struct fl_buffer *out = &export->scratch;
    fl_buffer_printf(out, "{\"phase_scope\": {\"action\": \"%s\", \"name\": ",
                     thread->entering ? "enter" : "exit");
    fl_text_for_json(out, level->text.data);
    fl_buffer_puts(out, ", \"path\": [");
    int depth = put_path(out, thread, true);
    fl_buffer_printf(
        out, "], \"depth\": %d, \"scope_id\": \"%s:%" PRId64 "\", \"parent_scope_id\": ", depth,
        session, level->id);
    if (level->parent)
        fl_buffer_printf(out, "\"%s:%" PRId64 "\"", session, thread->levels[level->parent - 1].id);
    else
        fl_buffer_puts(out, "null");
    fl_buffer_printf(out, ", \"thread_id\": %" PRId64 ", \"thread_name\": ", thread->id);
    fl_text_for_json(out, thread->name);
    fl_buffer_printf(out, ", \"sequence\": %" PRId64, export->sequence);
    if (*attributes)
        fl_buffer_printf(out, ", \"attributes\": {%s}", attributes);
    fl_buffer_puts(out, "}}");
}

static void write_boundary(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct thread *thread = (struct thread *)feed;
    struct level *level = &thread->levels[(thread->entering ? thread->entering : thread->top) - 1];
    export->sequence++;
    if (thread->entering) {
        level->id = export->sequence;
        level->parent = thread->top;
        thread->top = thread->entering;
    }
    struct fl_buffer *text = &export->scratch;
    fl_buffer_clear(text);
    fl_buffer_puts(text, thread->entering ? "Phase entered: " : "Phase exited: ");
    put_path(text, thread, false);
    fl_buffer_byte(text, '\0');
    size_t metadata = text->len;
    put_scope(export, thread);
    if (text->failed) {
        export->spool.failure = -ENOMEM;
        return;
    }
    struct fl_stormlog_event event = *thread->state;
    event.time = feed->time;
    event.type = thread->entering ? "phase_enter" : "phase_exit";
    event.context = text->data;
    export->emit(export, &event, text->data + metadata);
    if (!thread->entering) {
        thread->top = level->parent;
        level->id = 0;
        level->awaited = false;
        load(export, level);
    }
}

static void release(struct fl_feed *feed)
{
    struct thread *thread = (struct thread *)feed;
    for (size_t i = 0; i < thread->level_count; i++)
        fl_buffer_free(&thread->levels[i].text);
    free(thread->levels);
}

/* Only open phases are kept: the rest of what was queued lay beyond the window, and comes again. */
static void resume(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct thread *thread = (struct thread *)feed;
    const struct fl_track *track = fl_reader_track(
        export->facts->reader, &(struct fl_track){ .stream = thread->stream }, thread->track);
    thread->name = track ? fl_attrs_text(track->attrs, "name", "") : "";
    thread->begun = false;
    if (track && !thread->overflows)
        export->tracks[track->index].phases = feed;
    if (track && fl_state_of(export, track))
        thread->state = fl_state_of(export, track);
    for (size_t i = 0; i < thread->level_count; i++) {
        struct level *level = &thread->levels[i];
        level->queue = fl_spool_add(&export->spool);
        level->awaited = level->id;
        /* If it is not seen again, its end was recorded too late for the last window. */
        level->next.end = export->after;
        /* Spans that do not nest may come before it, and lie within it. */
        level->filled_until = !level->id          ? INT64_MIN
                              : thread->overflows ? FL_NEVER
                                                  : level->next.begin + 1;
    }
}

static const struct fl_feed_kind kind = { sizeof(struct thread), advance, write_boundary, release,
                                          resume };

static struct thread *add_thread(struct fl_stormlog_export *export, const struct fl_track *track,
                                 int64_t id)
{
    const struct fl_stormlog_event *state = fl_state_of(export, track);
    struct thread *thread = state ? fl_add_feed(export, &kind, FL_ORDER_PHASES) : NULL;
    if (!thread)
        return NULL;
    thread->state = state;
    thread->name = fl_attrs_text(track->attrs, "name", "");
    thread->id = fl_or(id, MADE_THREADS + export->feeds_made);
    thread->stream = track->stream;
    thread->track = track->id;
    return thread;
}

/* The level, if a span that begins at `begin` can follow those in it. */
static struct level *room_in(struct fl_stormlog_export *export, struct thread *thread, size_t depth,
                             int64_t begin)
{
    if (!FL_RESERVE(thread->levels, thread->level_capacity, depth + 1)) {
        export->spool.failure = -ENOMEM;
        return NULL;
    }
    while (thread->level_count <= depth)
        thread->levels[thread->level_count++] =
            (struct level){ .queue = fl_spool_add(&export->spool), .filled_until = INT64_MIN };
    return thread->levels[depth].filled_until <= begin ? &thread->levels[depth] : NULL;
}

static struct level *place(struct fl_stormlog_export *export, const struct fl_track *track,
                           const struct fl_span *span)
{
    struct fl_feed **own = &export->tracks[track->index].phases;
    if (!*own)
        *own = (struct fl_feed *)add_thread(export, track, fl_attrs_number(track->attrs, "tid"));
    struct thread *thread = (struct thread *)*own;
    if (!thread || span->depth >= DEEPEST)
        return NULL;
    struct level *level =
        span->flags & FL_SPAN_FREE ? NULL : room_in(export, thread, span->depth, span->begin);
    for (int tries = 0; !level && thread && tries < MOST_OVERLAPS; tries++) {
        if (!thread->overflow)
            thread->overflow = add_thread(export, track, FL_UNKNOWN);
        thread = thread->overflow;
        if (thread)
            thread->overflows = true;
        level = thread ? room_in(export, thread, 0, span->begin) : NULL;
    }
    return level;
}

static void put_attributes(struct fl_buffer *out, struct fl_attrs attrs)
{
    static const char prefix[] = "meta.";
    size_t start = out->len;
    for (const struct fl_attr *attr = attrs.items; attr && attr < attrs.items + attrs.count;
         attr++) {
        if (!fl_starts_with(attr->key, prefix))
            continue;
        fl_buffer_puts(out, out->len > start ? ", " : "");
        fl_text_for_json(out, attr->key + strlen(prefix));
        fl_buffer_puts(out, ": ");
        if (attr->type == FL_ATTR_TEXT)
            fl_text_for_json(out, attr->text);
        else if (attr->type == FL_ATTR_FLAG)
            fl_buffer_puts(out, attr->number ? "true" : "false");
        else if (attr->type == FL_ATTR_REAL)
            fl_json_print(out, &(struct fl_json_value){ .type = FL_JSON_REAL,
                                                        .real = fl_number_to_real(attr->number) });
        else
            fl_buffer_printf(out, "%" PRId64, attr->number);
    }
}

/* The level in which an earlier window entered this span, or NULL. */
static struct level *find_entered(const struct fl_stormlog_export *export,
                                  const struct fl_track *track, const struct fl_span *span,
                                  const char *name)
{
    for (struct thread *thread = (struct thread *)export->tracks[track->index].phases; thread;
         thread = thread->overflow) {
        size_t depth = thread->overflows ? 0 : span->depth;
        struct level *level = depth < thread->level_count ? &thread->levels[depth] : NULL;
        if (level && level->awaited && level->next.begin == span->begin &&
            strcmp(fl_buffer_text(&level->text), name) == 0)
            return level;
    }
    return NULL;
}

static void put_texts(struct fl_buffer *text, const char *name, struct fl_attrs attrs)
{
    fl_buffer_clear(text);
    fl_buffer_append(text, name, strlen(name) + 1);
    put_attributes(text, attrs);
}

/* Its duration is FL_NEVER if it is open. */
static void queue_span(struct fl_stormlog_export *export, const struct fl_track *track,
                       const struct fl_span *span, const char *name, struct fl_attrs attrs)
{
    struct item item = { span->begin, span->duration == FL_NEVER
                                          ? FL_NEVER
                                          : fl_saturated_sum(span->begin, span->duration) };
    struct level *level =
        item.begin <= export->after ? find_entered(export, track, span, name) : NULL;
    if (level) {
        level->awaited = false;
        level->filled_until = level->next.end = item.end;
        put_texts(&level->text, name, attrs);
        if (level->text.failed)
            export->spool.failure = -ENOMEM;
        return;
    }
    if (item.end <= export->after || item.begin > export->until)
        return;
    if (span->duration >= BRIEF || export->brief_spans-- > 0)
        level = place(export, track, span);
    if (!level) {
        export->spans_left_out++;
        return;
    }
    put_texts(&export->scratch, name, attrs);
    fl_queue_item(export, level->queue, &item, sizeof item, &export->scratch);
    level->filled_until = item.end;
    export->expected += 2;
}

void fl_queue_spans(struct fl_stormlog_export *export, const struct fl_spans *spans)
{
    for (size_t i = 0, next = 0; i < spans->count; i++) {
        struct fl_attrs attrs = { 0 };
        if (next < spans->attrs_count && spans->attrs[next].span == i)
            attrs = spans->attrs[next++].attrs;
        const struct fl_span *span = &spans->items[i];
        queue_span(export, spans->track, span, spans->scopes[span->scope].name, attrs);
    }
}

void fl_queue_open_spans(struct fl_stormlog_export *export, const struct fl_track *track)
{
    for (size_t i = 0; i < track->open_count; i++) {
        const struct fl_open_span *open = &track->open[i];
        struct fl_span span = {
            .begin = open->begin, .duration = FL_NEVER, .depth = open->depth, .flags = open->flags
        };
        queue_span(export, track, &span, open->scope.name, (struct fl_attrs){ 0 });
    }
}
