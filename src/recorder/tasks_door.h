/* What tasks.c shares with the file that lets wrapped tasks in. */
#ifndef FL_TASKS_DOOR_H
#define FL_TASKS_DOOR_H
#include "recorder/tasks.h"

void fl_door_open(struct fl_tasks *tasks);
/* Accepts the supervisors that wait, and greets those that have spoken. */
void fl_door_admit(struct fl_tasks *tasks);
/* Reads the first message of a supervisor, if it has come. */
void fl_door_greet(struct fl_tasks *tasks, struct fl_launched *task);
/* Has notices printed by the lowest rank that can, other than `leaving`, which may be NULL. */
void fl_door_choose_voice(struct fl_tasks *tasks, const struct fl_launched *leaving);
/* Now and then, makes sure that it still can. */
void fl_door_check_voice(struct fl_tasks *tasks, int64_t now);

/* In tasks.c. NULL when out of memory. */
struct fl_launched *fl_tasks_add(struct fl_tasks *tasks, const struct fl_command_feed *feed);
void fl_tasks_watch(const struct fl_tasks *tasks, struct fl_launched *task, int fd);
void fl_tasks_hang_up(struct fl_tasks *tasks, struct fl_launched *task);
#endif
