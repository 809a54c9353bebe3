#include "recorder/alerts/memory_watch.h"

#define FIRST_REST (60 * FL_SECOND)
#define HYSTERESIS_PARTS 10
#define SHORTEST_PAUSE (4 * FL_MILLISECOND)
/* Extra samples take no more than one part in so many of our time. */
#define PAUSE_PER_COST 4
#define SPEED_MEMORY (100 * FL_MILLISECOND)
#define RECENT FL_SECOND
#define LASTING (4 * RECENT)
#define SUDDEN_TIMES 4
/* To leave the job this long, the critical threshold comes down by up to one part in so many. */
#define LEAST_NOTICE_SECONDS 0.25
#define EARLY_PARTS 20

/* The process that does at least half of the job's growing, or NULL. */
static const struct fl_member *find_grower(const struct fl_memory_watch *watch,
                                           const struct fl_forecast *forecast)
{
    const struct fl_tree *tree = &watch->sampler->tree;
    const struct fl_member *grower = NULL;
    int64_t half = forecast->bytes_per_s / 2, fastest = half, all = 0, its = 0;
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *member = tree->members[i];
        const struct fl_growth_marks *marks = &member->growth;
        int64_t rate = fl_growth_marks_rate(marks, watch->time, member->own, forecast->span);
        int64_t lasting =
            fl_max(fl_growth_marks_lasting_rate(marks, watch->time, forecast->span), 0);
        all += lasting;
        if (rate > fastest) {
            fastest = rate;
            its = lasting;
            grower = member;
        }
    }
    /* One allocation at the end is no part of a trend that the others explain. */
    return its > half || all - its < half ? grower : NULL;
}

static void name_growing_place(struct fl_buffer *text, const struct fl_member *member)
{
    struct fl_buffer place = { 0 };
    if (fl_intake_growing_place(member, &place))
        fl_buffer_printf(text, ", at %s", fl_buffer_text(&place));
    fl_buffer_free(&place);
}

static void give_forecast(struct fl_memory_watch *watch, const struct fl_forecast *forecast)
{
    const struct fl_gauge *gauge = &watch->gauge;
    const struct fl_member *grower = find_grower(watch, forecast);
    if (watch->forecast_at && (!grower || watch->time - forecast->span < watch->forecast_at))
        return;
    struct fl_buffer text = { 0 };
    fl_buffer_puts(&text, "warning: at this rate, memory will reach ");
    fl_gauge_name_limit(&text, gauge);
    fl_buffer_printf(&text, " in about %s: the job has grown %s/s for %s, to %s",
                     fl_duration(forecast->time_left).text, fl_size(forecast->bytes_per_s).text,
                     fl_duration(forecast->span).text, fl_size(gauge->job).text);
    if (grower) {
        fl_buffer_puts(&text, ", most of it in ");
        fl_name_member(&text, grower);
        name_growing_place(&text, grower);
    }
    fl_herald_alert(watch->herald, "trend", fl_buffer_text(&text),
                    FL_ATTRS(FL_NUMBER("bytes", gauge->job), FL_NUMBER("limit", gauge->limit),
                             FL_NUMBER("bytes_per_s", forecast->bytes_per_s),
                             FL_NUMBER("time_left", forecast->time_left),
                             FL_NUMBER("pid", grower ? grower->process.pid : FL_UNKNOWN)));
    fl_buffer_free(&text);
    watch->forecast_at = watch->time;
    watch->grower_named = grower != NULL;
}

static void follow_trend(struct fl_memory_watch *watch)
{
    const struct fl_gauge *gauge = &watch->gauge;
    struct fl_forecast forecast;
    fl_trend_add(&watch->trend, watch->time, gauge->job);
    if (gauge->limit &&
        fl_trend_forecast(&watch->trend, gauge->limit, gauge->limit - gauge->used, &forecast))
        give_forecast(watch, &forecast);
}

/* The member that has grown fastest just now, if faster than `*fastest`; else NULL. With `lasting`,
 * only what it also did before counts. */
static const struct fl_member *find_fastest(const struct fl_memory_watch *watch, bool lasting,
                                            int64_t *fastest)
{
    const struct fl_tree *tree = &watch->sampler->tree;
    const struct fl_member *found = NULL;
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *member = tree->members[i];
        int64_t rate = fl_growth_marks_rate(&member->growth, watch->time, member->own, RECENT);
        if (lasting)
            rate =
                fl_min(rate, fl_growth_marks_lasting_rate(&member->growth, watch->time, LASTING));
        if (rate > *fastest) {
            *fastest = rate;
            found = member;
        }
    }
    return found;
}

