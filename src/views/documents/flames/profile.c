/* Time by call, over a range. docs/flames.md has its shape. */
#include <stdlib.h>

#include "analysis/sample_time.h"
#include "base/clock.h"
#include "views/documents/flames/flames.h"

/* Of all threads together. Reading so many samples again takes about a tenth of a second. */
#define MOST_TIME_IN_SLOTS (2000 * (3600 * FL_SECOND))

enum {
    BUCKETS_PER_SLOT = 8
};

static void survey(struct fl_flames *flames)
{
    const struct fl_analysis *analysis = &flames->view->analysis;
    for (size_t i = 0; i < analysis->profile.stack_count; i++) {
        const struct fl_stack_time *time = &analysis->profile.stacks[i];
        if (!time->stack || !fl_measured(&time->spent, FL_BY_TIME))
            continue;
        fl_flames_process(flames, time->process)->has_data = true;
        flames->has[FL_WALL_TIME] = true;
        flames->has[FL_CPU_TIME] |= time->spent.running > 0;
    }
    struct fl_time_spent total = fl_profile_total(&analysis->profile);
    flames->only_suspects = fl_measured(&total, FL_BY_TIME) > MOST_TIME_IN_SLOTS;
    flames->has[FL_SCOPE_TIME] = analysis->scopes.totals.count || analysis->scopes.open_count;
    for (size_t i = 0; flames->has[FL_SCOPE_TIME] && i < flames->facts->run->track_count; i++) {
        const struct fl_track *track = flames->facts->run->tracks[i];
        const struct fl_process_facts *process = fl_facts_process(flames->facts, track);
        if (process && (track->open_count || fl_track_is(track, "thread")))
            fl_flames_process(flames, process)->has_data = true;
    }
}

static void book_whole(struct fl_flames *flames)
{
    const struct fl_profile *profile = &flames->view->analysis.profile;
    for (size_t i = 0; i < profile->stack_count; i++) {
        const struct fl_stack_time *time = &profile->stacks[i];
        int64_t amounts[FL_MAX_MEASURES] = {
            [FL_WALL_TIME] = fl_measured(&time->spent, FL_BY_TIME),
            [FL_CPU_TIME] = time->spent.running,
        };
        if (amounts[FL_WALL_TIME] && fl_flames_process(flames, time->process)->wanted)
            fl_flames_book(flames, time->process, 0, fl_call_of_stack(&flames->calls, time->stack),
                           amounts);
    }
}

static void take_sample(void *context, const struct fl_track *track, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    struct fl_flames *flames = context;
    struct fl_time_range period = { fl_max(sample->time - sample->weight, flames->from),
                                    fl_min(sample->time, flames->to) };
    const struct fl_process_facts *process = fl_facts_process(flames->facts, track);
    if (period.to <= period.from || !process || !fl_flames_process(flames, process)->wanted)
        return;
    struct fl_time_spent spent = fl_sample_time(process, sample, stack, sample->weight);
    int weights[FL_MAX_MEASURES] = { [FL_WALL_TIME] = 1, [FL_CPU_TIME] = spent.running > 0 };
    if (!spent.idle)
        fl_flames_spread(flames, process, fl_call_of_stack(&flames->calls, stack), period, weights,
                         false);
}

/* A stored page's slots may have blurred edges. */
static int book_slots(struct fl_flames *flames)
{
    bool *tracks = fl_flames_tracks(flames, flames->only_suspects);
    struct fl_visitor visitor = { .sample = take_sample,
                                  .context = flames,
                                  .tracks = tracks,
                                  .resolution = (fl_flames_edge(flames, 1) - flames->from) /
                                                BUCKETS_PER_SLOT };
    int result = tracks ? fl_reader_scan(flames->facts->reader, &visitor) : -ENOMEM;
    free(tracks);
    return result;
}

struct booking {
    struct fl_flames *flames;
    const struct fl_process_facts *process; /* an answer has one owner, so any of its will do */
};

static void take_sum(void *context, const struct fl_stack_sum *sum)
{
    const struct booking *booking = context;
    fl_flames_book(
        booking->flames, booking->process, 0, fl_call_of_stack(&booking->flames->calls, sum->stack),
        (int64_t[FL_MAX_MEASURES]){ [FL_WALL_TIME] = sum->wall, [FL_CPU_TIME] = sum->cpu });
}

static int book_range(struct fl_flames *flames)
{
    struct booking booking = { flames, NULL };
    bool all = true;
    for (size_t i = 0; i < flames->facts->process_count; i++) {
        all &= flames->processes[i].wanted;
        booking.process =
            flames->processes[i].wanted ? &flames->facts->processes[i] : booking.process;
    }
    struct fl_stack_times **times = &flames->kept->stack_times;
    *times = *times ? *times : fl_stack_times_begin(flames->facts);
    bool *tracks = fl_flames_tracks(flames, false);
    int result =
        *times && tracks
            ? fl_stack_times_read(*times, (struct fl_time_range){ flames->from, flames->to },
                                  all ? NULL : tracks, take_sum, &booking)
            : -ENOMEM;
    free(tracks);
    return result;
}

static int book(struct fl_flames *flames)
{
    int result = 0;
    if (flames->has[FL_WALL_TIME] && flames->whole)
        book_whole(flames);
    else if (flames->has[FL_WALL_TIME])
        result = book_range(flames);
    if (flames->has[FL_WALL_TIME] && flames->slot_count)
        result = book_slots(flames);
    return !result && flames->has[FL_SCOPE_TIME] ? fl_book_scopes(flames) : result;
}

static void write_times(const struct fl_flames *flames, struct fl_json *json)
{
    fl_json_seconds(json, "from_s", flames->from);
    fl_json_seconds(json, "to_s", flames->to);
    fl_json_flag(json, "scopes_are_totals", flames->scopes_are_totals);
}

static const struct fl_flame_kind kind = {
    .name = "profile",
    .measures = { [FL_WALL_TIME] = "wall", [FL_CPU_TIME] = "cpu", [FL_SCOPE_TIME] = "scopes" },
    .of_time = true,
    .survey = survey,
    .book = book,
    .write_times = write_times,
};

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    struct fl_time_range range = { fl_max(query->from, view->from), fl_min(query->to, view->to) };
    bool whole = range.from == view->from && range.to == view->to;
    range.to = fl_max(range.to, range.from);
    return fl_flames_answer(&kind, view, query, whole ? NULL : &range, json, error);
}

static int embed(struct fl_view *view, struct fl_page *page, size_t room)
{
    return fl_flames_embed(&kind, view, page, room);
}

const struct fl_document fl_profile_document = {
    .name = "profile",
    .answer = answer,
    .embed = embed,
    .share = 2,
    .forget = fl_flames_forget,
};
