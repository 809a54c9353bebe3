#include "recorder/alerts/motion.h"

#include "recorder/alerts/roles.h"
#include "sources/activity.h"

/* Between two looks. A heartbeat stays below these. */
#define BULK_BYTES (16 * FL_KIB)
#define BULK_FAULTS 64
#define BUSY_PARTS 5

static void find_bystanders(struct fl_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++)
        tree->members[i]->motion.bystander = fl_member_is_helper(tree->members[i]);
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *child = tree->members[i];
        struct fl_member *parent = child->ended ? NULL : fl_member_parent(tree, child);
        if (parent && fl_member_launches(parent, child))
            parent->motion.bystander = true;
    }
}

static bool main_has_run(struct fl_member *member)
{
    if (member->stat.threads == 1)
        return true;
    int64_t clock = fl_main_thread_clock(member->process.folder);
    int64_t before = member->motion.main_clock;
    member->motion.main_clock = clock;
    return clock == FL_UNKNOWN || clock != before;
}

static void weigh_io(struct fl_motion *motion, struct fl_member *member, bool moved, bool thorough)
{
    struct fl_io io;
    int64_t before = member->motion.io;
    bool known = thorough && fl_process_io(&member->process, &io);
    member->motion.io = known ? io.read + io.written : FL_UNKNOWN;
    if (!known || before == FL_UNKNOWN || member->motion.io == before)
        return;
    if (moved || member->motion.io - before >= BULK_BYTES)
        motion->progress = true;
    else
        motion->side_io = true;
}

static void look_at(struct fl_motion *motion, struct fl_member *member, int64_t now, bool thorough)
{
    struct fl_member_motion *own = &member->motion;
    int64_t clock = fl_process_cpu_clock(&member->process), used = clock - own->clock;
    int64_t faults = fl_member_faults(member), new_faults = faults - own->faults;
    own->clock = clock;
    own->faults = faults;
    own->busy = clock >= 0 && used > (now - motion->time) / BUSY_PARTS;
    if (!used && clock >= 0)
        return;
    bool moved = main_has_run(member);
    motion->ran_at = own->ran_at = now;
    if (moved) {
        own->moved_at = motion->moved_by = now;
        motion->moved_after = motion->time;
    }
    motion->busy |= own->busy;
    /* A thread that only another could wake has been woken. */
    motion->progress |= own->bound || (own->held && moved) || new_faults >= BULK_FAULTS;
    own->bound = false;
    own->held &= !moved;
    weigh_io(motion, member, moved, thorough);
}

void fl_motion_look(struct fl_motion *motion, struct fl_tree *tree, int64_t now, bool thorough)
{
    uint64_t census = 0;
    motion->busy = motion->progress = motion->side_io = false;
    find_bystanders(tree);
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        if (member->ended || member->motion.bystander || member->process.stat < 0)
            continue;
        census += member->track;
        look_at(motion, member, now, thorough);
    }
    motion->progress |= census != motion->census;
    motion->census = census;
    motion->time = now;
}
