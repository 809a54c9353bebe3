/* How much a process grew between its last sample and its death, when nothing can be read of it. */
#ifndef FL_LAST_GROWTH_H
#define FL_LAST_GROWTH_H
#include "recorder/member.h"

/* Kept from a sample at which it was not dying yet. */
struct fl_vitals {
    int64_t time;
    int64_t held, inherited, shmem, rss, hwm, faults;
    int64_t kills;    /* that its cgroups have counted */
    int64_t headroom; /* below its cgroups' limits, or FL_UNKNOWN */
};
struct fl_vitals fl_vitals_of(const struct fl_member *member, int64_t now);

static inline bool fl_peak_is_final(const struct fl_member *member)
{
    return member->reaped && !member->stat.child_faults;
}

struct fl_last_growth {
    int64_t bytes;  /* negative if it shrank */
    bool guessed;   /* it can't have been more, but may have been nothing */
    int64_t unseen; /* what it had time to touch beyond that, if not even its faults were read */
};
/* `freed` is what it has freed since its heap was at its highest. */
struct fl_last_growth fl_last_growth(const struct fl_vitals *before, const struct fl_member *member,
                                     int64_t death, int64_t freed);
bool fl_may_have_run_out(const struct fl_vitals *before, const struct fl_member *member);
#endif
