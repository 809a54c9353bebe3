/* What the threads of a process share: the lock, and the link to a recorder. */
#ifndef FL_PROBE_PROCESS_H
#define FL_PROBE_PROCESS_H
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#include "probe/handover.h"

/* From a start, fork or connection to the next. Never freed, as a thread may still be using it;
 * its address therefore tells it from all others, even a parent's. */
struct fl_session {
    bool recorded; /* if not, only the clock of `recorder` means anything */
    struct fl_recorder_address recorder;
    uint64_t image;
    struct fl_probe_page *_Atomic page; /* NULL until the recorder has it */
    struct fl_heap_page *_Atomic heap;
    _Atomic uint64_t dropped;  /* while there was no page */
    _Atomic uint64_t retry_at; /* ticks; no handover is tried before */
    _Atomic bool refused;      /* by a recorder that was to be woken */
    bool excused;              /* the recorder was told why it gets nothing */
    bool lent;                 /* the recorder was offered our memory */
    unsigned ring_count;

    /* A stack of the page's unused ranges, as places plus 1. The upper half counts changes. */
    _Atomic uint64_t spare_range;
    _Atomic uint16_t spare_below[FL_MAX_RANGES];
};

/* All zero in the child of a fork. */
struct fl_process {
    pthread_mutex_t mutex;
    _Atomic pthread_t holder; /* of the mutex, or 0 */
    pid_t pid;
    struct fl_session *_Atomic session;
    struct fl_thread *threads; /* with those that have ended */
    unsigned thread_count;
};
extern __attribute__((visibility("hidden"))) struct fl_process *fl_process;

/* Signals wait while it is held, so a handler never meets it. Unlocking restores errno. */
struct fl_lock {
    sigset_t signals;
    int saved_errno;
};
void fl_lock(struct fl_lock *lock);
void fl_unlock(const struct fl_lock *lock);

/* These need the lock. */
/* NULL without memory, and in the child of a vfork, which must leave no trace. */
struct fl_session *fl_open_session(void);
/* NULL if there is no recorder, or it can't be reached for now. */
struct fl_ring *fl_share_ring(struct fl_session *session, size_t *size);

/* These take it. */
void fl_lose_recorder(const struct fl_session *session);
void fl_announce(unsigned traits);
void fl_connect(const char *setting);
struct fl_heap_page *fl_share_heap(void);

void fl_excuse_heap(int pid, unsigned excuse);
void fl_count_dropped(struct fl_session *session, uint64_t events);
#endif