/* Names the one that grows fastest, if that is fast; else the largest. A sudden rise may be one
 * allocation, so it is not called growth, and does not hide another's. */
static const struct fl_member *describe_holder(struct fl_buffer *text,
                                               const struct fl_memory_watch *watch)
{
    const struct fl_tree *tree = &watch->sampler->tree;
    int64_t lasting = watch->gauge.job / 100, recent = lasting;
    const struct fl_member *grower = find_fastest(watch, true, &lasting);
    const struct fl_member *riser = find_fastest(watch, false, &recent);
    const struct fl_member *holder = tree->root;
    for (size_t i = 0; i < tree->count; i++)
        holder = tree->members[i]->own > holder->own ? tree->members[i] : holder;
    bool sudden = riser && (!grower || recent / SUDDEN_TIMES > lasting);
    holder = sudden ? riser : grower ? grower : holder;
    fl_name_member(text, holder);
    fl_buffer_printf(text, " holds %s", fl_size(holder->own).text);
    if (sudden)
        fl_buffer_printf(text, ", of which it has just taken %s",
                         fl_size(holder->own - holder->growth.older[0].bytes).text);
    else if (grower)
        fl_buffer_puts(text, " and grows");
    if (sudden || grower)
        name_growing_place(text, holder);
    if (sudden && grower && grower != holder) {
        fl_buffer_puts(text, "; ");
        fl_name_member(text, grower);
        fl_buffer_puts(text, " keeps growing");
        name_growing_place(text, grower);
    }
    return holder;
}

static void describe_level(struct fl_buffer *text, const struct fl_gauge *gauge,
                           struct fl_threshold threshold)
{
    if (threshold.bytes) {
        fl_buffer_printf(text, "memory is at %s, past the threshold of %s",
                         fl_size(gauge->job).text, fl_size(threshold.bytes).text);
        return;
    }
    fl_buffer_printf(text, "memory is at %s, %.0f%% of ", fl_size(gauge->used).text,
                     fl_percent(gauge->used, gauge->limit));
    fl_gauge_name_limit(text, gauge);
    if (gauge->job < gauge->used / 4 * 3)
        fl_buffer_printf(text, ", and %s of that is the job's", fl_size(gauge->job).text);
}

static void announce(struct fl_memory_watch *watch, const char *kind, struct fl_threshold threshold,
                     const struct fl_action *action)
{
    const struct fl_gauge *gauge = &watch->gauge;
    struct fl_buffer text = { 0 };
    fl_buffer_printf(&text, "%s: ", kind);
    describe_level(&text, gauge, threshold);
    fl_buffer_puts(&text, "; ");
    const struct fl_member *holder = describe_holder(&text, watch);
    struct fl_occasion occasion = {
        .option = "--on-critical",
        .kind = kind,
        .text = fl_buffer_text(&text),
        .member = holder,
        .bytes = threshold.bytes ? gauge->job : gauge->used,
        .limit = gauge->limit ? gauge->limit : FL_UNKNOWN,
        .stalled_for = FL_UNKNOWN,
    };
    fl_herald_alert(watch->herald, kind, occasion.text,
                    FL_ATTRS(FL_NUMBER("bytes", occasion.bytes), FL_NUMBER("limit", occasion.limit),
                             FL_NUMBER("pid", holder->process.pid)));
    if (action)
        fl_actions_take(watch->actions, action, &occasion);
    fl_buffer_free(&text);
}

/* Only for growth that has lasted: one large allocation says nothing of the next. */
static int64_t head_start(const struct fl_memory_watch *watch, struct fl_threshold threshold)
{
    const struct fl_gauge *gauge = &watch->gauge;
    struct fl_growth_mark older = watch->growth.older[0], newer = watch->growth.newer[0];
    if (threshold.bytes || !gauge->limit || newer.time <= older.time || watch->time < RECENT)
        return 0;
    double before = (double)(newer.bytes - older.bytes) / fl_seconds(newer.time - older.time);
    double needed = (before < watch->speed ? before : watch->speed) * LEAST_NOTICE_SECONDS;
    double margin = (double)gauge->limit * (100 - threshold.percent) / 100;
    return fl_min(fl_max((int64_t)(needed - margin), 0), gauge->limit / EARLY_PARTS);
}

