#include "recorder/intake/handovers.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stddef.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "recording/heap_page.h"

enum hearing {
    HEARD,
    SILENT,
    NO_DESCRIPTOR, /* is left for the one that it carries */
};

static bool watch(const struct fl_handovers *handovers, int fd)
{
    return epoll_ctl(handovers->events, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){ .events = EPOLLIN }) == 0;
}

bool fl_handovers_open(struct fl_handovers *handovers, const struct fl_probe_port *port,
                       void (*receive)(void *, const struct fl_mapping *), void *context)
{
    *handovers = (struct fl_handovers){
        .socket = port->socket,
        .events = epoll_create1(EPOLL_CLOEXEC),
        .token = port->token,
        .sharing = port->sharing,
        .receive = receive,
        .context = context,
    };
    return watch(handovers, handovers->socket);
}

void fl_handovers_stop(struct fl_handovers *handovers)
{
    shutdown(handovers->socket, SHUT_RDWR);
}

void fl_handovers_close(struct fl_handovers *handovers)
{
    while (handovers->silent_count)
        close(handovers->silent[--handovers->silent_count]);
    fl_close(&handovers->socket);
    fl_close(&handovers->events);
}

/* 0 for a file that could give us SIGBUS: one that may shrink, or is made of huge pages. */
static size_t safe_size(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat file;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &system) ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &file))
        return 0;
    return (size_t)file.st_size;
}

