/* Whether a process gets to run, and which signals it takes. `folder` is /proc/PID. None of this
 * waits for a memory map. */
#ifndef FL_ACTIVITY_H
#define FL_ACTIVITY_H
#include <stdbool.h>
#include <stdint.h>

#define FL_SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

struct fl_signal_masks {
    uint64_t caught, blocked;
};

/* Both are empty if they can't be read. */
struct fl_signal_masks fl_signal_masks(int folder);
/* Grows whenever the process's main thread runs. FL_UNKNOWN if the kernel does not say. */
int64_t fl_main_thread_clock(int folder);
bool fl_is_frozen(int folder);
#endif
