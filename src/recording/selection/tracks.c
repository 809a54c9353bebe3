/* Decides which tracks and streams a selection leaves out. */
#include <limits.h>
#include <stdio.h>
#include <strings.h>

#include "recording/selection.h"
#include "recording/selection/selector.h"

struct __attribute__((packed)) thread_key {
    const struct fl_track *process;
    int64_t tid;
};

void fl_attribute_keys(const struct fl_reader *reader, void (*take)(void *context, const char *key),
                       void *context)
{
    for (size_t i = 0; i < reader->info.track_count; i++)
        for (size_t at = 0; at < reader->tracks[i]->attrs.count; at++)
            take(context, reader->tracks[i]->attrs.items[at].key);
}

static const struct fl_track *track_at(const struct fl_stream *stream, size_t at)
{
    return &stream->catalog.entries[at]->track;
}

static const struct fl_attr *attr_of(const struct fl_track *track, const char *key)
{
    for (size_t i = 0; i < track->attrs.count; i++)
        if (strcmp(track->attrs.items[i].key, key) == 0)
            return &track->attrs.items[i];
    return NULL;
}

static bool is_of_gpu(const struct fl_track *track)
{
    return fl_track_is(track, "device") || fl_track_is(track, "device_use") ||
           fl_track_is(track, "allocator") || fl_track_is(track, "stream");
}

/* Frameworks leave out the driver's "GPU-". */
static const char *bare_uuid(const struct fl_track *track)
{
    const char *uuid = fl_attrs_text(track->attrs, "uuid", "");
    return strlen(uuid) > 4 && uuid[3] == '-' ? uuid + 4 : uuid;
}

/* Another tool's files may lack a uuid. */
static bool is_on(const struct fl_track *track, const struct fl_track *device)
{
    if (*bare_uuid(track))
        return strcasecmp(bare_uuid(device), bare_uuid(track)) == 0;
    return fl_attrs_number(track->attrs, "device") == device->id;
}

static const struct fl_track *device_of(const struct fl_stream *stream,
                                        const struct fl_track *track)
{
    if (fl_track_is(track, "device"))
        return track;
    for (size_t i = 0; i < stream->catalog.count; i++)
        if (fl_track_is(track_at(stream, i), "device") && is_on(track, track_at(stream, i)))
            return track_at(stream, i);
    return NULL;
}

static bool gpu_passes(struct fl_sieve *sieve, const struct fl_stream *stream,
                       const struct fl_track *track)
{
    const struct fl_track *device = device_of(stream, track);
    struct fl_attrs attrs = device ? device->attrs : track->attrs;
    const struct fl_track *above = device ? fl_choice_of(device)->parent : NULL;
    /* The index of a MIG instance is its card's. */
    struct fl_attrs numbered = above && fl_track_is(above, "device") ? above->attrs : attrs;
    int64_t index = fl_attrs_number(numbered, device ? "index" : "ordinal");
    bool by_uuid = fl_sieve_passes_alias(sieve, fl_attrs_text(attrs, "uuid", NULL));
    return fl_sieve_passes_attr(sieve, FL_NUMBER("", index)) || by_uuid;
}

static bool host_passes(struct fl_sieve *sieve, const char *name)
{
    char short_name[HOST_NAME_MAX + 1];
    snprintf(short_name, sizeof short_name, "%.*s", (int)strcspn(name, "."), name);
    bool by_short_name = fl_sieve_passes_alias(sieve, short_name);
    return fl_sieve_passes(sieve, name) || by_short_name;
}

static bool passes(struct fl_sieve *sieve, const struct fl_stream *stream,
                   const struct fl_track *track)
{
    if (strcmp(sieve->key, "host") == 0) {
        const char *name = fl_attrs_text(track->attrs, "name", NULL);
        return fl_track_is(track, "host") && name && host_passes(sieve, name);
    }
    if (strcmp(sieve->key, "gpu") == 0)
        return is_of_gpu(track) && gpu_passes(sieve, stream, track);
    /* A launcher's command line names its workers' script too. */
    if (strcmp(sieve->key, "command") == 0 && !fl_track_is(track, "process"))
        return false;
    const struct fl_attr *attr = attr_of(track, sieve->key);
    return attr && fl_sieve_passes_attr(sieve, *attr);
}

bool fl_sieve_is_about_tracks(const struct fl_selector *selector, const struct fl_sieve *sieve)
{
    return sieve != selector->thread && sieve != selector->scope && sieve != selector->stage &&
           sieve != selector->kernel;
}

static bool concerns(struct fl_dictionary *kinds, const struct fl_track *track, bool add)
{
    return fl_dictionary_id(kinds, track->kind, strlen(track->kind), add) != FL_NO_ID;
}

/* A filter is about the kinds of track that have its key. Of those it keeps what passes, and what
 * is above or below something that does. */
