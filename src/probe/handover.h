/* Finds the recorder, and gives it shared memory. No descriptor is kept and nothing blocks. */
#ifndef FL_HANDOVER_H
#define FL_HANDOVER_H
#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "recording/ring.h"

/* The value of FL_PROBE_VARIABLE, parsed. */
struct fl_recorder_address {
    struct sockaddr_un socket;
    socklen_t socket_size;
    uint64_t token;
    enum fl_ring_clock clock;
    uint64_t ticks_per_ms, sample_ms;
    uint64_t stacks; /* an fl_stack_depth */
    uint64_t guarded;
};

bool fl_parse_recorder_address(const char *setting, struct fl_recorder_address *address);

/* Maps `size` zeroed bytes, lets any `prepare` fill them and sends them. 0 or -errno. */
int fl_hand_over(const struct fl_recorder_address *to, const struct fl_handover *message,
                 size_t size, void (*prepare)(void *memory, size_t size), void **memory);
/* Sends a message without memory, if the recorder can be reached. */
void fl_send_excuse(const struct fl_recorder_address *to, unsigned kind, uint64_t excuse);
/* Sends a message that begins with an fl_handover. `file` may be -1. 0 or -errno. */
int fl_send_to(const struct fl_recorder_address *to, const struct iovec *parts, size_t count,
               int file);
/* The recorder's pid, or 0 if it is another user's or in another pid namespace. */
pid_t fl_recorder_pid(const struct fl_recorder_address *address);
/* 0 or -errno. */
int fl_wake_recorder(const struct fl_recorder_address *address);
/* Whether trying again later could cure this result of a handover or a wake. */
bool fl_handover_may_recover(int result);
/* The most that fl_hand_over can map. */
uint64_t fl_largest_handover(void);
#endif
