#include "recorder/alerts/scene.h"

#include <string.h>

#include "recorder/alerts/roles.h"
#include "recorder/stacks/stack_sampler.h"
#include "sources/activity.h"

#define MAX_GENERATIONS 64
/* Between a look and the moment that it stands for. */
#define SLACK (600 * FL_MILLISECOND)
#define LONG_SLEEP (2 * FL_SECOND)
/* An earlier look that finds ranks inside MPI may be of a step that is only long. */
#define OVERDUE_STEPS 20

struct survey {
    struct fl_scene *scene;
    struct fl_tree *tree;
    const struct fl_pulse *rhythm;
    int64_t now;
    int actors;
};

/* A launcher only passes on what comes from outside, and a helper may be at work. */
static enum fl_bond bond_of_pipe(const struct fl_tree *tree, const struct fl_pipe_end *end)
{
    enum fl_bond bond = FL_BOND_OPEN;
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *member = tree->members[i];
        if (member->ended || !fl_holds_other_end(fl_surveyed_bonds(member), end))
            continue;
        if (!member->motion.bystander || fl_member_is_fork_server(member))
            return FL_BOND_FIRM;
        if (fl_member_is_helper(member))
            bond = FL_BOND_LOOSE;
    }
    return bond;
}

/* Of its main thread or of the rest, by where their pipes lead. */
static enum fl_bond bond_of(const struct fl_tree *tree, const struct fl_member *member,
                            enum fl_pipe_use use)
{
    const struct fl_bonds *bonds = fl_surveyed_bonds(member);
    enum fl_bond bond = use == FL_PIPE_MAIN_WAITS ? bonds->main : bonds->side;
    for (size_t i = 0; i < bonds->end_count && bond != FL_BOND_OPEN; i++)
        if (bonds->ends[i].use == use)
            bond = (enum fl_bond)fl_max(bond, bond_of_pipe(tree, &bonds->ends[i]));
    return bond;
}

static bool is_within_job(enum fl_bond bond)
{
    return bond == FL_BOND_FIRM || bond == FL_BOND_TIMED;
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
    bool aloof =
        seen->main == FL_STATE_LISTENING &&
        (survey->rhythm ? !stepped(survey, member)
                        : is_within_job(bond_of(survey->tree, member, FL_PIPE_MAIN_WAITS)));
    return (seen->main == FL_STATE_REAPING || aloof) && has_children(survey->tree, member);
}

static bool joins_sleepers(const struct fl_member *member)
{
    return member->stacks.seen.joins_sleepers || fl_surveyed_bonds(member)->joins_sleeper;
}

static enum fl_posture posture_of(struct survey *survey, const struct fl_member *member)
{
    const struct fl_threads_seen *seen = &member->stacks.seen;
    /* A thread that polls is now and then caught running. */
    bool running = seen->main == FL_STATE_RUNNING ||
                   (seen->counts[FL_STATE_RUNNING] && member->motion.ran_at == survey->now);
    if (member->motion.busy || running || seen->counts[FL_STATE_DISK])
        return FL_POSTURE_BUSY;
    if (seen->main == FL_STATE_SLEEPING || seen->main == FL_STATE_STOPPED || joins_sleepers(member))
        return FL_POSTURE_ASLEEP;
    enum fl_bond main = bond_of(survey->tree, member, FL_PIPE_MAIN_WAITS);
    if (main == FL_BOND_OPEN || (seen->main == FL_STATE_LISTENING && !is_within_job(main)))
        return FL_POSTURE_OPEN;
    survey->scene->blind |= main == FL_BOND_UNKNOWN;
    enum fl_bond held = survey->actors > 1 ? FL_BOND_PEER : FL_BOND_FIRM;
    /* The child that it waits for, if any, is a helper, whose work we do not watch. */
    if (main == FL_BOND_UNKNOWN || main > held || seen->main == FL_STATE_REAPING)
        return FL_POSTURE_WAITING;
    return bond_of(survey->tree, member, FL_PIPE_SIDE_WAITS) > held ? FL_POSTURE_HELD
                                                                    : FL_POSTURE_BOUND;
}

/* Of the scene's members, and of the parents that wait for them. */
static void note_wakers(struct survey *survey, const struct fl_member *member, uint64_t ours)
{
    struct fl_scene *scene = survey->scene;
    const struct fl_bonds *bonds = fl_surveyed_bonds(member);
    const struct fl_member *parent = fl_member_parent(survey->tree, member);
    enum fl_bond main = bond_of(survey->tree, member, FL_PIPE_MAIN_WAITS);
    enum fl_bond side = bond_of(survey->tree, member, FL_PIPE_SIDE_WAITS);
    bool ranked = member->identity.rank.world_size > 1 ||
                  (parent && parent->identity.rank.rank != member->identity.rank.rank);
    /* A shell's traps do not free its children, and bash may catch every signal. */
    bool heeds = member->motion.in_scene || !fl_member_is_shell(member);
    scene->alarmed |= heeds && bonds->alarmed;
    scene->wakeable |=
        main != FL_BOND_FIRM || side != FL_BOND_FIRM || ranked || (heeds && bonds->handled & ~ours);
    if (side != FL_BOND_OPEN || ranked) /* ranks listen for each other */
        return;
    if (main == FL_BOND_FIRM && stepped(survey, member))
        scene->listens = true;
    else
        scene->serves = true;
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
    scene->joins |= joins_sleepers(member);
    scene->locked |= seen->main == FL_STATE_LOCKED && !joins_sleepers(member);
    scene->lone = survey->actors == 1 && member->stat.threads == 1;
    scene->slow_thread |=
        motion->posture == FL_POSTURE_HELD &&
        (seen->counts[FL_STATE_EXCHANGING] > (seen->main == FL_STATE_EXCHANGING) ||
         survey->now - motion->ran_at > LONG_SLEEP);
    if (motion->posture == FL_POSTURE_BUSY)
        scene->frozen_busy &=
            member->stacks.is_python
                ? survey->now - seen->changed_at > SLACK
                : survey->rhythm && member->stacks.in_mpi_at - survey->rhythm->last >=
                                        OVERDUE_STEPS * survey->rhythm->gap;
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
                                      const struct fl_pulse *rhythm, uint64_t ours, int64_t now)
{
    *scene = (struct fl_scene){ .rhythm = rhythm != NULL, .frozen_busy = true };
    struct survey survey = { scene, tree, rhythm, now, 0 };
    /* One stopped task among several is what hangs the others. */
    struct fl_scene_notes notes = { .paused = tree->adopter_count <= 1 &&
                                              tree->root->stacks.seen.main == FL_STATE_STOPPED };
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
        if (!member->ended && !member->motion.bystander)
            note_wakers(&survey, member, ours);
        else if (!member->ended && !member->root) /* a script goes on after its `timeout` */
            scene->wakeable |= fl_surveyed_bonds(member)->alarmed;
        if (!member->motion.in_scene)
            continue;
        add(&survey, member, &first);
        if (member->motion.held)
            notes.moved_at = fl_max(notes.moved_at, member->motion.moved_at);
    }
    int principals = 0;
    for (int posture = 0; posture < FL_POSTURES; posture++)
        principals += scene->principals[posture];
    scene->distant = first && first->identity.rank.world_size > principals;
    notes.paused |= first && (stopped == survey.actors || fl_is_frozen(first->process.folder));
    notes.suspect = find_suspect(tree, scene);
    return notes;
}
