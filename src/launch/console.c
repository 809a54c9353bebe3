#include "launch/console.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/io.h"
#include "launch/deadline.h"
#include "launch/helper.h"

#define RESTART_PERIOD (100 * FL_MILLISECOND)

/* By default a user has 64 MiB of pipes, after which the job's own new pipes are tiny, and 128
 * inotify instances. */
enum {
    PIPES_OF_ALL_TASKS = 4 << 20, /* for each channel */
    SMALLEST_PIPE = 16 << 10,
    MOST_WATCHING_TASKS = 16
};

struct destination {
    enum {
        UNTOUCHED,
        DISCARD,
        STREAM,
        TERMINAL,
        REGULAR
    } type;
    dev_t device;
    ino_t inode;
};

static bool takes_output(int fd)
{
    bool hung_up = poll(&(struct pollfd){ .fd = fd }, 1, 0) != 0;
    return fl_is_inherited(fd) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY && !hung_up;
}

/* Where the job's writes would fail or a device gives them meaning, no relay can stand in. */
static struct destination identify(int fd)
{
    struct stat file;
    if (!takes_output(fd) || fstat(fd, &file))
        return (struct destination){ .type = UNTOUCHED };
    if (S_ISREG(file.st_mode))
        return (struct destination){ REGULAR, file.st_dev, file.st_ino };
    if (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode))
        return (struct destination){ STREAM, file.st_dev, file.st_ino };
    if (isatty(fd)) {
        unsigned device; /* the same through /dev/tty as through its own name */
        return (struct destination){ TERMINAL, ioctl(fd, TIOCGDEV, &device) ? file.st_rdev : device,
                                     0 };
    }
    bool is_null = S_ISCHR(file.st_mode) && file.st_rdev == makedev(1, 3);
    return (struct destination){ .type = is_null ? DISCARD : UNTOUCHED };
}

static bool same_place(const struct destination *a, const struct destination *b)
{
    return a->type == b->type && a->type != DISCARD && a->device == b->device &&
           a->inode == b->inode;
}

static bool is_open(const struct fl_channel *channel)
{
    return channel->relay.source >= 0;
}

static void close_channel(struct fl_channel *channel)
{
    fl_close(&channel->relay.source);
    fl_close(&channel->relay.destination);
    fl_close(&channel->job_end);
    fl_close(&channel->control);
    channel->unanswered = 0;
}

static bool reopen_file(struct fl_channel *channel)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", channel->first_fd);
    int source = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    /* What the file holds already is not this job's output. */
    if (source >= 0 && lseek(source, 0, SEEK_END) < 0)
        fl_close(&source);
    channel->relay.kind = FL_RELAY_FILE;
    channel->relay.source = source;
    return source >= 0;
}

/* A task's relay empties its pipe with one read, which therefore never ends within a line. */
static int pipe_size(const struct fl_console *console)
{
    int size = console->task ? FL_OUTPUT_CHUNK_MAX : FL_RELAY_PIPE_SIZE;
    while (console->task && size > SMALLEST_PIPE && console->tasks > PIPES_OF_ALL_TASKS / size)
        size /= 2;
    return size;
}

static bool interpose(struct fl_channel *channel, enum fl_relay_kind kind, int size)
{
    struct fl_relay *relay = &channel->relay;
    relay->kind = kind;
    relay->destination = fcntl(channel->first_fd, F_DUPFD_CLOEXEC, 0);
    if (relay->destination < 0)
        return false;
    int ends[2];
    if (kind == FL_RELAY_TERMINAL ? fl_pty_open(&relay->pty, relay->destination, ends)
                                  : pipe2(ends, O_CLOEXEC))
        return false;
    if (kind == FL_RELAY_PIPE)
        fcntl(ends[0], F_SETPIPE_SZ, size);
    relay->source = ends[0];
    channel->job_end = ends[1];
    return fcntl(relay->source, F_SETFL, O_NONBLOCK) == 0;
}

