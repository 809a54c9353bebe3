#include "recorder/alerts/scene.h"

#include <string.h>

#include "recorder/alerts/roles.h"
#include "sources/bonds.h"

/* Threads and descriptors that one survey reads; beyond them, waits count as loose. */
#define BUDGET 1024
#define MAX_GENERATIONS 64
/* Between a look and the moment that it stands for. */
#define SLACK (600 * FL_MILLISECOND)
#define LONG_SLEEP (2 * FL_SECOND)

struct survey {
    struct fl_scene *scene;
    struct fl_tree *tree;
    const struct fl_pulse *rhythm;
    int64_t now;
    int budget, actors;
    const struct fl_member *member; /* whose threads are being read */
    bool all_held;
};

static bool ends_in_job(struct survey *survey, const struct fl_bond *bond)
{
    for (size_t i = 0; i < survey->tree->count; i++) {
        const struct fl_member *member = survey->tree->members[i];
        if (!member->ended && fl_holds_other_end(member->process.folder, bond, &survey->budget))
            return true;
    }
    return false;
}

static enum fl_posture posture_of_thread(struct survey *survey, pid_t tid)
{
    if (--survey->budget < 0)
        return FL_POSTURE_WAITING;
    struct fl_bond bond = fl_bond_of(survey->member->process.folder, tid);
    switch (bond.kind) {
    case FL_BOND_FIRM:
        return FL_POSTURE_HELD;
    case FL_BOND_PIPE:
        return ends_in_job(survey, &bond) ? FL_POSTURE_HELD : FL_POSTURE_OPEN;
    case FL_BOND_LOCAL_SOCKET:
        return survey->actors > 1 ? FL_POSTURE_HELD : FL_POSTURE_WAITING;
    case FL_BOND_OUTSIDE:
        return FL_POSTURE_OPEN;
    default:
        survey->scene->blind |= bond.kind == FL_BOND_UNKNOWN && tid == survey->member->process.pid;
        return FL_POSTURE_WAITING;
    }
}

static bool try_thread(void *context, int tid)
{
    struct survey *survey = context;
    survey->all_held =
        tid == survey->member->process.pid || posture_of_thread(survey, tid) == FL_POSTURE_HELD;
    return survey->all_held;
}

static bool has_children(const struct fl_tree *tree, const struct fl_member *member)
{
    for (size_t i = 0; i < tree->count; i++)
        if (!tree->members[i]->ended && tree->members[i]->stat.parent == member->process.pid &&
            !fl_member_is_helper(tree->members[i]))
            return true;
    return false;
}

static bool stepped(const struct survey *survey, const struct fl_member *member)
{
    const struct fl_pulse *rhythm = survey->rhythm;
    return rhythm && member->motion.moved_at >=
                         rhythm->last - fl_min(SLACK, (rhythm->last - rhythm->first) / 2);
}

/* A parent that waits for its children to end, as by poll, and took no part in their steps. */
static bool only_waits(const struct survey *survey, const struct fl_member *member)
{
    const struct fl_threads_seen *seen = &member->stacks.seen;
    if (member->motion.busy || seen->counts[FL_STATE_RUNNING])
        return false;
    bool aloof = seen->main == FL_STATE_LISTENING && survey->rhythm && !stepped(survey, member);
    return (seen->main == FL_STATE_REAPING || aloof) && has_children(survey->tree, member);
}

static enum fl_posture posture_of(struct survey *survey, const struct fl_member *member)
{
    const struct fl_threads_seen *seen = &member->stacks.seen;
    /* A thread that polls is now and then caught running. */
    bool running = seen->main == FL_STATE_RUNNING ||
                   (seen->counts[FL_STATE_RUNNING] && member->motion.ran_at == survey->now);
    if (member->motion.busy || running || seen->counts[FL_STATE_DISK])
        return FL_POSTURE_BUSY;
    if (seen->main == FL_STATE_SLEEPING || seen->main == FL_STATE_STOPPED)
        return FL_POSTURE_ASLEEP;
    if (seen->main == FL_STATE_LISTENING)
        return FL_POSTURE_OPEN;
    survey->member = member;
    enum fl_posture posture = posture_of_thread(survey, member->process.pid);
    if (posture != FL_POSTURE_HELD)
        return posture;
    survey->all_held = false;
    fl_visit_numbers(member->process.folder, "task", try_thread, survey);
    return survey->all_held ? FL_POSTURE_BOUND : FL_POSTURE_HELD;
}

