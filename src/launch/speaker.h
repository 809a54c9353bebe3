/* Chooses the one task of a launch that prints its verdict: the first to fail, because the launcher
 * may kill the rest as soon as that one exits, or else the last to end. These functions wait for
 * the filesystem, so they run in helpers. */
#ifndef FL_SPEAKER_H
#define FL_SPEAKER_H
#include <stdatomic.h>

#include "base/clock.h"
#include "launch/membership.h"
#include "recording/folder.h"

/* The longest that a task which failed keeps that from its launcher, for the verdict's sake. */
#define FL_FAILURE_PATIENCE (10 * FL_SECOND)

/* In memory that the supervisor shares with its helpers. */
struct fl_speaker {
    const struct fl_folder *folder;
    const struct fl_membership *membership;
    int64_t began; /* on CLOCK_MONOTONIC */
    bool failed, told_to_end, last_on_host;
    unsigned turn;
    _Atomic enum {
        FL_UNDECIDED,
        FL_SPEAKS,
        FL_SILENT,
    } part;
    int64_t shipped_every; /* with a spool, how seldom a live stream changes; else 0 */
};

/* For a task that is about to start its command. NULL when out of memory. */
struct fl_speaker *fl_speaker_create(const struct fl_folder *folder,
                                     const struct fl_membership *membership);
/* At once when the command has failed, so that claims come in the order of failures. */
void fl_speaker_claim(struct fl_speaker *speaker);
/* After the task has left its seat. Returns when it is time to print, or to exit in silence. */
void fl_speaker_await_turn(struct fl_speaker *speaker);
/* While that is undecided, as when the filesystem fails, one task on each host speaks. */
bool fl_speaker_speaks(const struct fl_speaker *speaker);
/* Lets the tasks that failed after this one go. */
void fl_speaker_finish(const struct fl_speaker *speaker);
#endif
