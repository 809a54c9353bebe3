#include "probe/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/kernel.h"

/* Takes ":NUMBER" off the front of *text. */
static bool take_number(const char **text, int base, uint64_t *number)
{
    if (**text != ':')
        return false;
    const char *digits = *text + 1;
    char *end;
    *number = strtoull(digits, &end, base);
    *text = end;
    return end != digits;
}

bool fl_parse_recorder_address(const char *setting, struct fl_recorder_address *address)
{
    *address = (struct fl_recorder_address){ .socket.sun_family = AF_UNIX };
    size_t length = strcspn(setting, ":");
    if (!length || length >= sizeof address->socket.sun_path)
        return false;
    memcpy(address->socket.sun_path + 1, setting, length);
    address->socket_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    const char *rest = setting + length;
    uint64_t clock;
    if (!take_number(&rest, 16, &address->token) || !take_number(&rest, 10, &clock) ||
        !take_number(&rest, 10, &address->ticks_per_ms) ||
        !take_number(&rest, 10, &address->sample_ms) || (*rest && *rest != ':'))
        return false;
    take_number(&rest, 10, &address->stacks);
    take_number(&rest, 10, &address->guarded);
    address->clock = (enum fl_ring_clock)clock;
    return clock <= FL_CLOCK_COUNTER && address->ticks_per_ms &&
           address->ticks_per_ms <= UINT32_MAX && address->sample_ms <= UINT32_MAX;
}

/* A descriptor, or -errno. */
static int connect_to(const struct fl_recorder_address *address)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if (syscall(SYS_connect, fd, &address->socket, address->socket_size) == 0)
        return fd;
    int result = -errno;
    fl_close_uncancelled(fd);
    return result;
}

static struct ucred peer_of(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size)
               ? (struct ucred){ .uid = (uid_t)-1 }
               : peer;
}

/* Any user may take an abstract address once the recorder has gone. Our memory is for our own. */
static bool is_trusted(int connection, const struct fl_handover *message)
{
    uid_t uid = peer_of(connection).uid;
    return uid == geteuid() ||
           (message->kind != FL_HANDOVER_MEMORY && (uid == 0 || uid == getuid()));
}

pid_t fl_recorder_pid(const struct fl_recorder_address *address)
{
    int connection = connect_to(address);
    if (connection < 0)
        return 0;
    struct ucred peer = peer_of(connection);
    fl_close_uncancelled(connection);
    return peer.uid == geteuid() ? peer.pid : 0;
}

uint64_t fl_largest_handover(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) ? 0 : limit.rlim_cur;
}

static int map_file(int file, size_t size, void **memory)
{
    if (ftruncate(file, (off_t)size) ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
        return -errno;
    *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (*memory == MAP_FAILED)
        return -errno;
    madvise(*memory, size, MADV_DONTFORK);
    madvise(*memory, size, MADV_DONTDUMP);
    return 0;
}

static int send_on(int connection, const struct iovec *parts, size_t count, int file)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof file)];
    } control;
    memset(&control, 0, sizeof control);
    control.header.cmsg_len = CMSG_LEN(sizeof file);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    struct msghdr packet = {
        .msg_iov = (struct iovec *)parts,
        .msg_iovlen = count,
        .msg_control = &control,
        .msg_controllen = file < 0 ? 0 : sizeof control,
    };
    return syscall(SYS_sendmsg, connection, &packet, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -errno : 0;
}

int fl_send_to(const struct fl_recorder_address *to, const struct iovec *parts, size_t count,
               int file)
{
    int connection = connect_to(to);
    if (connection < 0)
        return connection;
    int result = is_trusted(connection, parts[0].iov_base) ? send_on(connection, parts, count, file)
                                                           : -EACCES;
    fl_close_uncancelled(connection);
    return result;
}

static int send_to(const struct fl_recorder_address *to, const struct fl_handover *message,
                   int file)
{
    return fl_send_to(to, &(struct iovec){ (void *)message, sizeof *message }, 1, file);
}

int fl_hand_over(const struct fl_recorder_address *to, const struct fl_handover *message,
                 size_t size, void (*prepare)(void *memory, size_t size), void **memory)
{
    /* Growing a file beyond the limit would raise SIGXFSZ. */
    if (size > fl_largest_handover())
        return -EFBIG;
    int file = memfd_create("floodline", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0)
        return -errno;
    int result = map_file(file, size, memory);
    if (result == 0) {
        /* Before connecting, so that the recorder is not woken only to wait. */
        if (prepare)
            prepare(*memory, size);
        result = send_to(to, message, file);
        if (result)
            munmap(*memory, size);
    }
    fl_close_uncancelled(file);
    return result;
}

void fl_send_excuse(const struct fl_recorder_address *to, unsigned kind, uint64_t excuse)
{
    send_to(to, &(struct fl_handover){ FL_RING_VERSION, kind, to->token, excuse }, -1);
}

int fl_wake_recorder(const struct fl_recorder_address *address)
{
    int connection = connect_to(address);
    if (connection < 0)
        return connection;
    fl_close_uncancelled(connection);
    return 0;
}

bool fl_handover_may_recover(int result)
{
    switch (-result) {
    case EAGAIN:
    case EBADF: /* another thread closed every descriptor */
    case ECONNRESET:
    case EINTR:
    case EMFILE:
    case ENFILE:
    case ENOBUFS:
    case ENOMEM:
    case EPIPE:
    case ETOOMANYREFS:
        return true;
    default:
        return false;
    }
}
