#include "recorder/heap/last_growth.h"

#include <signal.h>
#include <sys/wait.h>

#include "recorder/cgroups.h"

#define FASTEST_FILL_BYTES_PER_NS 8

static int64_t kills_around(const struct fl_member *member)
{
    int64_t kills = 0;
    for (const struct fl_cgroup_level *level = member->cgroup; level; level = level->parent)
        kills += fl_or(level->kills, 0);
    return kills;
}

struct fl_vitals fl_vitals_of(const struct fl_member *member, int64_t now)
{
    const struct fl_memory *memory = &member->memory;
    return (struct fl_vitals){
        .time = now,
        .held = fl_member_held(member),
        .inherited = member->inherited,
        .shmem = fl_member_shmem(member),
        .rss = fl_or(memory->anon, 0) + fl_or(memory->file, 0) + fl_or(memory->shmem, 0),
        /* The kernel's mark can fall: at an exec, and by the error of its counters. */
        .hwm = fl_or(member->ended || member->reaped ? memory->hwm : member->peak_rss, 0),
        .faults = member->faults_at_reading,
        .kills = kills_around(member),
        .headroom = fl_cgroup_level_headroom(member->cgroup),
    };
}

bool fl_may_have_run_out(const struct fl_vitals *before, const struct fl_member *member)
{
    int status = member->stat.wait_status;
    bool sigkill = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    return member->ended && (sigkill || !member->status_known) &&
           kills_around(member) > before->kills;
}

struct fl_last_growth fl_last_growth(const struct fl_vitals *before, const struct fl_member *member,
                                     int64_t death, int64_t freed)
{
    int64_t to_peak = fl_max(fl_or(member->peak_rss, 0) - before->rss, 0) - freed;
    bool is_final = fl_peak_is_final(member);
    if (is_final && member->peak_rss > before->hwm)
        return (struct fl_last_growth){ to_peak, false, 0 };
    /* A huge page is one fault, so these may fall far short. */
    int64_t bytes = fl_max(fl_member_faults(member) - before->faults, 0) * fl_page_size();
    bytes = fl_max(bytes, fl_member_held(member) - before->held) - freed;
    int64_t fastest = fl_max(death - before->time, FL_MILLISECOND) * FASTEST_FILL_BYTES_PER_NS;
    if (fl_may_have_run_out(before, member))
        bytes = fl_min(fl_or(before->headroom, INT64_MAX), fl_max(bytes, fastest));
    return (struct fl_last_growth){ is_final ? fl_min(bytes, to_peak) : bytes, true,
                                    is_final || member->stat.zombie ? 0 : fastest };
}
