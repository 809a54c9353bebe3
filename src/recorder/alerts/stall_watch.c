#include "recorder/alerts/stall_watch.h"

#include "sources/activity.h"

/* A young job is looked at more often: it may be all the life that it has. */
#define YOUTH (10 * FL_SECOND)
#define YOUNG_LOOK_PERIOD (200 * FL_MILLISECOND)
#define LOOK_PERIOD (500 * FL_MILLISECOND)
#define FIRST_SURVEY (900 * FL_MILLISECOND)
#define SURVEY_PERIOD (900 * FL_MILLISECOND)
#define LONGEST_SURVEY_PERIOD (10 * FL_SECOND)
/* We were stopped, frozen or starved for this long, and so perhaps was the job. */
#define ABSENCE (3 * FL_SECOND)
#define OVERDUE (60 * FL_SECOND)
#define OVERDUE_STEPS 100
#define SHORTEST_REFRESH (2500 * FL_MILLISECOND)
#define LONGEST_REFRESH (120 * FL_SECOND)

static void mark(struct fl_stall_watch *watch, enum fl_stall_grade grade, int64_t gap)
{
    struct fl_session *session = watch->sampler->session;
    struct fl_silence *silence = &watch->silence;
    silence->marked = grade;
    fl_writer_mark(
        session->writer, session->job, fl_session_now(session), "silence",
        FL_ATTRS(FL_NUMBER("grade", grade),
                 FL_TIME("since", grade ? silence->entered[FL_STALL_UNCLEAR] : FL_UNKNOWN),
                 FL_TIME("dump", grade ? silence->dumped_at : FL_UNKNOWN),
                 FL_TIME("still", grade ? fl_still_since(&silence->stillness) : FL_UNKNOWN),
                 FL_NUMBER("step", gap ? gap : FL_UNKNOWN)));
    watch->herald->news = true;
}

static void note_progress(struct fl_stall_watch *watch, int64_t now)
{
    struct fl_silence *silence = &watch->silence;
    struct fl_stall_episode *episode = &watch->episode;
    /* What our own action stirs up says nothing of the job's habits. */
    for (int grade = FL_STALL_UNCLEAR; grade < FL_STALL_GRADES && !episode->acted; grade++)
        if (silence->entered[grade])
            fl_patience_learn(&watch->patience, grade, now - silence->entered[grade], now);
    if (silence->marked)
        mark(watch, FL_STALL_NONE, 0);
    *silence = (struct fl_silence){ .since = now };
    if (episode->warned)
        fl_stall_note_stirring(watch, now);
}

static bool runs_new_code(const struct fl_tree *tree, int64_t since)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *member = tree->members[i];
        if (member->motion.busy && !member->ended && member->stacks.seen.novel_at > since)
            return true;
    }
    return false;
}

static void look(struct fl_stall_watch *watch, int64_t now)
{
    struct fl_silence *silence = &watch->silence;
    struct fl_motion *motion = &watch->motion;
    struct fl_tree *tree = &watch->sampler->tree;
    int64_t before = motion->time;
    fl_motion_look(motion, tree, now, !fl_pulses_fresh(&watch->pulses) || silence->since < before);
    enum fl_heard heard =
        fl_pulses_review(&watch->pulses, now, motion->moved_after, motion->moved_by);
    if (now - before > ABSENCE) {
        *silence = (struct fl_silence){ .since = now, .marked = silence->marked };
    } else if (heard == FL_HEARD_PROGRESS || motion->progress || runs_new_code(tree, before)) {
        note_progress(watch, now);
    } else {
        silence->murmur |= heard == FL_HEARD_MURMUR || motion->side_io;
        silence->busy_at = motion->busy ? now : silence->busy_at;
    }
}

static void set_grade(struct fl_silence *silence, enum fl_stall_grade grade, int64_t moved_at)
{
    int64_t from = fl_max(silence->judged_at, silence->since);
    for (enum fl_stall_grade at = FL_STALL_UNCLEAR; at < FL_STALL_GRADES; at++) {
        if (at > grade)
            silence->entered[at] = 0;
        else if (!silence->entered[at])
            silence->entered[at] =
                grade == FL_STALL_CERTAIN ? fl_max(from, fl_max(moved_at, silence->busy_at)) : from;
    }
    silence->grade = grade;
}

