#include "sources/bonds.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/text.h"
#include "sources/activity.h"
#include "sources/procfs.h"
#include "sources/public_memory.h"

/* For one process. Beyond them a wait counts as loose. */
enum {
    MOST_ENTRIES = 4096, /* threads, and descriptors */
    MOST_POLLED = 512,
    MOST_SOCKETS = 8, /* that are looked up in the kernel's tables, which is slow */
};

struct reading {
    struct fl_bonds *bonds;
    struct fl_waits *waits;
    pid_t pid;
    enum fl_pipe_use use;
    int sockets;
    struct fl_buffer maps;
};

struct descriptor {
    char path[24], target[64];
};

static enum fl_bond loosest(enum fl_bond a, enum fl_bond b)
{
    return a > b ? a : b;
}

static struct descriptor look_up(int folder, int fd)
{
    struct descriptor descriptor = { "", "" };
    snprintf(descriptor.path, sizeof descriptor.path, "fd/%d", fd);
    if (readlinkat(folder, descriptor.path, descriptor.target, sizeof descriptor.target - 1) < 0)
        descriptor.target[0] = '\0';
    return descriptor;
}

/* 0 unless it is of that kind. */
static uint64_t inode_of(const struct descriptor *descriptor, const char *kind)
{
    const char *target = descriptor->target;
    return fl_starts_with(target, kind) ? strtoull(target + strlen(kind), NULL, 10) : 0;
}

/* The link's own mode says which way the descriptor is open. */
static bool add_pipe(struct reading *reading, const struct descriptor *descriptor)
{
    struct fl_bonds *bonds = reading->bonds;
    uint64_t inode = inode_of(descriptor, "pipe:[");
    struct stat link;
    if (!inode || bonds->end_count == MOST_ENTRIES ||
        fstatat(reading->waits->folder, descriptor->path, &link, AT_SYMLINK_NOFOLLOW) ||
        !FL_RESERVE(bonds->ends, bonds->end_capacity, bonds->end_count + 1))
        return false;
    bonds->ends[bonds->end_count++] =
        (struct fl_pipe_end){ inode, reading->use, link.st_mode & S_IWUSR };
    return true;
}

static bool is_local(int folder, const struct descriptor *socket)
{
    char path[64], protocol[32] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", folder, socket->path);
    return getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1) > 0 &&
           fl_starts_with(protocol, "UNIX");
}

/* A local listener among other descriptors is more often a library's, such as CUDA's. */
static enum fl_bond on_descriptor(struct reading *reading, int fd, bool alone)
{
    struct descriptor descriptor = look_up(reading->waits->folder, fd);
    const char *target = descriptor.target;
    uint64_t socket = inode_of(&descriptor, "socket:[");
    if (add_pipe(reading, &descriptor))
        return FL_BOND_FIRM;
    if (!socket) {
        bool device = fl_starts_with(target, "/dev/") && !fl_starts_with(target, "/dev/pts/") &&
                      !fl_starts_with(target, "/dev/tty") && !fl_starts_with(target, "/dev/shm/");
        return *target == '/' && !device ? FL_BOND_OPEN : FL_BOND_LOOSE;
    }
    bool local = is_local(reading->waits->folder, &descriptor);
    bool main = reading->use == FL_PIPE_MAIN_WAITS, among_others = local && !alone;
    bool listens = (main || !among_others) && reading->sockets++ < MOST_SOCKETS &&
                   fl_socket_listens(reading->waits, socket);
    reading->bonds->awaits_clients |= main && listens;
    if (among_others)
        return FL_BOND_LOOSE;
    if (fd <= STDERR_FILENO || listens)
        return FL_BOND_OPEN;
    return local ? FL_BOND_PEER : FL_BOND_LOOSE;
}

static bool peek(const struct reading *reading, uint64_t address, void *out, size_t size)
{
    const struct fl_space *space = reading->waits->space;
    return space && space->read(space->context, address, out, size);
}

static enum fl_bond in_poll(struct reading *reading, uint64_t address, uint32_t count, bool timed)
{
    struct pollfd list[MOST_POLLED];
    if (!count || count > MOST_POLLED || !peek(reading, address, list, count * sizeof *list))
        return FL_BOND_LOOSE;
    enum fl_bond bond = timed ? FL_BOND_TIMED : FL_BOND_FIRM;
    for (uint32_t i = 0; i < count; i++)
        bond = loosest(bond, on_descriptor(reading, list[i].fd, count == 1));
    return bond;
}

static enum fl_bond in_select(struct reading *reading, const uint64_t *arguments)
{
    uint32_t bits = (uint32_t)arguments[0];
    enum fl_bond bond = FL_BOND_UNKNOWN;
    for (int i = 1; i <= 2; i++) {
        unsigned char set[FD_SETSIZE / 8] = { 0 };
        if (bits > FD_SETSIZE ||
            (arguments[i] && !peek(reading, arguments[i], set, (bits + 7) / 8)))
            return FL_BOND_LOOSE;
        for (int fd = 0; fd < (int)bits; fd++)
            if (set[fd / 8] >> fd % 8 & 1)
                bond = loosest(bond, on_descriptor(reading, fd, false));
    }
    return !bond ? FL_BOND_LOOSE : arguments[4] ? loosest(bond, FL_BOND_TIMED) : bond;
}

/* Its list can change while it waits. */
static enum fl_bond in_epoll(struct reading *reading, int fd)
{
    char path[32], text[8192];
    snprintf(path, sizeof path, "fdinfo/%d", fd);
    enum fl_bond bond = FL_BOND_LOOSE;
    if (fl_read_small(reading->waits->folder, path, text, sizeof text) <= 0)
        return bond;
    for (char *at = text; (at = strstr(at, "tfd:"));)
        bond = loosest(bond, on_descriptor(reading, (int)strtol(at + 4, &at, 10), false));
    return bond;
}

