/* Records a job's processes on this node, for the receiver on its standard input and output. */
#ifndef FL_AGENT_H
#define FL_AGENT_H

/* Ends this process when the receiver says so, leaves or stays silent. */
_Noreturn void fl_agent_serve(void);
#endif
