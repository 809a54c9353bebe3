#include "sources/waits.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/text.h"

enum {
    FUTEX_WAITV_CALL = 449, /* newer than glibc 2.28, and the same on every architecture */
    EPOLL_PWAIT2_CALL = 441,
    IO_URING_ENTER_CALL = 426,
    MOST_SOCKETS_LISTED = 4096,
};

/* The first that is part of the function's name counts. */
static const struct {
    const char *part;
    enum fl_thread_state state;
} channels[] = {
    { "futex", FL_STATE_LOCKED },
    { "semtimedop", FL_STATE_LOCKED },
    { "lock_inode_wait", FL_STATE_LOCKED },
    { "setlk", FL_STATE_LOCKED },
    { "nanosleep", FL_STATE_SLEEPING },
    { "do_wait", FL_STATE_REAPING },
    { "pipe_", FL_STATE_EXCHANGING },
    { "wait_for_partner", FL_STATE_EXCHANGING },
    { "unix_stream", FL_STATE_EXCHANGING },
    { "sk_wait_data", FL_STATE_EXCHANGING },
    { "sk_stream_wait", FL_STATE_EXCHANGING },
    { "sock_alloc_send", FL_STATE_EXCHANGING },
    { "accept", FL_STATE_LISTENING },
    { "more_packets", FL_STATE_LISTENING },
    { "poll", FL_STATE_LISTENING },
    { "select", FL_STATE_LISTENING },
    { "tty_read", FL_STATE_LISTENING },
    { "sigtimedwait", FL_STATE_LISTENING },
    { "sigsuspend", FL_STATE_LISTENING },
    { "pause", FL_STATE_LISTENING },
};

/* We may read `wchan` even where `syscall` is denied. */
static enum fl_thread_state in_function(const char *function)
{
    for (size_t i = 0; i < FL_COUNT(channels); i++)
        if (strstr(function, channels[i].part))
            return channels[i].state;
    return FL_STATE_UNKNOWN;
}

/* Python's multiprocessing listens so, as in every worker of a DataLoader. */
static bool is_for_own_children(const char *line)
{
    return strstr(line, "/pymp-") || strstr(line, "@listener-");
}

/* Whether a table of sockets shows this one waiting for connections, or for anyone's datagrams. */
static bool listens_in(int folder, const char *table, uint64_t inode)
{
    int fd = openat(folder, table, O_RDONLY | O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file) {
        fl_close(&fd);
        return false;
    }
    bool local = strstr(table, "unix"), stream = strstr(table, "tcp"), listens = false;
    const char *format =
        local ? "%*s %*s %*s %15s %*s %*s %23s" : "%*s %*s %*s %15s %*s %*s %*s %*s %*s %23s";
    const char *listening = local ? "00010000" : stream ? "0A" : "07";
    char line[512], state[16], number[24];
    for (int i = 0; i < MOST_SOCKETS_LISTED && !listens && fgets(line, sizeof line, file); i++) {
        if (!i || sscanf(line, format, state, number) != 2)
            continue;
        if (strcmp(state, listening) == 0)
            listens = strtoull(number, NULL, 10) == inode && !is_for_own_children(line);
        else if (stream) /* its listeners come first */
            break;
    }
    fclose(file);
    return listens;
}

bool fl_socket_listens(struct fl_waits *waits, uint64_t inode)
{
    static const char *const tables[] = { "net/tcp", "net/tcp6", "net/udp", "net/udp6",
                                          "net/unix" };
    struct fl_known_socket *known = &waits->sockets[inode % FL_COUNT(waits->sockets)];
    if (known->inode != inode) {
        *known = (struct fl_known_socket){ .inode = inode };
        for (size_t i = 0; i < FL_COUNT(tables) && !known->listens; i++)
            known->listens = listens_in(waits->folder, tables[i], inode);
    }
    return known->listens;
}

/* By the link's text alone: to stat the file could wait for its file system. */
static enum fl_thread_state on_descriptor(struct fl_waits *waits, int fd)
{
    char path[32], target[64] = "";
    snprintf(path, sizeof path, "fd/%d", fd);
    if (readlinkat(waits->folder, path, target, sizeof target - 1) <= 0)
        return FL_STATE_UNKNOWN;
    if (fl_starts_with(target, "socket:["))
        return fl_socket_listens(waits, strtoull(target + strlen("socket:["), NULL, 10))
                   ? FL_STATE_LISTENING
                   : FL_STATE_EXCHANGING;
    if (fl_starts_with(target, "anon_inode:") || fl_starts_with(target, "pidfd:"))
        return strstr(target, "pidfd")     ? FL_STATE_REAPING
               : strstr(target, "timerfd") ? FL_STATE_SLEEPING
                                           : FL_STATE_LISTENING;
    bool device = fl_starts_with(target, "/dev/") && !fl_starts_with(target, "/dev/shm/");
    return device ? FL_STATE_LISTENING : FL_STATE_EXCHANGING;
}