/* pthread_join waits on a word that holds the thread's id. */
static bool joins_sleeper(struct reading *reading, const uint64_t *arguments)
{
    pid_t tid = (pid_t)arguments[2];
    return !(arguments[1] & FUTEX_PRIVATE_FLAG) && tid > 0 &&
           fl_thread_state(reading->waits, tid, 'S') == FL_STATE_SLEEPING;
}

static enum fl_bond in_futex(struct reading *reading, const uint64_t *arguments)
{
    if (reading->use == FL_PIPE_MAIN_WAITS)
        reading->bonds->joins_sleeper = joins_sleeper(reading, arguments);
    if (arguments[3])
        return FL_BOND_TIMED;
    bool public = !(arguments[1] & FUTEX_PRIVATE_FLAG) &&
                  fl_is_public_memory(reading->waits->folder, &reading->maps, arguments[0]);
    return public ? FL_BOND_PEER : FL_BOND_FIRM;
}

static enum fl_bond bond_of(struct reading *reading, pid_t tid)
{
    uint64_t arguments[FL_CALL_ARGUMENTS] = { 0 };
    long call = fl_thread_call(reading->waits->folder, tid, arguments);
    switch (call) {
    case SYS_futex:
        return in_futex(reading, arguments);
    case SYS_wait4:
    case SYS_waitid:
        return FL_BOND_FIRM;
    case SYS_accept:
    case SYS_accept4:
        return on_descriptor(reading, (int)arguments[0], true) == FL_BOND_PEER ? FL_BOND_PEER
                                                                               : FL_BOND_OPEN;
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
        return on_descriptor(reading, (int)arguments[0], true);
#ifdef SYS_poll /* aarch64 has only their successors */
    case SYS_poll:
        return in_poll(reading, arguments[0], (uint32_t)arguments[1], (int)arguments[2] >= 0);
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return in_epoll(reading, (int)arguments[0]);
    case SYS_ppoll:
        return in_poll(reading, arguments[0], (uint32_t)arguments[1], arguments[2]);
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
        return in_select(reading, arguments);
    default:
        return call < 0 ? FL_BOND_UNKNOWN : FL_BOND_LOOSE;
    }
}

static void take_side_thread(struct reading *reading, int tid)
{
    enum fl_bond bond = tid == reading->pid ? FL_BOND_FIRM : bond_of(reading, tid);
    reading->bonds->side = loosest(reading->bonds->side, bond ? bond : FL_BOND_LOOSE);
}

static void take_descriptor(struct reading *reading, int fd)
{
    struct descriptor descriptor = look_up(reading->waits->folder, fd);
    add_pipe(reading, &descriptor);
}

/* False unless it saw them all. */
static bool take_each(struct reading *reading, const char *name,
                      void (*take)(struct reading *reading, int number))
{
    DIR *entries = fl_open_entries(reading->waits->folder, name);
    if (!entries)
        return false;
    const struct dirent *entry;
    for (int i = 0; (entry = readdir(entries)) && i < MOST_ENTRIES; i++)
        if (entry->d_name[0] != '.')
            take(reading, (int)fl_proc_number(entry->d_name));
    bool all = !entry;
    closedir(entries);
    return all;
}

/* Faults and children's ends come from within, and interpreters and terminal libraries handle the
 * rest unasked. The C library keeps those just below SIGRTMIN. */
static uint64_t waking_signals(uint64_t caught)
{
    static const int idle[] = { SIGINT,  SIGILL, SIGTRAP, SIGABRT,  SIGBUS,  SIGFPE,  SIGSEGV,
                                SIGPIPE, SIGSYS, SIGCHLD, SIGWINCH, SIGXCPU, SIGXFSZ, SIGQUIT };
    for (size_t i = 0; i < FL_COUNT(idle); i++)
        caught &= ~FL_SIGNAL_BIT(idle[i]);
    for (int number = SIGSYS + 1; number < SIGRTMIN; number++)
        caught &= ~FL_SIGNAL_BIT(number);
    return caught;
}

void fl_bonds_read(struct fl_bonds *bonds, struct fl_waits *waits, pid_t pid)
{
    struct reading reading = { .bonds = bonds, .waits = waits, .pid = pid };
    reading.use = FL_PIPE_MAIN_WAITS;
    bonds->main = bond_of(&reading, pid);
    reading.use = FL_PIPE_SIDE_WAITS;
    if (!bonds->main || !take_each(&reading, "task", take_side_thread))
        bonds->side = loosest(bonds->side, FL_BOND_LOOSE);
    reading.use = FL_PIPE_HELD;
    take_each(&reading, "fd", take_descriptor);
    fl_buffer_free(&reading.maps);

    char timers[16];
    bonds->handled = waking_signals(fl_signal_masks(waits->folder).caught);
    bonds->alarmed = bonds->handled & FL_SIGNAL_BIT(SIGALRM) ||
                     fl_read_small(waits->folder, "timers", timers, sizeof timers) > 0;
}

void fl_bonds_free(struct fl_bonds *bonds)
{
    free(bonds->ends);
    *bonds = (struct fl_bonds){ 0 };
}

bool fl_holds_other_end(const struct fl_bonds *bonds, const struct fl_pipe_end *end)
{
    for (size_t i = 0; i < bonds->end_count; i++)
        if (bonds->ends[i].inode == end->inode && bonds->ends[i].writing != end->writing)
            return true;
    return false;
}
