/* How the tasks of one launch come to share a run, with nothing but exclusive creation of files:
 * no lock, no port, and no comparison of two hosts' clocks. */
#ifndef FL_MEETING_H
#define FL_MEETING_H
#include <stdbool.h>
#include <stdint.h>

struct fl_folder;

#define FL_ANY_SEAT (-1)

/* A run has one seat for each task, so a task that comes again begins or joins the next run. */
struct fl_meeting {
    uint64_t key;     /* the same for all tasks of the launch */
    char name[96];    /* for the recording, if the user gave none */
    int64_t seat;     /* or FL_ANY_SEAT, for the first that is free */
    int64_t seats;    /* the most that may come */
    int64_t expected; /* the fewest that should; 0 if that is unknown */
    /* For a key that a later launch may have too: how long a run whose tasks have all left stays
     * open for the rest. FL_NEVER for a key that is this launch's alone. */
    int64_t linger;
};

/* Opens the launch's run in `recording`, making it if we are the first, and takes a seat. */
int fl_meeting_attend(const struct fl_meeting *meeting, int recording, struct fl_folder *folder);
/* Marks our task as ended. Does nothing in a run that is ours alone. */
void fl_meeting_leave(const struct fl_folder *folder);

struct fl_attendance {
    bool running;  /* some task has not left */
    int64_t ended; /* how many have; counted only if none is running */
};
struct fl_attendance fl_meeting_attendance(int run);

/* Marks that all tasks of a run see. Only one caller can set each: that one gets 0. */
int fl_meeting_set_mark(const struct fl_folder *folder, const char *name);
bool fl_meeting_has_mark(const struct fl_folder *folder, const char *name);
int64_t fl_meeting_mark_age(const struct fl_folder *folder, const char *name);

/* Now, on the filesystem's clock. */
int64_t fl_meeting_time(const struct fl_folder *folder);
/* Whether any recorder of the run has written after that time, or may have without our seeing. */
bool fl_meeting_has_pulse(const struct fl_folder *folder, int64_t since);
#endif
