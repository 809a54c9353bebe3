/* The CPUs that processes may run on. */
#ifndef FL_AFFINITY_H
#define FL_AFFINITY_H
#include <sched.h>

/* Ours, and those of the launcher that bound us to them, unless it serves other jobs too. */
void fl_allocated_cpus(cpu_set_t *cpus, size_t size);
/* Binds each of our threads, and of our children. */
void fl_bind_own_family(const cpu_set_t *cpus, size_t size);
#endif