static bool peek(const struct fl_waits *waits, uint64_t address, void *out, size_t size)
{
    return waits->space && waits->space->read(waits->space->context, address, out, size);
}

/* To poll one descriptor is how a read gets a timeout, and to poll none is a way to sleep. */
static enum fl_thread_state in_poll(struct fl_waits *waits, uint64_t list, uint32_t count)
{
    struct pollfd only;
    if (count == 1 && peek(waits, list, &only, sizeof only))
        return on_descriptor(waits, only.fd);
    return count ? FL_STATE_LISTENING : FL_STATE_SLEEPING;
}

static enum fl_thread_state in_select(struct fl_waits *waits, uint32_t bits, const uint64_t *sets)
{
    if (bits > FD_SETSIZE)
        return FL_STATE_LISTENING;
    int only = -1;
    for (int i = 0; i < 2; i++) {
        unsigned char set[FD_SETSIZE / 8] = { 0 };
        if (bits && sets[i] && !peek(waits, sets[i], set, (bits + 7) / 8))
            return FL_STATE_LISTENING;
        for (int fd = 0; fd < (int)bits; fd++) {
            if (!(set[fd / 8] >> fd % 8 & 1))
                continue;
            if (only >= 0 && only != fd)
                return FL_STATE_LISTENING;
            only = fd;
        }
    }
    return only < 0 ? FL_STATE_SLEEPING : on_descriptor(waits, only);
}

static enum fl_thread_state in_call(struct fl_waits *waits, long call, const uint64_t *arguments)
{
    switch (call) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return FL_STATE_SLEEPING;
    case SYS_futex:
    case FUTEX_WAITV_CALL:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_semtimedop:
        return FL_STATE_LOCKED;
    case SYS_wait4:
    case SYS_waitid:
        return FL_STATE_REAPING;
#ifdef SYS_pause /* aarch64 has only their successors */
    case SYS_pause:
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case EPOLL_PWAIT2_CALL:
    case IO_URING_ENTER_CALL:
    case SYS_accept:
    case SYS_accept4:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
    case SYS_msgrcv:
    case SYS_mq_timedreceive:
        return FL_STATE_LISTENING;
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
        return on_descriptor(waits, (int)arguments[0]);
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_connect:
        return FL_STATE_EXCHANGING;
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
        /* That is aarch64's pause. */
        if (call == SYS_ppoll && !arguments[1] && !arguments[2])
            return FL_STATE_LISTENING;
        return in_poll(waits, arguments[0], (uint32_t)arguments[1]);
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
        return in_select(waits, (uint32_t)arguments[0], arguments + 1);
    default:
        return FL_STATE_UNKNOWN;
    }
}

static bool read_text(int folder, pid_t tid, const char *name, char *text, size_t size)
{
    char path[48];
    snprintf(path, sizeof path, "task/%d/%s", tid, name);
    return fl_read_small(folder, path, text, size) > 0;
}

long fl_thread_call(int folder, pid_t tid, uint64_t arguments[static FL_CALL_ARGUMENTS])
{
    char text[256], *at;
    if (!read_text(folder, tid, "syscall", text, sizeof text))
        return -EPERM;
    long call = strtol(text, &at, 10);
    if (at == text)
        return -EBUSY;
    for (size_t i = 0; i < FL_CALL_ARGUMENTS; i++)
        arguments[i] = strtoull(at, &at, 16);
    return call;
}

static enum fl_thread_state asleep(struct fl_waits *waits, pid_t tid)
{
    char text[256];
    uint64_t arguments[FL_CALL_ARGUMENTS] = { 0 };
    long call = fl_thread_call(waits->folder, tid, arguments);
    if (call == -EBUSY) /* it has woken since */
        return FL_STATE_RUNNING;
    enum fl_thread_state state = in_call(waits, call, arguments);
    if (state == FL_STATE_UNKNOWN && read_text(waits->folder, tid, "wchan", text, sizeof text))
        state = in_function(text);
    return state;
}

enum fl_thread_state fl_thread_state(struct fl_waits *waits, pid_t tid, char letter)
{
    switch (letter) {
    case 'R':
        return FL_STATE_RUNNING;
    case 'S':
        return asleep(waits, tid);
    case 'D':
        return FL_STATE_DISK;
    case 'T':
    case 't':
        return FL_STATE_STOPPED;
    default:
        return FL_STATE_UNKNOWN;
    }
}