static bool is_principal(const struct fl_tree *tree, const struct fl_member *member)
{
    for (int up = 0; up < MAX_GENERATIONS && (member = fl_member_parent(tree, member)); up++)
        if (member->motion.in_scene)
            return false;
    return true;
}

static void add(struct survey *survey, struct fl_member *member, const struct fl_member **first)
{
    struct fl_scene *scene = survey->scene;
    const struct fl_threads_seen *seen = &member->stacks.seen;
    struct fl_member_motion *motion = &member->motion;
    motion->posture = posture_of(survey, member);
    motion->bound = motion->posture == FL_POSTURE_BOUND;
    motion->held = motion->bound || motion->posture == FL_POSTURE_HELD;
    scene->locked |= seen->main == FL_STATE_LOCKED;
    scene->lone = survey->actors == 1 && member->stat.threads == 1;
    scene->slow_thread |=
        motion->posture == FL_POSTURE_HELD &&
        (seen->counts[FL_STATE_EXCHANGING] > (seen->main == FL_STATE_EXCHANGING) ||
         (seen->counts[FL_STATE_SLEEPING] && survey->now - motion->ran_at > LONG_SLEEP));
    if (motion->posture == FL_POSTURE_BUSY)
        scene->frozen_busy &= member->stacks.is_python && survey->now - seen->changed_at > SLACK;
    if (!is_principal(survey->tree, member)) {
        scene->dependents[motion->posture]++;
        return;
    }
    scene->principals[motion->posture]++;
    scene->main_stepped |= stepped(survey, member);
    if (!*first) {
        *first = member;
        return;
    }
    scene->ranks |= member->identity.rank.rank != (*first)->identity.rank.rank;
    scene->peers |= scene->ranks || strcmp(member->stat.comm, (*first)->stat.comm) == 0;
}

/* Of those in the rarest posture the youngest, since parents wait for children. */
static const struct fl_member *find_suspect(const struct fl_tree *tree,
                                            const struct fl_scene *scene)
{
    const struct fl_member *suspect = NULL;
    int rarest = 0;
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *member = tree->members[i];
        enum fl_posture posture = member->motion.posture;
        int alike = scene->principals[posture] + scene->dependents[posture];
        if (member->motion.in_scene && (!suspect || alike <= rarest)) {
            suspect = member;
            rarest = alike;
        }
    }
    return suspect;
}

struct fl_scene_notes fl_scene_survey(struct fl_scene *scene, struct fl_tree *tree,
                                      const struct fl_pulse *rhythm, int64_t now)
{
    *scene = (struct fl_scene){ .rhythm = rhythm != NULL, .frozen_busy = true };
    struct survey survey = { scene, tree, rhythm, now, .budget = BUDGET };
    struct fl_scene_notes notes = { .paused = tree->root->stacks.seen.main == FL_STATE_STOPPED };
    int stopped = 0;
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        member->motion.in_scene = !member->ended && member->process.stat >= 0 &&
                                  !member->motion.bystander && !only_waits(&survey, member);
        survey.actors += member->motion.in_scene;
        stopped += member->motion.in_scene && member->stacks.seen.main == FL_STATE_STOPPED;
    }
    const struct fl_member *first = NULL;
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        if (!member->motion.in_scene)
            continue;
        add(&survey, member, &first);
        if (member->motion.held)
            notes.moved_at = fl_max(notes.moved_at, member->motion.moved_at);
    }
    notes.paused |= first && (stopped == survey.actors || fl_is_frozen(first->process.folder));
    notes.suspect = find_suspect(tree, scene);
    return notes;
}
