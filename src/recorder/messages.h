/* Passes messages, and descriptors with them, between supervisor and recorder. Nothing waits. */
#ifndef FL_MESSAGES_H
#define FL_MESSAGES_H
#include "recorder/recorder.h"

enum {
    FL_MESSAGE_FILES = 2
};

/* 0 or -errno. */
int fl_message_send(int socket, const struct fl_message *message, const int *files, size_t count);
/* 1 for a message, 0 if none waits, or -1 once the other side has gone. The caller closes `files`,
 * which are -1 unless they came with it. */
int fl_message_receive(int socket, struct fl_message *message, int files[FL_MESSAGE_FILES]);
void fl_message_close_files(int files[FL_MESSAGE_FILES]);

/* The pid at the other end if that is our own user's; else 0. */
pid_t fl_own_peer(int socket);
#endif
