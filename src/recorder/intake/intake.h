/* Receives what the job's probes write. docs/probe.md explains how. Every function but the first
 * accepts NULL, which stands for a recorder with no port. */
#ifndef FL_INTAKE_H
#define FL_INTAKE_H
#include "recorder/background.h"
#include "recorder/tree.h"

struct fl_intake;

/* Takes over the port's socket, and adds itself to the epoll set of the tree under `tag`. Open it
 * once the tree has its root. NULL on failure, or if there is no port. */
struct fl_intake *fl_intake_open(const struct fl_probe_port *port, struct fl_tree *tree,
                                 struct fl_background *inquiries, uint64_t tag);
/* Takes all that is pending, and tells the probes that nobody reads any more. */
void fl_intake_close(struct fl_intake *intake);

/* For the tag's event. */
void fl_intake_knock(struct fl_intake *intake);
/* Does a few milliseconds of work at most: at a `tick`, or if some is due. */
void fl_intake_serve(struct fl_intake *intake, bool tick);
/* Milliseconds until work is due, or -1. */
int fl_intake_patience(const struct fl_intake *intake);
/* Gives the writer the open scopes and all else that is only looked at before a commit. */
void fl_intake_snapshot(struct fl_intake *intake);
/* After a sample: tells each member how much of its shared memory is the probe's. */
void fl_intake_weigh(struct fl_intake *intake);
/* After a sample, too. */
void fl_intake_look_at_heaps(struct fl_intake *intake, int64_t now);
/* Appends the user's line, as "train.py:88 in step", at which a process has been growing. False if
 * that is not clear. */
bool fl_intake_growing_place(const struct fl_member *member, struct fl_buffer *out);
/* Goes on with what the probe in `pid` handed over to an earlier recorder. It may take *fd. */
void fl_intake_resume(struct fl_intake *intake, const struct fl_handover *handover, pid_t pid,
                      int *fd);
#endif