/* Which deadlines have passed: a grade's own, or those of any below it. */
struct due {
    bool dump, pause, refresh, warn, act;
};

static struct due find_due(const struct fl_stall_watch *watch, int64_t gap)
{
    const struct fl_silence *silence = &watch->silence;
    int64_t now = watch->motion.time;
    struct due due = { 0 };
    for (enum fl_stall_grade grade = FL_STALL_UNCLEAR; grade <= silence->grade; grade++) {
        struct fl_deadlines deadlines = fl_patience_deadlines(&watch->patience, grade, gap, now);
        int64_t length = now - silence->entered[grade];
        due.dump |= length >= deadlines.dump && !silence->dumped_at;
        due.pause |= length >= deadlines.pause && silence->ranks_run && !silence->ranks_paused;
        due.warn |= length >= deadlines.warn && !watch->episode.warned;
        due.act |= length >= deadlines.act && !watch->episode.acted && fl_stall_has_action(watch);
    }
    /* Ranks that print nothing are silent while they work too, so their stacks grow stale. */
    if (silence->unheard && silence->dumped_at) {
        int64_t period =
            fl_min(fl_max(SHORTEST_REFRESH, (now - silence->since) / 4), LONGEST_REFRESH);
        due.refresh = now - silence->dumped_at >=
                      (fl_stillness_is_near(&silence->stillness) ? SHORTEST_REFRESH : period);
    }
    due.dump |= due.pause || due.refresh;
    return due;
}

static uint64_t our_signals(const struct fl_alert_settings *settings)
{
    int on_hang = settings->on_hang.signal, on_critical = settings->on_critical.signal;
    return (on_hang ? FL_SIGNAL_BIT(on_hang) : 0) | (on_critical ? FL_SIGNAL_BIT(on_critical) : 0);
}

static bool has_engaged_rank(const struct fl_scene *scene)
{
    for (int posture = 0; posture < FL_POSTURES; posture++)
        if (posture != FL_POSTURE_OPEN && scene->principals[posture])
            return true;
    return false;
}

static enum fl_stall_grade grade_of(const struct fl_stall_watch *watch,
                                    const struct fl_scene *scene)
{
    enum fl_stall_grade grade = fl_grade_scene(scene);
    /* What looks like work, sleep or idling may be what other ranks wait for: it needs stacks. */
    bool awaited = scene->distant || (scene->ranks && scene->rhythm && has_engaged_rank(scene));
    if (!watch->patience.timeout)
        return grade || !awaited ? grade : FL_STALL_UNCLEAR;
    return fl_scene_is_idle(scene) ? FL_STALL_NONE : grade ? grade : FL_STALL_UNCLEAR;
}

static bool has_idle_rank(const struct fl_scene *scene)
{
    for (int posture = 0; posture < FL_POSTURES; posture++)
        if (posture != FL_POSTURE_BUSY && scene->principals[posture])
            return true;
    return false;
}

/* A stack does not show what a bare poll waits for. */
static void note_servers(const struct fl_stall_watch *watch, int64_t now)
{
    const struct fl_tree *tree = &watch->sampler->tree;
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i]->motion.in_scene &&
            fl_surveyed_bonds(tree->members[i])->awaits_clients)
            fl_writer_annotate(tree->session->writer, tree->members[i]->track,
                               FL_ATTRS(FL_TIME("awaited_clients", now)));
}