static bool trips(const struct fl_memory_watch *watch, struct fl_latch *latch,
                  struct fl_threshold threshold, int64_t early)
{
    const struct fl_gauge *gauge = &watch->gauge;
    int64_t distance = fl_gauge_distance(gauge, threshold);
    if (distance <= (threshold.bytes ? gauge->job : gauge->used) / HYSTERESIS_PARTS)
        latch->high_at = watch->time;
    else if (watch->time - latch->high_at >= latch->rest)
        latch->fired = false;
    if (latch->fired || distance > early || !(threshold.bytes || fl_gauge_concerns_job(gauge)))
        return false;
    latch->fired = true;
    latch->rest = fl_max(2 * latch->rest, FIRST_REST);
    return true;
}

/* To the nearest threshold that is yet to fire. */
static int64_t distance_to_next(const struct fl_memory_watch *watch)
{
    const struct fl_alert_settings *settings = &watch->herald->options->alerts;
    const struct fl_gauge *gauge = &watch->gauge;
    return fl_min(watch->warning.fired ? INT64_MAX : fl_gauge_distance(gauge, settings->warning),
                  watch->critical.fired ? INT64_MAX : fl_gauge_distance(gauge, settings->critical));
}

/* It fades, but not at once: a job that was off the CPU for a moment has not stopped growing. */
static void follow_speed(struct fl_memory_watch *watch, int64_t growth, int64_t elapsed)
{
    double speed = (double)growth / fl_seconds(fl_max(elapsed, SHORTEST_PAUSE));
    double faded = watch->speed / (1 + (double)elapsed / (double)SPEED_MEMORY);
    watch->speed = speed > faded ? speed : faded;
}

/* Samples again halfway to the next threshold, if that comes before the regular sample. */
static void plan_sample(struct fl_memory_watch *watch)
{
    int64_t distance = distance_to_next(watch);
    if (watch->speed <= 0 || distance <= 0)
        return;
    double halfway = (double)distance / watch->speed * FL_SECOND / 2;
    int64_t interval = watch->herald->options->interval;
    if (halfway >= (double)interval / 2)
        return;
    int64_t cost = fl_session_now(watch->sampler->session) - watch->time;
    int64_t pause = fl_max((int64_t)halfway, fl_max(SHORTEST_PAUSE, cost * PAUSE_PER_COST));
    fl_session_want_sample(watch->sampler->session, watch->time + pause);
}

void fl_memory_watch_update(struct fl_memory_watch *watch)
{
    const struct fl_alert_settings *settings = &watch->herald->options->alerts;
    struct fl_sampler *sampler = watch->sampler;
    if (sampler->sampled_at == watch->time || !sampler->tree.root)
        return;
    int64_t elapsed = sampler->sampled_at - watch->time, before = watch->gauge.job;
    bool first = !watch->time;
    watch->time = sampler->sampled_at;
    watch->gauge = fl_gauge_read(sampler);
    watch->usage = watch->gauge.level ? watch->gauge.level->row[FL_CGROUP_USAGE] : FL_UNKNOWN;
    if (sampler->tree.root->ended)
        return;
    for (size_t i = 0; i < sampler->tree.count; i++) {
        struct fl_member *member = sampler->tree.members[i];
        fl_growth_marks_add(&member->growth, watch->time, member->own);
    }
    fl_growth_marks_add(&watch->growth, watch->time, watch->gauge.job);
    if (!first)
        follow_speed(watch, watch->gauge.job - before, elapsed);
    if (!watch->grower_named) /* the first may have been of all ranks' loading */
        follow_trend(watch);
    if (trips(watch, &watch->warning, settings->warning, 0))
        announce(watch, "warning", settings->warning, NULL);
    if (trips(watch, &watch->critical, settings->critical, head_start(watch, settings->critical)))
        announce(watch, "critical", settings->critical, &settings->on_critical);
    if (!watch->rehearsed && (watch->forecast_at || watch->warning.fired)) {
        watch->rehearsed = true;
        if (!watch->critical.fired)
            fl_actions_rehearse(watch->actions, &settings->on_critical, "--on-critical");
    }
    plan_sample(watch);
}

bool fl_memory_watch_wants_sample(struct fl_memory_watch *watch)
{
    const struct fl_action *action = &watch->herald->options->alerts.on_critical;
    int64_t distance = distance_to_next(watch);
    if (distance == INT64_MAX)
        return false;
    if (watch->usage != FL_UNKNOWN && distance > 0 &&
        fl_cgroup_usage(&watch->gauge.level->files) >= watch->usage + distance / 2)
        return true;
    /* Growth that pushes out page cache, or that no cgroup counts, shows only in a sample. */
    return (action->signal || action->command) &&
           fl_session_now(watch->sampler->session) - watch->time >= RECENT;
}
