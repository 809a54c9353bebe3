#include "launch/signals.h"

#include <errno.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "launch/deadline.h"
#include "sources/procfs.h"

/* A sender that goes through processes one by one gets this long to reach the witness. */
#define WINDOW (25 * FL_MILLISECOND)
/* One that began with the witness gets longer to reach us, since that wait delays nothing. */
#define UNMATCHED_LIFETIME FL_SECOND
#define PING_PATIENCE (500 * FL_MILLISECOND)

int fl_signals_capture(struct fl_signals *signals)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &signals->original_mask);
    /* Were SIGCHLD ignored, the kernel would discard the job's status. */
    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &signals->original_sigchld);
    signals->witness.socket = -1;
    signals->fd = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    return signals->fd < 0 ? -errno : 0;
}

void fl_signals_restore(const struct fl_signals *signals)
{
    sigaction(SIGCHLD, &signals->original_sigchld, NULL);
    sigprocmask(SIG_SETMASK, &signals->original_mask, NULL);
}

static bool same_signal(const struct fl_signal *a, const struct fl_signal *b)
{
    return a->number == b->number && a->code == b->code && a->sender == b->sender;
}

static void collect_sightings(struct fl_signals *signals, int64_t now)
{
    struct fl_signal seen;
    while (fl_witness_next(&signals->witness, &seen)) {
        int64_t lifetime = UNMATCHED_LIFETIME;
        for (size_t i = 0; i < signals->held_count; i++) {
            struct fl_held_signal *held = &signals->held[i];
            if (same_signal(&held->signal, &seen)) {
                held->witnessed = true;
                lifetime = WINDOW;
            }
        }
        signals->sightings[signals->sighting_count++ % FL_MAX_SIGHTINGS] =
            (struct fl_sighting){ .signal = seen, .expiry = now + lifetime };
    }
}

static bool match_sightings(struct fl_signals *signals, const struct fl_signal *signal, int64_t now)
{
    bool matched = false;
    for (size_t i = 0; i < FL_MAX_SIGHTINGS; i++) {
        struct fl_sighting *sighting = &signals->sightings[i];
        if (now <= sighting->expiry && same_signal(&sighting->signal, signal)) {
            sighting->expiry = fl_min(sighting->expiry, now + WINDOW);
            matched = true;
        }
    }
    return matched;
}

static bool stops(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* The kernel lets a stop and a continue cancel each other while pending. The witness may have
 * lost the earlier one that way, and forwarding it would undo the later one. */
static void cancel_opposites(struct fl_signals *signals, int number)
{
    size_t kept = 0;
    for (size_t i = 0; i < signals->held_count; i++) {
        int earlier = signals->held[i].signal.number;
        if (!(number == SIGCONT && stops(earlier)) && !(earlier == SIGCONT && stops(number)))
            signals->held[kept++] = signals->held[i];
    }
    signals->held_count = kept;
}

static bool is_held(const struct fl_signals *signals, const struct fl_signal *signal)
{
    for (size_t i = 0; i < signals->held_count; i++)
        if (same_signal(&signals->held[i].signal, signal))
            return true;
    return false;
}

/* An orphan that we adopted takes us for its parent. Bare, its signal would have gone to init. */
static bool is_from_orphan(const struct fl_signals *signals, pid_t sender)
{
    struct fl_stat stat;
    return sender > 0 && sender != signals->job && fl_procfs_is_ours() &&
           fl_read_stat(sender, &stat) && stat.parent == getpid();
}

static void hold(struct fl_signals *signals, const struct signalfd_siginfo *info, int64_t now)
{
    struct fl_held_signal held = {
        .signal = { (int)info->ssi_signo, info->ssi_code, (pid_t)info->ssi_pid },
        .time = now,
        .before_job = !signals->job,
        .from_orphan = is_from_orphan(signals, (pid_t)info->ssi_pid),
    };
    memcpy(&held.value, &info->ssi_ptr, sizeof held.value);
    signals->on_arrival(signals->context, &held.signal, now, is_held(signals, &held.signal));
    cancel_opposites(signals, held.signal.number);
    if (signals->held_count == FL_MAX_HELD_SIGNALS)
        fl_signals_settle(signals, FL_NEVER);
    held.witnessed = match_sightings(signals, &held.signal, now);
    signals->held[signals->held_count++] = held;
}

/* News of children, the witness's SIGCONT, and what we cause ourselves, such as SIGPIPE. */
static bool is_our_own(const struct fl_signals *signals, const struct signalfd_siginfo *info)
{
    pid_t sender = (pid_t)info->ssi_pid;
    if (info->ssi_signo == SIGCHLD && info->ssi_code > 0)
        return true;
    return sender && (sender == getpid() || sender == signals->witness.pid);
}

void fl_signals_collect(struct fl_signals *signals)
{
    int64_t now = fl_now();
    collect_sightings(signals, now);
    struct signalfd_siginfo info;
    while (read(signals->fd, &info, sizeof info) == sizeof info)
        if (!is_our_own(signals, &info))
            hold(signals, &info, now);
}

int64_t fl_signals_deadline(const struct fl_signals *signals)
{
    return signals->job && signals->held_count ? signals->held[0].time + WINDOW : FL_NEVER;
}

static void hear_witness_out(struct fl_signals *signals)
{
    struct fl_witness *witness = &signals->witness;
    int64_t deadline = fl_now() + PING_PATIENCE;
    fl_witness_ping(witness);
    while (witness->unanswered &&
           fl_poll_until(&(struct pollfd){ .fd = witness->socket, .events = POLLIN }, 1, deadline))
        collect_sightings(signals, fl_now());
}

/* A job with a group of its own would have led ours had it run bare, so it gets what ours got. */
static void forward_to_other_group(struct fl_signals *signals, size_t index)
{
    const struct fl_signal *signal = &signals->held[index].signal;
    pid_t group = getpgid(signals->job);
    if (group <= 0 || group == getpgrp())
        return;
    /* Of a pair sent to us and to the group, as by timeout(1), only the later is passed on. */
    for (size_t later = index + 1; later < signals->held_count; later++)
        if (signals->held[later].witnessed && same_signal(&signals->held[later].signal, signal))
            return;
    killpg(group, signal->number);
}

static void forward(struct fl_signals *signals, size_t index)
{
    const struct fl_held_signal *held = &signals->held[index];
    if (held->witnessed && !held->before_job)
        forward_to_other_group(signals, index);
    else if (held->from_orphan)
        return;
    else if (held->signal.code == SI_QUEUE)
        sigqueue(signals->job, held->signal.number, held->value);
    else
        kill(signals->job, held->signal.number);
}

void fl_signals_settle(struct fl_signals *signals, int64_t time)
{
    size_t due = 0;
    while (due < signals->held_count && signals->held[due].time + WINDOW <= time)
        due++;
    if (due && signals->job) {
        hear_witness_out(signals);
        for (size_t i = 0; i < due; i++)
            forward(signals, i);
    }
    signals->held_count -= due;
    memmove(signals->held, signals->held + due, signals->held_count * sizeof signals->held[0]);
}

void fl_take_default_action(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
    kill(getpid(), number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}
