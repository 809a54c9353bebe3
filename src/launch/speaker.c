#include "launch/speaker.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/array.h"

/* For other recorders to write what they saw of a failure. A launcher's SIGKILL may follow its
 * SIGTERM within a second. */
#define STREAMS_PATIENCE (600 * FL_MILLISECOND)
#define HURRIED_PATIENCE (200 * FL_MILLISECOND)
/* For the speaker, by a task that was told to end. Open MPI's SIGKILL comes by then anyway. */
#define SIGNALLED_PATIENCE FL_SECOND
/* For the speaker's exit to reach the launcher before any other. */
#define HEAD_START (100 * FL_MILLISECOND)
/* For tasks that have not come yet, unless the launch is older than LONG_LAUNCH. */
#define ARRIVAL_PATIENCE (2 * FL_SECOND)
#define LONG_LAUNCH (30 * FL_SECOND)
/* For a sign of life from the hosts whose tasks have not ended. */
#define PULSE_PATIENCE (2 * FL_SECOND)
#define SHORTEST_PAUSE (10 * FL_MILLISECOND)
#define LONGEST_PAUSE (200 * FL_MILLISECOND)
/* Added for each task that may be asking the same server: 10,000 questions a second in all. */
#define PAUSE_PER_TASK (100 * FL_MICROSECOND)

struct mark {
    char text[32];
};

static struct mark mark(const char *name, unsigned turn)
{
    struct mark made;
    snprintf(made.text, sizeof made.text, "%s-%u", name, turn);
    return made;
}

static void pause_after(int64_t since)
{
    fl_sleep(fl_min(fl_max((fl_now() - since) / 4, SHORTEST_PAUSE), LONGEST_PAUSE));
}

struct fl_speaker *fl_speaker_create(const struct fl_folder *folder,
                                     const struct fl_membership *membership)
{
    struct fl_speaker *speaker =
        mmap(NULL, sizeof *speaker, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (speaker == MAP_FAILED)
        return NULL;
    *speaker = (struct fl_speaker){
        .folder = folder, .membership = membership, .began = fl_now(), .turn = 1
    };
    /* Commands that are started by hand may come after a verdict, and are owed another. So are
     * tasks without a number, which may be those of the next launch. */
    bool owed = membership->by_hand || membership->meeting.seat == FL_ANY_SEAT;
    while (owed && fl_meeting_has_mark(folder, mark("said", speaker->turn).text))
        speaker->turn++;
    return speaker;
}

static void claim(struct fl_speaker *speaker)
{
    int result = fl_meeting_set_mark(speaker->folder, mark("verdict", speaker->turn).text);
    if (!result || result == -EEXIST)
        speaker->part = result ? FL_SILENT : FL_SPEAKS;
}

void fl_speaker_claim(struct fl_speaker *speaker)
{
    /* "All went well" may have been said before we came, and must not be the last word. */
    while (fl_meeting_has_mark(speaker->folder, mark("passed", speaker->turn).text))
        speaker->turn++;
    claim(speaker);
}

static void claim_success(struct fl_speaker *speaker)
{
    claim(speaker);
    if (speaker->part == FL_SPEAKS)
        fl_meeting_set_mark(speaker->folder, mark("passed", speaker->turn).text);
}

/* A task that is still the only one may have a stale RANK, or be the only one that is wrapped. */
static bool is_alone_for_good(const struct fl_speaker *speaker, struct fl_attendance attendance)
{
    return !attendance.running && attendance.ended == 1 &&
           (speaker->folder->alone_before || fl_now() - speaker->began >= ARRIVAL_PATIENCE);
}

static void await_streams(const struct fl_speaker *speaker)
{
    int64_t since = fl_now(), patience = speaker->told_to_end ? HURRIED_PATIENCE : STREAMS_PATIENCE;
    while (fl_now() - since < patience) {
        struct fl_attendance attendance = fl_meeting_attendance(speaker->folder->fd);
        if ((!attendance.running && attendance.ended >= speaker->membership->meeting.expected) ||
            is_alone_for_good(speaker, attendance))
            return;
        pause_after(since);
    }
}

/* A task that failed in the wake of the first must not exit before it: the launcher would take this
 * one's status, blame it, and kill the speaker. Nor must one that was told to end: Open MPI's grace
 * is a sleep, which the first exit cuts short. */
static void await_speaker(const struct fl_speaker *speaker)
{
    const struct fl_folder *folder = speaker->folder;
    int64_t since = fl_now();
    int64_t patience = speaker->told_to_end
                           ? SIGNALLED_PATIENCE
                           : FL_FAILURE_PATIENCE -
                                 fl_meeting_mark_age(folder, mark("verdict", speaker->turn).text);
    if (patience <= 0)
        return;
    while (!fl_meeting_has_mark(folder, mark("said", speaker->turn).text)) {
        if (fl_now() - since >= patience)
            return;
        pause_after(since);
        fl_sleep(speaker->membership->meeting.expected * PAUSE_PER_TASK);
    }
    if (!speaker->told_to_end)
        fl_sleep(HEAD_START);
}

static int64_t patience_for_arrivals(const struct fl_speaker *speaker, int64_t ended)
{
    const struct fl_membership *membership = speaker->membership;
    int64_t expected = membership->meeting.expected;
    bool all_came = expected ? ended >= expected : membership->by_hand;
    return all_came || fl_now() - speaker->began > LONG_LAUNCH ? 0 : ARRIVAL_PATIENCE;
}

/* Whether no other task will end after this one, and be able to say so. */
static bool is_last(const struct fl_speaker *speaker)
{
    const struct fl_folder *folder = speaker->folder;
    int64_t since = fl_now(), left_at = fl_meeting_time(folder);
    while (!fl_meeting_has_mark(folder, mark("verdict", speaker->turn).text)) {
        struct fl_attendance attendance = fl_meeting_attendance(folder->fd);
        if (is_alone_for_good(speaker, attendance))
            return true;
        int64_t patience =
            attendance.running ? PULSE_PATIENCE : patience_for_arrivals(speaker, attendance.ended);
        if (attendance.running &&
            fl_meeting_has_pulse(folder, left_at - 2 * speaker->shipped_every))
            return false;
        if (fl_now() - since >=
            (speaker->told_to_end ? fl_min(patience, HURRIED_PATIENCE) : patience))
            return !attendance.running || !speaker->told_to_end;
        pause_after(since);
    }
    return false;
}

void fl_speaker_await_turn(struct fl_speaker *speaker)
{
    if (!speaker->failed && speaker->last_on_host && is_last(speaker))
        claim_success(speaker);
    else if (!speaker->failed)
        speaker->part = FL_SILENT;
    else if (speaker->part == FL_SPEAKS)
        await_streams(speaker);
    if (speaker->part == FL_SILENT && (speaker->failed || speaker->told_to_end))
        await_speaker(speaker);
}

bool fl_speaker_speaks(const struct fl_speaker *speaker)
{
    return speaker->part == FL_UNDECIDED ? speaker->last_on_host : speaker->part == FL_SPEAKS;
}

void fl_speaker_finish(const struct fl_speaker *speaker)
{
    if (speaker->part == FL_SPEAKS)
        fl_meeting_set_mark(speaker->folder, mark("said", speaker->turn).text);
}
