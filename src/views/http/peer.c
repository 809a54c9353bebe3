#include "views/http/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

#define NO_OWNER ((uid_t)-1)

union end {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

static void describe(const union end *end, __be32 *address, __be16 *port)
{
    if (end->any.sa_family == AF_INET)
        *address = end->four.sin_addr.s_addr;
    else
        memcpy(address, &end->six.sin6_addr, sizeof end->six.sin6_addr);
    *port = end->four.sin_port; /* in the same place in both */
}

static uid_t owner_of(const union end *near, const union end *far)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        { .nlmsg_len = sizeof question,
          .nlmsg_type = SOCK_DIAG_BY_FAMILY,
          .nlmsg_flags = NLM_F_REQUEST },
        { .sdiag_family = (__u8)near->any.sa_family,
          .sdiag_protocol = IPPROTO_TCP,
          .id.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } },
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    describe(near, question.body.id.idiag_src, &question.body.id.idiag_sport);
    describe(far, question.body.id.idiag_dst, &question.body.id.idiag_dport);
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    bool found = fd >= 0 && send(fd, &question, sizeof question, 0) == sizeof question &&
                 recv(fd, &answer, sizeof answer, 0) == sizeof answer &&
                 answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && answer.body.idiag_inode &&
                 answer.body.id.idiag_dport == question.body.id.idiag_dport; /* not a listener */
    fl_close(&fd);
    return found ? answer.body.idiag_uid : NO_OWNER;
}

bool fl_peer_is_stranger(int connection)
{
    union end ours = { 0 }, theirs = { 0 };
    /* Our own listener, which has no far end, shows whether the kernel tells. */
    bool told = !getsockname(connection, &ours.any, &(socklen_t){ sizeof ours }) &&
                owner_of(&ours, &(union end){ .any.sa_family = ours.any.sa_family }) != NO_OWNER;
    if (!told)
        return false;
    if (getpeername(connection, &theirs.any, &(socklen_t){ sizeof theirs }))
        return true;
    uid_t owner = owner_of(&theirs, &ours);
    return owner != geteuid() && owner != 0;
}
