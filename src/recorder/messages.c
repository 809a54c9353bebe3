#include "recorder/messages.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(FL_MESSAGE_FILES * sizeof(int))];
};

int fl_message_send(int socket, const struct fl_message *message, const int *files, size_t count)
{
    union control control;
    memset(&control, 0, sizeof control);
    control.header.cmsg_len = CMSG_LEN(count * sizeof *files);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    if (count)
        memcpy(CMSG_DATA(&control.header), files, count * sizeof *files);
    /* Without the unused text, the socket holds several times as many. */
    size_t len = offsetof(struct fl_message, text) + strnlen(message->text, sizeof message->text);
    struct msghdr packet = {
        .msg_iov = &(struct iovec){ (void *)message, len },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = count ? CMSG_SPACE(count * sizeof *files) : 0,
    };
    return sendmsg(socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int fl_message_receive(int socket, struct fl_message *message, int files[FL_MESSAGE_FILES])
{
    union control control;
    memset(&control, 0, sizeof control);
    *message = (struct fl_message){ 0 };
    files[0] = files[1] = -1;
    struct msghdr packet = {
        .msg_iov = &(struct iovec){ message, sizeof *message },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(FL_MESSAGE_FILES * sizeof *files),
    };
    ssize_t len = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (len < 0 && errno == ECONNRESET) /* a reset comes before the last messages */
        len = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (len <= 0)
        return len < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
    if (packet.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(files, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    message->text[sizeof message->text - 1] = '\0';
    return 1;
}

void fl_message_close_files(int files[FL_MESSAGE_FILES])
{
    for (size_t i = 0; i < FL_MESSAGE_FILES; i++)
        fl_close(&files[i]);
}

pid_t fl_own_peer(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.uid != geteuid())
        return 0;
    return peer.pid;
}