static void sift_stream(struct fl_sieve *sieve, const struct fl_stream *stream,
                        struct fl_stream_choice *chosen)
{
    struct fl_dictionary kinds = { 0 };
    bool by_gpu = strcmp(sieve->key, "gpu") == 0, any = false;
    for (size_t i = 0; i < stream->catalog.count; i++) {
        const struct fl_track *track = track_at(stream, i);
        struct fl_choice *choice = fl_choice_of(track);
        if (by_gpu ? is_of_gpu(track) : attr_of(track, sieve->key) != NULL)
            concerns(&kinds, track, true);
        choice->matches = passes(sieve, stream, track) ||
                          (choice->parent && fl_choice_of(choice->parent)->matches);
        choice->leads_to_match = choice->matches;
        any |= choice->matches;
    }
    for (size_t i = stream->catalog.count; i-- > 0;) {
        const struct fl_track *track = track_at(stream, i);
        struct fl_choice *choice = fl_choice_of(track);
        if (choice->leads_to_match && choice->parent) {
            fl_choice_of(choice->parent)->leads_to_match = true;
        } else if (!choice->leads_to_match && concerns(&kinds, track, false)) {
            choice->unwanted = true;
            chosen->some_tracks |= strcmp(sieve->key, "rank") != 0;
        }
    }
    chosen->left_out |= !any;
    fl_dictionary_free(&kinds);
}

static void sift_thread(struct fl_selector *selector, const struct fl_track *track)
{
    struct fl_choice *choice = fl_choice_of(track);
    struct thread_key key = { choice->parent, fl_attrs_number(track->attrs, "tid") };
    const char *name = fl_attrs_text(track->attrs, "name", NULL);
    if (name && fl_sieve_passes(selector->thread, name))
        selector->failed |=
            fl_dictionary_id(&selector->threads, &key, sizeof key, true) == FL_NO_ID;
    else
        choice->unwanted |= !fl_thread_passes(selector, key.process, key.tid);
}

bool fl_thread_passes(struct fl_selector *selector, const struct fl_track *process, int64_t tid)
{
    struct thread_key key = { process, tid };
    return !selector->thread || fl_sieve_passes_attr(selector->thread, FL_NUMBER("", tid)) ||
           fl_dictionary_id(&selector->threads, &key, sizeof key, false) != FL_NO_ID;
}

/* A GPU that only other processes used would look idle, or used by strangers. */
static void leave_out_others_gpus(const struct fl_stream *stream)
{
    for (size_t i = 0; i < stream->catalog.count; i++)
        fl_choice_of(track_at(stream, i))->matches = false;
    for (int wanted = 1; wanted >= 0; wanted--) {
        for (size_t i = 0; i < stream->catalog.count; i++) {
            const struct fl_track *track = track_at(stream, i);
            const struct fl_track *device = is_of_gpu(track) ? device_of(stream, track) : NULL;
            if (!device || device == track || fl_choice_of(track)->unwanted == wanted)
                continue;
            struct fl_choice *choice = fl_choice_of(device);
            choice->matches |= wanted;
            choice->left_out |= !choice->matches;
        }
    }
}

static bool is_outside(const struct fl_selector *selector, const struct fl_track *track)
{
    return fl_track_is(track, "process") &&
           (fl_attrs_number(track->attrs, "start") > selector->to ||
            fl_or(fl_attrs_number(track->attrs, "end"), INT64_MAX) < selector->from);
}

static void choose_in_stream(struct fl_selector *selector, size_t index)
{
    const struct fl_stream *stream = &selector->reader->streams[index];
    struct fl_stream_choice *chosen = &selector->streams[index];
    for (size_t i = 0; i < selector->sieve_count; i++)
        if (fl_sieve_is_about_tracks(selector, &selector->sieves[i]))
            sift_stream(&selector->sieves[i], stream, chosen);
    chosen->some_tracks |= selector->thread != NULL;
    int64_t end = selector->reader->stream_infos[index].last_time;
    for (size_t i = 0; i < stream->catalog.count; i++) {
        const struct fl_track *track = track_at(stream, i);
        struct fl_choice *choice = fl_choice_of(track);
        const struct fl_choice *above = choice->parent ? fl_choice_of(choice->parent) : NULL;
        choice->unwanted |= above && above->unwanted;
        if (selector->thread && !chosen->left_out && !choice->unwanted &&
            fl_track_is(track, "thread"))
            sift_thread(selector, track);
        choice->left_out =
            choice->unwanted || (above && above->left_out) || is_outside(selector, track);
        chosen->some_processes |= choice->unwanted && fl_track_is(track, "process");
        if (fl_track_is(track, "job"))
            end = fl_max(end, fl_attrs_number(track->attrs, "end"));
    }
    chosen->left_out |= end < selector->from || fl_or(stream->start, 0) > selector->to;
    if (chosen->some_processes)
        leave_out_others_gpus(stream);
}

void fl_choose_tracks(struct fl_selector *selector)
{
    const struct fl_reader *reader = selector->reader;
    for (size_t i = 0; i < reader->info.track_count; i++) {
        const struct fl_track *track = reader->tracks[i];
        /* Only a forged file has cycles. */
        selector->tracks[i].parent =
            track->parent < track->id ? fl_reader_track(reader, track, track->parent) : NULL;
        ((struct fl_entry *)track)->choice = &selector->tracks[i];
    }
    for (size_t i = 0; i < reader->stream_count; i++)
        choose_in_stream(selector, i);
}

bool fl_sieve_has_tracks(struct fl_selector *selector, struct fl_sieve *sieve)
{
    bool any = !fl_sieve_is_about_tracks(selector, sieve);
    for (size_t i = 0; !any && i < selector->reader->stream_count; i++) {
        const struct fl_stream *stream = &selector->reader->streams[i];
        for (size_t at = 0; !any && !selector->streams[i].left_out && at < stream->catalog.count;
             at++)
            any = !fl_choice_of(track_at(stream, at))->left_out &&
                  passes(sieve, stream, track_at(stream, at));
    }
    return any;
}
