/* The agent's way to the receiver: its standard output, which two threads share. */
#ifndef FL_UPLINK_H
#define FL_UPLINK_H
#include <pthread.h>

#include "launch/remote/frames.h"
#include "recording/store.h"

struct fl_uplink {
    struct fl_parcel_pipe pipe; /* for the writer, whose thread may block here */
    pthread_mutex_t writing;
    struct fl_frame_writer frames;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    bool answered, tail_failed;
    int result;
    int64_t stored;
};

void fl_uplink_open(struct fl_uplink *uplink, int fd);
/* Sends a frame unless that would mean waiting long, and frees the payload. */
bool fl_uplink_offer(struct fl_uplink *uplink, enum fl_frame_kind kind, struct fl_buffer *payload);
/* For the receiver's answers to parcels. */
void fl_uplink_hear(struct fl_uplink *uplink, const struct fl_link_frame *frame);
#endif
