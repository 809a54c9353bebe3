/* Finds the processes born since the last look without reading all of /proc: the kernel hands out
 * pids in order and says which came last. */
#ifndef FL_NEW_PIDS_H
#define FL_NEW_PIDS_H
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct fl_new_pids {
    int cursor_file; /* -1 if the kernel has none that works */
    int64_t cursor, last_look, last_listing;
    pid_t unborn[64]; /* handed out, but not yet in /proc at the last look */
    size_t unborn_count;
};

/* Returns false if `pid` does not exist. */
typedef bool fl_pid_visitor(void *context, pid_t pid);

void fl_new_pids_open(struct fl_new_pids *pids);
void fl_new_pids_close(struct fl_new_pids *pids);

/* Visits at least the new pids, parents before their children. Some may be threads. */
void fl_new_pids_visit(struct fl_new_pids *pids, int64_t now, fl_pid_visitor *visit, void *context);
/* Visits every process. */
void fl_all_pids_visit(fl_pid_visitor *visit, void *context);
#endif