/* Each task would read all the others' lines from a file that it inherits or appends to. */
static bool others_may_write(const struct destination *destination, int fd)
{
    for (int theirs = STDOUT_FILENO; theirs <= STDERR_FILENO; theirs++) {
        char path[64];
        struct stat file;
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getppid(), theirs);
        if (!stat(path, &file) && file.st_dev == destination->device &&
            file.st_ino == destination->inode)
            return true;
    }
    return fcntl(fd, F_GETFL) & O_APPEND;
}

static void add_channel(struct fl_console *console, const char *name, int first_fd, int last_fd,
                        const struct destination *destination)
{
    if (destination->type == UNTOUCHED)
        return;
    struct fl_channel *channel = &console->channels[console->count];
    *channel = (struct fl_channel){
        .name = name,
        .first_fd = first_fd,
        .last_fd = last_fd,
        .job_end = -1,
        .control = -1,
        .relay = { .source = -1, .destination = -1, .control = -1, .wake = -1 },
    };
    const struct fl_task_memory *task = console->task;
    channel->relay.shares_pipe = task && destination->type == STREAM;
    channel->relay.unwatched = task && console->tasks > MOST_WATCHING_TASKS;
    enum fl_relay_kind kind = destination->type == TERMINAL ? FL_RELAY_TERMINAL : FL_RELAY_PIPE;
    bool own_file =
        destination->type == REGULAR && !(task && others_may_write(destination, first_fd));
    if ((own_file && reopen_file(channel)) || interpose(channel, kind, pipe_size(console)))
        channel->relay.ring = task ? fl_task_ring(task, console->count) : fl_output_ring_create();
    if (channel->relay.ring) {
        console->count++;
        return;
    }
    int error = errno;
    close_channel(channel);
    fl_warn(console->helpers, "the job's %s is not recorded: %s", name, strerror(error));
}

void fl_console_open(struct fl_console *console, bool merged)
{
    struct destination out = identify(STDOUT_FILENO), err = identify(STDERR_FILENO);
    console->diverted = merged && out.type != UNTOUCHED && !same_place(&out, &err);
    /* Two channels to one place would reorder lines. */
    if (same_place(&out, &err) || console->diverted) {
        add_channel(console, "output", STDOUT_FILENO, STDERR_FILENO, &out);
        if (console->diverted && console->count &&
            console->channels->job_end < 0) /* it is a file */
            console->channels->job_end = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    } else {
        add_channel(console, "stdout", STDOUT_FILENO, STDOUT_FILENO, &out);
        add_channel(console, "stderr", STDERR_FILENO, STDERR_FILENO, &err);
    }
}

