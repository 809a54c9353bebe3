/* Slurm hands a step's variables on to the steps and batch jobs that are started from it. */
#ifndef FL_OWN_ENVIRONMENT_H
#define FL_OWN_ENVIRONMENT_H

/* This process's environment, without a variable that is left over in that way and would mislead.
 */
char *const *fl_own_environment(void);
#endif
