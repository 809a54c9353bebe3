/* Starts background threads. */
#ifndef FL_THREAD_H
#define FL_THREAD_H
#include <pthread.h>

/* The thread has a small stack and blocks every signal: it takes none meant for the process, and
 * a write past RLIMIT_FSIZE fails instead of killing. 0 or -errno. */
int fl_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
#endif
