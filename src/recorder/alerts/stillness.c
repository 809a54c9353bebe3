#include "recorder/alerts/stillness.h"

#include "recorder/alerts/stall_grade.h"

enum {
    CONVINCING_LOOKS = 3
};

bool fl_native_ranks_run(const struct fl_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *member = tree->members[i];
        if (member->motion.in_scene && member->motion.posture == FL_POSTURE_BUSY &&
            member->identity.rank.rank != FL_UNKNOWN && !member->stacks.is_python)
            return true;
    }
    return false;
}

/* 0 if one is busy outside MPI. */
static uint64_t digest_of(const struct fl_tree *tree, int64_t dump)
{
    uint64_t digest = 1;
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *member = tree->members[i];
        if (!member->motion.in_scene)
            continue;
        if (member->stacks.in_mpi_at == dump)
            digest += member->stacks.mpi_digest;
        else if (member->motion.posture == FL_POSTURE_BUSY)
            return 0;
    }
    return digest;
}

/* On a crowded host, a rank may not get a CPU in time to be paused. */
static bool missed_one(const struct fl_tree *tree, int64_t dump)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i]->motion.in_scene && tree->members[i]->stacks.read_at != dump)
            return true;
    return false;
}

void fl_stillness_compare(struct fl_stillness *stillness, const struct fl_tree *tree, int64_t dump)
{
    stillness->dump = dump;
    if (missed_one(tree, dump))
        return;
    uint64_t digest = digest_of(tree, dump);
    if (!digest || digest != stillness->digest)
        *stillness = (struct fl_stillness){ .dump = dump, .since = dump, .digest = digest };
    stillness->looks += digest != 0;
}

int64_t fl_still_since(const struct fl_stillness *stillness)
{
    return stillness->looks >= CONVINCING_LOOKS ? stillness->since : FL_UNKNOWN;
}

bool fl_stillness_is_near(const struct fl_stillness *stillness)
{
    return stillness->looks == CONVINCING_LOOKS - 1;
}