static void judge(struct fl_stall_watch *watch, const struct fl_pulse *rhythm, int64_t gap)
{
    struct fl_silence *silence = &watch->silence;
    struct fl_scene scene;
    int64_t now = watch->motion.time;
    struct fl_scene_notes notes = fl_scene_survey(
        &scene, &watch->sampler->tree, rhythm, our_signals(&watch->herald->options->alerts), now);
    if (scene.joins && silence->murmur) { /* that was no heartbeat, but the job's work */
        note_progress(watch, now);
        return;
    }
    scene.overdue = now - silence->since >= fl_max(OVERDUE, OVERDUE_STEPS * gap);
    enum fl_stall_grade before = silence->grade;
    set_grade(silence, notes.paused ? FL_STALL_NONE : grade_of(watch, &scene), notes.moved_at);
    silence->judged_at = now;
    silence->ranks_run = (scene.ranks || scene.distant) && scene.principals[FL_POSTURE_BUSY];
    silence->unheard = !rhythm && (scene.distant || (silence->ranks_run && has_idle_rank(&scene)));
    silence->unheard |= silence->ranks_run && fl_native_ranks_run(&watch->sampler->tree);
    if (notes.paused) /* a job that is stopped while it hangs still hangs */
        return;
    /* Stacks from when it was only slow would name the wrong line. */
    if (!silence->grade || (before == FL_STALL_UNCLEAR && silence->grade > before &&
                            silence->marked <= FL_STALL_UNCLEAR))
        silence->dumped_at = 0;
    struct due due = find_due(watch, gap);
    if (due.dump) {
        silence->dumped_at = now;
        note_servers(watch, now);
        silence->ranks_paused |= due.pause || (due.refresh && !gap);
        fl_stack_sampler_dump(watch->sampler->stacks, now, silence->ranks_paused || due.refresh);
    }
    if (due.dump || (silence->dumped_at ? silence->grade > silence->marked
                                        : silence->marked && !silence->grade))
        mark(watch, silence->grade, gap);
    due.act &= !due.dump; /* the stacks come first */
    if (due.warn || due.act)
        fl_stall_raise_alarm(watch, &scene, notes.suspect, gap, due.act);
}

static bool wants_survey(const struct fl_stall_watch *watch, int64_t gap)
{
    const struct fl_silence *silence = &watch->silence;
    const struct fl_motion *motion = &watch->motion;
    int64_t now = motion->time, length = now - silence->since;
    int64_t first = fl_min(fl_max(FIRST_SURVEY, 2 * gap), LONGEST_SURVEY_PERIOD);
    if (!silence->surveyed_at)
        return length >= (watch->patience.timeout ? fl_min(first, watch->patience.timeout) : first);
    struct due due = find_due(watch, gap);
    if (due.dump || due.warn || due.act)
        return true;
    /* What has not run is where it was. */
    int64_t period = fl_min(fl_max(SURVEY_PERIOD, length / 2), LONGEST_SURVEY_PERIOD);
    if (motion->busy && !silence->grade) /* it only computes, until it calms */
        period = LONGEST_SURVEY_PERIOD;
    bool calmed = !motion->busy && silence->busy_at >= silence->surveyed_at;
    return motion->ran_at > silence->surveyed_at &&
           (calmed || now - silence->surveyed_at >= period);
}

static void compare_dump(struct fl_stall_watch *watch, int64_t gap)
{
    struct fl_silence *silence = &watch->silence;
    int64_t before = fl_still_since(&silence->stillness);
    fl_stillness_compare(&silence->stillness, &watch->sampler->tree, silence->dumped_at);
    if (silence->marked && fl_still_since(&silence->stillness) != before)
        mark(watch, silence->marked, gap);
}

void fl_stall_watch_tick(struct fl_stall_watch *watch)
{
    struct fl_sampler *sampler = watch->sampler;
    struct fl_silence *silence = &watch->silence;
    int64_t now = fl_session_now(sampler->session);
    bool looks = now >= watch->next_look;
    if ((!looks && !silence->surveying) || !sampler->tree.root || sampler->tree.root->ended)
        return;
    if (looks) {
        watch->next_look =
            now - sampler->session->tick / 2 +
            (now < YOUTH || watch->patience.timeout ? YOUNG_LOOK_PERIOD : LOOK_PERIOD);
        look(watch, now);
    }
    if (silence->since == watch->motion.time || fl_stack_sampler_busy(sampler->stacks))
        return;
    const struct fl_pulse *rhythm = fl_pulses_rhythm(&watch->pulses, silence->since);
    int64_t gap = rhythm ? rhythm->gap : 0;
    if (silence->dumped_at > silence->stillness.dump)
        compare_dump(watch, gap);
    if (silence->surveying) {
        silence->surveying = false;
        judge(watch, rhythm, gap);
    } else if (wants_survey(watch, gap)) {
        silence->surveying = true;
        silence->surveyed_at = watch->motion.time;
        fl_stack_sampler_survey(sampler->stacks);
    }
}
