/* How far this host's wall clock is from others. */
#ifndef FL_OTHER_CLOCKS_H
#define FL_OTHER_CLOCKS_H
#include <stdbool.h>
#include <stdint.h>

struct fl_clock_error {
    int64_t ahead; /* FL_UNKNOWN if nothing can be said */
    int64_t uncertainty;
};

/* Against whichever clock dates changes to a folder, by touching it. That may be our own: sets
 * *server_time if it cannot be. May block. */
struct fl_clock_error fl_file_server_error(int folder, bool *server_time);
/* Nothing, within the kernel's estimate, while a daemon keeps the clock in step. */
struct fl_clock_error fl_ntp_error(void);
#endif
