/* Notices when progress stalls: takes every stack, warns, and has --on-hang done. */
#ifndef FL_STALL_WATCH_H
#define FL_STALL_WATCH_H
#include "recorder/alerts/actions.h"
#include "recorder/alerts/motion.h"
#include "recorder/alerts/patience.h"
#include "recorder/alerts/scene.h"
#include "recorder/alerts/stillness.h"
#include "recorder/sampler.h"

/* Set the first three members and the patience's timeout, and zero the rest. */
struct fl_stall_watch {
    struct fl_sampler *sampler;
    struct fl_herald *herald;
    struct fl_actions *actions;
    struct fl_patience patience;

    struct fl_pulses pulses;
    struct fl_motion motion;
    int64_t next_look;

    /* The time since the last progress. */
    struct fl_silence {
        int64_t since, busy_at;
        int64_t surveyed_at, judged_at; /* 0 until then */
        bool surveying;
        bool murmur; /* a side thread prints or writes */
        bool ranks_run, ranks_paused;
        bool unheard; /* only stacks can show whether its ranks work or wait */
        enum fl_stall_grade grade, marked;
        int64_t entered[FL_STALL_GRADES]; /* since when the grade has been at least this; or 0 */
        int64_t dumped_at;
        struct fl_stillness stillness;
    } silence;

    /* From a warning until progress is steady again: what a dying job prints is none. */
    struct fl_stall_episode {
        bool warned, acted;
        bool ending; /* it has been told to end */
        bool of_ranks;
        int64_t since, stirred_at;
        int64_t stirs, counted_at; /* signs of progress since then, a second or more apart */
    } episode;
};

void fl_stall_watch_tick(struct fl_stall_watch *watch);
/* Takes note that the job was sent a signal. */
void fl_stall_watch_signal(struct fl_stall_watch *watch, int signal);
void fl_stall_watch_close(struct fl_stall_watch *watch);

/* In stall_alarm.c, for stall_watch.c. */
bool fl_stall_has_action(const struct fl_stall_watch *watch);
void fl_stall_raise_alarm(struct fl_stall_watch *watch, const struct fl_scene *scene,
                          const struct fl_member *suspect, int64_t gap, bool act);
void fl_stall_note_stirring(struct fl_stall_watch *watch, int64_t now);
#endif
