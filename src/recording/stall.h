/* How sure the recorder is that a job which makes no progress is stuck. It says so in "silence"
 * marks, from which the analysis works: there is no second judge. */
#ifndef FL_STALL_H
#define FL_STALL_H

enum fl_stall_grade {
    FL_STALL_NONE,     /* it works, sleeps or waits for the outside world */
    FL_STALL_UNCLEAR,  /* it probably does, and only its stacks could say otherwise */
    FL_STALL_POSSIBLE, /* it waits for something that may just be slow */
    FL_STALL_LIKELY,
    FL_STALL_CERTAIN, /* nothing in sight can end its wait */
    FL_STALL_GRADES
};
#endif
