/* What every part of the recorder writes to. */
#ifndef FL_SESSION_H
#define FL_SESSION_H
#include "base/array.h"
#include "base/clock.h"
#include "base/secrets.h"
#include "recording/writer.h"

struct fl_herald;
struct fl_pulses;
struct fl_stand_in;

struct fl_session {
    struct fl_writer *writer;
    struct fl_symbols *symbols; /* for symbols.c */
    struct fl_devices *devices; /* for gpus/devices.c; NULL without GPUs */
    uint32_t host, job;         /* tracks */
    int64_t origin;             /* the stream's time 0 on CLOCK_MONOTONIC */
    int64_t boot_origin;        /* and on CLOCK_BOOTTIME, which dates the birth of processes */
    int64_t wall_origin;        /* and in Unix time */
    int64_t tick;
    int64_t extra_sample;               /* when one is wanted before the regular one, or 0 */
    struct fl_pulses *pulses;           /* told of the job's steps; or NULL */
    struct fl_herald *herald;           /* or NULL */
    const struct fl_stand_in *stand_in; /* NULL if there is a job */
    struct fl_secrets secrets;
    bool urgent;    /* the intake has news that must not wait for the next commit */
    bool ominous;   /* something has happened after which the job and we may all be killed */
    bool described; /* the job's command and environment have been recorded */
    int64_t scheduler_limit; /* the memory that a scheduler's variable grants, or FL_UNKNOWN */
    const char *scheduler_variable;
    struct {
        const char *outer; /* the source of ranks that turned out to be launchers'; or NULL */
        bool unsettled, job_is_named;
    } ranking;
};

static inline int64_t fl_session_now(const struct fl_session *session)
{
    return fl_now() - session->origin;
}

/* Milliseconds until a time, for epoll_wait. */
static inline int fl_session_wait(const struct fl_session *session, int64_t until)
{
    return (int)((fl_max(until - fl_session_now(session), 0) + FL_MILLISECOND - 1) /
                 FL_MILLISECOND);
}

/* Any earlier sample meets the wish. */
static inline void fl_session_want_sample(struct fl_session *session, int64_t time)
{
    session->extra_sample = session->extra_sample ? fl_min(session->extra_sample, time) : time;
}

/* Records that a kill counter, last read unchanged at `since`, has just risen. */
static inline void fl_session_note_kills(struct fl_session *session, uint32_t track, int64_t since,
                                         int64_t kills)
{
    session->ominous = true;
    fl_writer_mark(session->writer, track, fl_session_now(session), "oom_counter",
                   FL_ATTRS(FL_TIME("since", since), FL_NUMBER("kills", kills)));
}
#endif