static void ask_to_catch_up(struct fl_channel *channel)
{
    channel->unanswered++;
    if (channel->control >= 0)
        send(channel->control, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static _Noreturn void run_relay(struct fl_relay *relay, int control)
{
    fl_helper_set_title("fl-relay", NULL);
    relay->control = control;
    if (relay->kind == FL_RELAY_FILE)
        fl_relay_tail(relay);
    else
        fl_relay_copy(relay);
    _exit(0);
}

static int start_relay(struct fl_console *console, struct fl_channel *channel)
{
    channel->next_start = fl_now() + RESTART_PERIOD;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;
    struct fl_relay *relay = &channel->relay;
    const int keep[] = { relay->source, relay->destination, relay->wake, ends[1] };
    const struct fl_helper helper = { .name = "fl-relay",
                                      .keep = keep,
                                      .keep_count = FL_COUNT(keep) };
    pid_t pid = fl_helper_fork(console->helpers, &helper);
    if (pid == 0)
        run_relay(relay, ends[1]);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return pid;
    }
    channel->pid = pid;
    channel->control = ends[0];
    if (channel->unanswered) {
        channel->unanswered = 0;
        ask_to_catch_up(channel);
    }
    return 0;
}

void fl_console_start(struct fl_console *console, int wake)
{
    for (size_t i = 0; i < console->count; i++) {
        struct fl_channel *channel = &console->channels[i];
        channel->relay.wake = wake;
        int error = wake < 0 ? 0 : start_relay(console, channel);
        if (!channel->pid)
            close_channel(channel);
        if (error)
            fl_warn(console->helpers, "the job's %s is not recorded: %s", channel->name,
                    strerror(-error));
    }
}

void fl_console_redirect(const struct fl_console *console)
{
    for (size_t i = 0; i < console->count; i++) {
        const struct fl_channel *channel = &console->channels[i];
        for (int fd = channel->first_fd; channel->job_end >= 0 && fd <= channel->last_fd; fd++)
            dup2(channel->job_end, fd);
    }
}

void fl_console_close_job_ends(struct fl_console *console)
{
    for (size_t i = 0; i < console->count; i++)
        fl_close(&console->channels[i].job_end);
}

static void read_answers(struct fl_console *console, struct fl_channel *channel)
{
    while (channel->control >= 0) {
        int result = 0;
        ssize_t len = recv(channel->control, &result, sizeof result, MSG_DONTWAIT);
        if (len < 0 && errno == EAGAIN)
            return;
        if (len <= 0)
            fl_close(&channel->control);
        else if (result)
            fl_warn(console->helpers, "cannot write the job's %s: %s", channel->name,
                    strerror(-result));
        else if (channel->unanswered)
            channel->unanswered--;
    }
}

static int64_t restart_time(const struct fl_channel *channel)
{
    return is_open(channel) && !channel->pid ? channel->next_start : FL_NEVER;
}

void fl_console_tend(struct fl_console *console)
{
    for (size_t i = 0; i < console->count; i++) {
        struct fl_channel *channel = &console->channels[i];
        read_answers(console, channel);
        if (restart_time(channel) <= fl_now())
            start_relay(console, channel);
    }
}

int64_t fl_console_deadline(const struct fl_console *console)
{
    int64_t deadline = FL_NEVER;
    for (size_t i = 0; i < console->count; i++)
        deadline = fl_min(deadline, restart_time(&console->channels[i]));
    return deadline;
}

void fl_console_reaped(struct fl_console *console, pid_t pid, int status)
{
    for (size_t i = 0; i < console->count; i++) {
        struct fl_channel *channel = &console->channels[i];
        if (channel->pid != pid)
            continue;
        read_answers(console, channel);
        fl_close(&channel->control);
        channel->pid = 0;
        /* One side has closed; closing our copies lets the other side notice. */
        if (WIFEXITED(status))
            close_channel(channel);
    }
}

void fl_console_sync(struct fl_console *console)
{
    for (size_t i = 0; i < console->count; i++)
        if (is_open(&console->channels[i]))
            ask_to_catch_up(&console->channels[i]);
}

static bool carries_output(const struct fl_channel *channel)
{
    return channel->relay.destination >= 0;
}

bool fl_console_delivered(const struct fl_console *console)
{
    for (size_t i = 0; i < console->count; i++)
        if (console->channels[i].unanswered && carries_output(&console->channels[i]))
            return false;
    return true;
}

bool fl_console_synced(const struct fl_console *console)
{
    for (size_t i = 0; i < console->count; i++)
        if (console->channels[i].unanswered)
            return false;
    return true;
}

size_t fl_console_carriers(const struct fl_console *console)
{
    size_t count = 0;
    for (size_t i = 0; i < console->count; i++)
        count += console->channels[i].pid && carries_output(&console->channels[i]);
    return count;
}

bool fl_console_resize(struct fl_console *console)
{
    bool changed = false;
    for (size_t i = 0; i < console->count; i++) {
        struct fl_channel *channel = &console->channels[i];
        if (is_open(channel) && channel->relay.kind == FL_RELAY_TERMINAL)
            changed |= fl_pty_copy_size(&channel->relay.pty);
    }
    return changed;
}