static bool map(int fd, const struct fl_handover *handover, struct fl_mapping *mapping)
{
    size_t size = safe_size(fd);
    if (!size || handover->version != FL_RING_VERSION)
        return false;
    if (handover->kind == FL_HANDOVER_PAGE) {
        mapping->size = sizeof(struct fl_probe_page);
    } else if (handover->kind == FL_HANDOVER_HEAP) {
        mapping->is_heap = true;
        mapping->size = sizeof(struct fl_heap_page);
    } else if (handover->kind == FL_HANDOVER_RING) {
        uint32_t count;
        if (pread(fd, &count, sizeof count, offsetof(struct fl_ring, chunk_count)) !=
                sizeof count ||
            count < 1 || count > FL_MAX_CHUNKS)
            return false;
        mapping->chunk_count = count;
        mapping->size = sizeof(struct fl_ring) + count * sizeof(struct fl_record[FL_CHUNK_RECORDS]);
    }
    if (!mapping->size || size < mapping->size)
        return false;
    mapping->memory = mmap(NULL, mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return mapping->memory != MAP_FAILED;
}

static void admit(struct fl_handovers *handovers, int peer, const struct fl_handover *handover,
                  int *fd)
{
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    struct fl_mapping mapping = { .image = handover->image };
    /* Any user will do: a job may give up its privileges, and only the job knows the token. */
    bool known = getsockopt(peer, SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0;
    if (known && handover->kind == FL_HANDOVER_NO_HEAP) {
        pid_t child = (pid_t)(handover->image >> 8);
        const char *why = fl_heap_excuse_name(handover->image & UINT8_MAX);
        if (why)
            handovers->excused(handovers->context, child ? child : credentials.pid, why);
        return;
    }
    if (known && handover->kind == FL_HANDOVER_EXCUSE)
        handovers->excuse = (struct fl_excuse){ credentials.pid, (int)handover->image };
    const struct fl_port_sharing *sharing = handovers->sharing;
    if (known && sharing && *fd >= 0)
        sharing->deposit(sharing->context, handover, credentials.pid, *fd);
    if (known && handover->version == FL_RING_VERSION &&
        (handover->kind == FL_HANDOVER_MEMORY || handover->kind == FL_HANDOVER_UNCAUGHT)) {
        handovers->receive_other(handovers->context, handover, credentials.pid, peer, fd);
        return;
    }
    if (!known || !map(*fd, handover, &mapping)) {
        handovers->refused++;
        return;
    }
    mapping.pid = credentials.pid;
    handovers->receive(handovers->context, &mapping);
}

void fl_handovers_resume(struct fl_handovers *handovers, const struct fl_handover *handover,
                         pid_t pid, int *fd)
{
    struct fl_mapping mapping = { .resumed = true, .image = handover->image, .pid = pid };
    if (handover->kind == FL_HANDOVER_MEMORY)
        handovers->receive_other(handovers->context, handover, pid, -1, fd);
    else if (map(*fd, handover, &mapping))
        handovers->receive(handovers->context, &mapping);
}

static bool is_invited(const struct fl_handovers *handovers, uint64_t token)
{
    const struct fl_port_sharing *sharing = handovers->sharing;
    return sharing ? sharing->is_invited(sharing->context, token) : token == handovers->token;
}

static enum hearing hear(struct fl_handovers *handovers, int peer)
{
    struct fl_handover handover;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = { 0 };
    /* With room for one descriptor, the kernel drops any others. Peeking leaves the message in
     * place when it can't give us even that one. */
    struct msghdr message = {
        .msg_iov = &(struct iovec){ &handover, sizeof handover },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(sizeof(int)),
    };
    ssize_t len = recvmsg(peer, &message, MSG_DONTWAIT | MSG_PEEK | MSG_CMSG_CLOEXEC);
    if (len < 0)
        return errno == EAGAIN ? SILENT : HEARD;
    int fd = -1;
    if (control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    bool invited = len == sizeof handover && is_invited(handovers, handover.token);
    if (invited && fd < 0 && message.msg_flags & MSG_CTRUNC)
        return NO_DESCRIPTOR;
    if (invited)
        admit(handovers, peer, &handover, &fd);
    fl_close(&fd);
    return HEARD;
}

static void hang_up(struct fl_handovers *handovers, size_t index)
{
    int *peer = handovers->silent + index;
    close(*peer);
    memmove(peer, peer + 1, (--handovers->silent_count - index) * sizeof *peer);
}

static bool hear_the_silent(struct fl_handovers *handovers)
{
    for (size_t i = 0; i < handovers->silent_count;) {
        enum hearing hearing = hear(handovers, handovers->silent[i]);
        if (hearing == NO_DESCRIPTOR)
            return false;
        if (hearing == HEARD)
            hang_up(handovers, i);
        else
            i++;
    }
    return true;
}

static void keep(struct fl_handovers *handovers, int peer)
{
    if (handovers->silent_count == FL_MAX_SILENT_PEERS)
        hang_up(handovers, 0);
    handovers->silent[handovers->silent_count++] = peer;
    watch(handovers, peer);
}

enum fl_handover_result fl_handovers_take(struct fl_handovers *handovers, int64_t deadline)
{
    if (!hear_the_silent(handovers))
        return FL_HANDOVERS_STARVED;
    enum fl_handover_result result = FL_HANDOVERS_NONE;
    do {
        int peer = accept4(handovers->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (peer < 0)
            return errno == EAGAIN || errno == EINVAL ? result : FL_HANDOVERS_STARVED;
        result = FL_HANDOVERS_TAKEN;
        /* If this is a ring, its page has been sent by now, perhaps on an earlier connection. */
        enum hearing hearing = hear_the_silent(handovers) ? hear(handovers, peer) : NO_DESCRIPTOR;
        if (hearing == HEARD)
            close(peer);
        else
            keep(handovers, peer);
        if (hearing == NO_DESCRIPTOR)
            return FL_HANDOVERS_STARVED;
    } while (fl_now() < deadline);
    return FL_HANDOVERS_MORE;
}

void fl_handovers_report(struct fl_handovers *handovers, const struct fl_session *session)
{
    struct fl_excuse excuse = handovers->excuse;
    char room[128];
    if (excuse.error) {
        const char *cause = excuse.error == EFBIG ? "ulimit -f is below 10 MiB"
                                                  : strerror_r(excuse.error, room, sizeof room);
        fl_writer_annotate(
            session->writer, session->job,
            FL_ATTRS(FL_TEXT("probe_error", cause), FL_NUMBER("probe_error_pid", excuse.pid)));
    }
    if (handovers->refused)
        fl_writer_lost(session->writer, handovers->refused);
    handovers->refused = 0;
    handovers->excuse.error = 0;
}
