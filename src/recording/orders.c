#include "recording/orders.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

const char *const fl_order_words[FL_ORDER_KINDS] = {
    [FL_ORDER_RESET] = "reset",
    [FL_ORDER_ENABLE] = "enable",
    [FL_ORDER_DISABLE] = "disable",
};

struct fl_order_address fl_order_address(int64_t port)
{
    struct fl_order_address address = { .name.sun_family = AF_UNIX };
    int len = snprintf(address.name.sun_path + 1, sizeof address.name.sun_path - 1,
                       "floodline-orders-%" PRIx64, port);
    address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len);
    return address;
}

int fl_order_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)))
        fl_close(&fd);
    return fd;
}

int fl_order_receive(int socket, struct fl_order *order, struct fl_order_address *sender)
{
    struct ucred peer;
    /* With room for credentials alone, the kernel drops any descriptors. */
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof peer)];
    } control = { 0 };
    struct msghdr message = {
        .msg_name = &sender->name,
        .msg_namelen = sizeof sender->name,
        .msg_iov = &(struct iovec){ order, sizeof *order },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    ssize_t len = recvmsg(socket, &message, MSG_TRUNC);
    if (len < 0)
        return -errno;
    sender->size = message.msg_namelen;
    memcpy(&peer, CMSG_DATA(&control.header), sizeof peer);
    return len == sizeof *order && control.header.cmsg_type == SCM_CREDENTIALS &&
           (peer.uid == getuid() || peer.uid == 0) && order->kind >= 0 &&
           order->kind < FL_ORDER_KINDS;
}

bool fl_order_send(int socket, const struct fl_order *order, const struct fl_order_address *to)
{
    return sendto(socket, order, sizeof *order, MSG_NOSIGNAL, (const struct sockaddr *)&to->name,
                  to->size) == sizeof *order;
}
