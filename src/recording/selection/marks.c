/* Marks in a window, and of some processes. */
#include <stdlib.h>

#include "base/clock.h"
#include "recording/clocks/drift.h"
#include "recording/selection/selector.h"

#define LONGEST_DUMP (60 * FL_SECOND)

enum {
    MOST_LASTING = 1024
};

static struct fl_mark unpack(const struct fl_lasting_mark *lasting, int64_t time,
                             struct fl_attr items[static FL_MAX_ATTRS])
{
    struct fl_cursor in = fl_cursor_over(&lasting->stored);
    const char *name = fl_get_text(&in);
    return (struct fl_mark){ lasting->track, time, name, fl_get_attrs(&in, items, 0) };
}

static bool same_subject(const struct fl_lasting_mark *lasting, const struct fl_mark *mark)
{
    struct fl_attr items[FL_MAX_ATTRS];
    if (lasting->track != mark->track)
        return false;
    struct fl_mark earlier = unpack(lasting, 0, items);
    return strcmp(earlier.name, mark->name) == 0 &&
           strcmp(fl_attrs_text(earlier.attrs, "source", ""),
                  fl_attrs_text(mark->attrs, "source", "")) == 0;
}

/* A silence, or a source's trouble, holds until the next mark about it. */
static void remember(void *context, const struct fl_mark *mark)
{
    struct fl_pass *pass = context;
    struct fl_stream_choice *choice = pass->choice;
    bool silence = strcmp(mark->name, "silence") == 0;
    /* Stacks are taken shortly before the mark that refers to them. */
    if (silence && mark->time >= pass->selector->from && mark->time <= pass->selector->to &&
        fl_attrs_number(mark->attrs, "grade") > 0)
        choice->dump = fl_or(choice->dump, fl_attrs_number(mark->attrs, "dump"));
    if (mark->time >= pass->selector->from || fl_choice_of(mark->track)->left_out ||
        (!silence && strcmp(mark->name, "health") != 0))
        return;
    for (size_t i = 0; i < choice->mark_count; i++) {
        if (same_subject(&choice->marks[i], mark)) {
            fl_buffer_free(&choice->marks[i].stored);
            choice->marks[i] = choice->marks[--choice->mark_count];
            break;
        }
    }
    bool lasts = silence ? fl_attrs_number(mark->attrs, "grade") > 0
                         : strcmp(fl_attrs_text(mark->attrs, "state", ""), "healthy") != 0;
    if (silence)
        choice->dump = lasts ? fl_attrs_number(mark->attrs, "dump") : FL_UNKNOWN;
    if (!lasts || choice->mark_count == MOST_LASTING ||
        !FL_RESERVE(choice->marks, choice->mark_capacity, choice->mark_count + 1))
        return;
    struct fl_lasting_mark *lasting = &choice->marks[choice->mark_count++];
    *lasting = (struct fl_lasting_mark){ .track = mark->track };
    fl_put_text(&lasting->stored, mark->name);
    fl_put_attrs(&lasting->stored, mark->attrs);
    pass->selector->failed |= lasting->stored.failed;
}

static bool is_later(const void *context, size_t at, const struct fl_block *block)
{
    (void)at;
    const struct fl_pass *pass = context;
    return fl_stream_run_time(pass->stream, block->first) > pass->selector->from + LONGEST_DUMP;
}

void fl_marks_find_lasting(struct fl_pass *pass)
{
    fl_pass_scan(pass, &(struct fl_visitor){ .mark = remember, .context = pass },
                 (struct fl_block_test){ is_later, pass });
}

void fl_marks_begin(struct fl_pass *pass)
{
    struct fl_attr items[FL_MAX_ATTRS];
    for (size_t i = 0; i < pass->choice->mark_count; i++) {
        struct fl_mark mark = unpack(&pass->choice->marks[i], pass->selector->from, items);
        fl_marks_take(pass, &mark);
    }
}

/* The process that a mark of the job, its host or a cgroup is about; or NULL. A counted kill goes
 * with the nearest death, so that it is never pinned on a process that only followed it. */
static const struct fl_track *subject_of(const struct fl_pass *pass, const struct fl_mark *mark)
{
    bool counted = strcmp(mark->name, "oom_counter") == 0;
    int64_t pid = fl_attrs_number(mark->attrs, "pid"), nearest = INT64_MAX;
    const struct fl_track *subject = NULL;
    const struct fl_catalog *catalog = &pass->stream->catalog;
    for (size_t i = 0; (counted || pid != FL_UNKNOWN) && i < catalog->count; i++) {
        const struct fl_track *track = &catalog->entries[i]->track;
        struct fl_attrs attrs = track->attrs;
        if (!fl_track_is(track, "process"))
            continue;
        int64_t death = fl_or(fl_attrs_number(attrs, "dying"), fl_attrs_number(attrs, "end"));
        if (!counted && fl_attrs_number(attrs, "pid") == pid &&
            (!subject || fl_attrs_number(attrs, "start") <= mark->time))
            subject = track;
        if (counted && death != FL_UNKNOWN && fl_attrs_number(attrs, "exit_code") == FL_UNKNOWN &&
            llabs(fl_clamp_time(death) - mark->time) < nearest) {
            nearest = llabs(fl_clamp_time(death) - mark->time);
            subject = track;
        }
    }
    return subject;
}

void fl_marks_take(void *context, const struct fl_mark *mark)
{
    const struct fl_pass *pass = context;
    struct fl_selector *selector = pass->selector;
    if (mark->time < selector->from || mark->time > selector->to ||
        fl_choice_of(mark->track)->left_out)
        return;
    const struct fl_track *subject = pass->choice->some_processes ? subject_of(pass, mark) : NULL;
    if (subject && fl_choice_of(subject)->unwanted)
        return;
    struct fl_mark kept = *mark;
    struct fl_attr items[FL_MAX_ATTRS];
    if (strcmp(mark->name, "silence") == 0) { /* its stacks are moved into the window */
        kept.attrs.items = memcpy(items, mark->attrs.items, mark->attrs.count * sizeof *items);
        for (size_t i = 0; i < kept.attrs.count; i++)
            if (strcmp(items[i].key, "dump") == 0)
                items[i].number = fl_max(items[i].number, selector->from);
    }
    pass->visitor->mark(pass->visitor->context, &kept);
}
