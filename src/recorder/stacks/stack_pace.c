#include "recorder/stacks/stack_pace.h"

#include "base/text.h"

/* A process gets a hundred looks in any time as long as its age, within these bounds. */
#define LOOKS_PER_AGE 100
#define YOUNG_INTERVAL (50 * FL_MILLISECOND)
#define OLD_INTERVAL (500 * FL_MILLISECOND)
#define COPYING_INTERVAL (15 * FL_MILLISECOND)
#define HURRY (500 * FL_MILLISECOND)
#define FAST_GROWTH FL_MIB
#define NEAR_THE_LIMIT (32 * FL_MIB) /* where any growth may be the last */
#define FAST_FAULTS 64               /* in a tick */
/* Of its own size in faults, after which a fork's faults are unlikely to be copies. */
#define COPYING_SIZES 4

/* Looks take at most one part in so many of a core. */
#define WANTED_BUDGET 10
#define HURRIED_BUDGET 50
#define YOUNG_BUDGET 100
#define OLD_BUDGET 500
#define AGE_PER_BUDGET (100 * FL_MILLISECOND)

/* Every interpreter has more of its code in memory. */
#define SMALLEST_PYTHON (3 * FL_MIB)
#define FIRST_SEARCH (300 * FL_MILLISECOND)

bool fl_seems_python(const struct fl_member *member)
{
    return member->stacks.is_python || fl_starts_with(member->stat.comm, "python");
}

bool fl_pace_seek_python(struct fl_member *member, int64_t now)
{
    int64_t size = fl_or(member->memory.file, 0), age = now - member->first_seen;
    if (now < member->stacks.next_search)
        return false;
    bool likely = fl_seems_python(member);
    bool possible = age >= FIRST_SEARCH && size >= member->stacks.searched_size + SMALLEST_PYTHON;
    if (!likely && !possible)
        return false;
    member->stacks.searched_size = size;
    member->stacks.next_search = now + fl_min(likely ? age / 4 : age, 60 * FL_SECOND);
    return true;
}

static bool is_hurried(const struct fl_stack_pace *pace, int64_t now)
{
    return now < pace->growing_until || now < pace->copying_until;
}

void fl_pace_update(struct fl_stack_pace *pace, const struct fl_member *member, int64_t now,
                    int64_t headroom, struct fl_stack_costs *costs)
{
    int64_t held = fl_member_held(member), faults = fl_member_faults(member);
    int64_t size = held + fl_member_shmem(member);
    bool tight = fl_or(headroom, INT64_MAX) < NEAR_THE_LIMIT;
    if (size >= pace->highest + (tight ? 1 : FAST_GROWTH))
        pace->growing_until = now + HURRY;
    if (member->stat.forked && faults >= pace->faults + FAST_FAULTS &&
        faults / COPYING_SIZES < held / fl_page_size())
        pace->copying_until = now + HURRY;
    pace->highest = fl_max(pace->highest, size);
    pace->faults = faults;
    costs->all += pace->cost;
    costs->hurried += is_hurried(pace, now) ? pace->cost : 0;
}

void fl_pace_charge(struct fl_stack_pace *pace, int64_t cost)
{
    /* A look that is cheaper counts at once: the first reads every thread, and fills caches. */
    pace->cost += (cost - pace->cost) / (cost < pace->cost ? 2 : 8);
}

static int64_t within(int64_t value, int64_t least, int64_t most)
{
    return fl_min(fl_max(value, least), most);
}

int64_t fl_pace_interval(const struct fl_stack_pace *pace, const struct fl_member *member,
                         int64_t now, struct fl_stack_costs costs, int64_t wanted)
{
    if (wanted)
        return fl_max(wanted, costs.all * WANTED_BUDGET);
    int64_t age = now - member->first_seen;
    int64_t interval = fl_max(within(age / LOOKS_PER_AGE, YOUNG_INTERVAL, OLD_INTERVAL),
                              costs.all * within(now / AGE_PER_BUDGET, YOUNG_BUDGET, OLD_BUDGET));
    if (!is_hurried(pace, now))
        return interval;
    return fl_min(interval, fl_max(now < pace->copying_until ? COPYING_INTERVAL : YOUNG_INTERVAL,
                                   costs.hurried * HURRIED_BUDGET));
}
