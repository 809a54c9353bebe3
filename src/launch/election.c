#include "launch/election.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "launch/helper.h"
#include "recorder/intake/ticks.h"
#include "recorder/messages.h"
#include "sources/affinity.h"

/* For a dying recorder to let go of the probes' port; then we do without. */
#define PORT_PATIENCE (500 * FL_MILLISECOND)
/* For whoever holds the name to take us; then we elect ourselves under another. */
#define DOOR_PATIENCE (5 * FL_SECOND)

enum {
    BACKLOG = 4096
};

static void mix(uint64_t *hash, const void *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++)
        *hash = (*hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
}

static void mix_text(uint64_t *hash, const char *text)
{
    mix(hash, text, strlen(text) + 1);
}

static void mix_number(uint64_t *hash, uint64_t number)
{
    mix(hash, &number, sizeof number);
}

/* A recorder reads only the GPUs that its own cgroup allows, which may differ from task to task. */
static void mix_gpus(uint64_t *hash)
{
    static const char *const patterns[] = { "/dev/nvidia[0-9]*", "/dev/dri/renderD*" };
    for (size_t i = 0; i < FL_COUNT(patterns); i++) {
        glob_t found = { 0 };
        glob(patterns[i], 0, NULL, &found);
        for (size_t n = 0; n < found.gl_pathc; n++)
            if (access(found.gl_pathv[n], R_OK) == 0)
                mix_text(hash, found.gl_pathv[n]);
        globfree(&found);
    }
}

/* Tasks share a name only if one recorder could record them all as well as its own. */
static uint64_t name_for(const char *run)
{
    static const char *const namespaces[] = { "/proc/self/ns/pid", "/proc/self/ns/user",
                                              "/proc/self/ns/time" };
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    mix_text(&hash, FLOODLINE_VERSION);
    mix_text(&hash, run);
    mix_text(&hash, host);
    mix_number(&hash, geteuid());
    mix_number(&hash, fl_ticks_best_clock());
    for (size_t i = 0; i < FL_COUNT(namespaces); i++) {
        struct stat space;
        mix_number(&hash, stat(namespaces[i], &space) ? 0 : space.st_ino);
    }
    mix_gpus(&hash);
    return hash;
}

int fl_election_open(struct fl_election *election, char *const *argv, const char *run)
{
    *election = (struct fl_election){ .wake = -1, .name = name_for(run) };
    election->file = fl_task_memory_create(&election->memory, argv, environ);
    if (election->file < 0)
        return election->file;
    struct fl_task_page *page = election->memory.page;
    fl_allocated_cpus(page->cpus, sizeof page->cpus);
    return 0;
}

void fl_election_close(struct fl_election *election)
{
    fl_close(&election->file);
    fl_close(&election->wake);
}

struct fl_socket_name fl_election_port(const struct fl_election *election)
{
    struct fl_socket_name name;
    snprintf(name.text, sizeof name.text, "floodline-%016" PRIx64, election->name);
    return name;
}

/* A socket that is bound or connected, or -errno. */
static int open_socket(const struct fl_election *election, const char *purpose, bool bound)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int len = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s-%s",
                       fl_election_port(election).text, purpose);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    const struct sockaddr *where = (const struct sockaddr *)&address;
    if ((bound ? bind(fd, where, size) : connect(fd, where, size)) == 0)
        return fd;
    int result = -errno;
    close(fd);
    return result;
}

bool fl_election_claim_voice(const struct fl_election *election)
{
    return open_socket(election, "voice", true) != -EADDRINUSE;
}

static void withdraw(struct fl_election *election)
{
    mix_number(&election->name, (uint64_t)getpid());
    mix_number(&election->name, (uint64_t)fl_now());
    election->since = 0;
}

static int join(struct fl_election *election)
{
    int socket = open_socket(election, "tasks", false);
    if (socket < 0)
        return socket;
    struct fl_message message = { .kind = FL_MESSAGE_JOIN };
    snprintf(message.text, sizeof message.text, "%s", election->stream);
    const int files[] = { election->file, election->wake };
    int result = -EAGAIN;
    if (fl_own_peer(socket))
        result = fl_message_send(socket, &message, files, FL_COUNT(files));
    else
        withdraw(election); /* any user can bind any abstract name */
    if (result)
        close(socket);
    return result == -EPIPE || result == -ECONNRESET ? -EAGAIN : result ? result : socket;
}

static _Noreturn void become_recorder(const struct fl_election *election,
                                      const struct fl_probe_port *port, int door)
{
    setsid();
    /* Ours may name the probe by now, which the recorder's own children must not load. */
    environ = election->memory.environment;
    struct fl_recorder_options options = election->options;
    struct fl_folder folder = *options.folder;
    struct fl_error error;
    fl_folder_add_stream(&folder, options.max_size, &error); /* the writer will say what is wrong */
    if (!folder.stream[0])
        _exit(1);
    folder.seat = -1; /* that is our supervisor's */
    struct fl_sharing sharing = { .door = door, .expected = election->expected };
    options.folder = &folder;
    options.shared = &sharing;
    options.port = *port;
    options.command.argv = election->memory.arguments;
    options.socket = open("/", O_PATH | O_CLOEXEC); /* until a task takes that number */
    _exit(fl_recorder_run(&options) ? 1 : 0);
}

/* The recorder is nobody's child: it is no orphan of this task, and no launcher that kills or waits
 * for this task's descendants finds it. */
static int start_recorder(const struct fl_election *election, struct fl_helpers *helpers,
                          const struct fl_probe_port *port, int door)
{
    const int keep[] = { election->options.folder->fd, port->socket, door };
    const struct fl_helper helper = { .name = "fl-recorder",
                                      .keep = keep,
                                      .keep_count = FL_COUNT(keep) };
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    pid_t pid = fl_helper_fork(helpers, &helper);
    if (pid == 0) {
        pid_t recorder = fork();
        if (recorder == 0)
            become_recorder(election, port, door);
        _exit(recorder < 0);
    }
    int status = 0;
    if (pid > 0) {
        while (waitpid(pid, &status, WUNTRACED) == pid && WIFSTOPPED(status))
            kill(pid, SIGCONT);
        fl_helpers_remove(helpers, pid);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return pid < 0 || status ? -ENOMEM : 0;
}

static int open_port(const struct fl_election *election, struct fl_probe_port *port)
{
    const struct fl_probe_port *first = &election->options.port;
    int result = fl_probe_port_open_at(port, fl_election_port(election).text);
    /* Scopes that are open may have begun at any time since the first recorder did. */
    if (election->stream[0] && first->opened_at) {
        port->opened_at = first->opened_at;
        port->opened_ticks = first->opened_ticks;
    }
    return result == -EADDRINUSE && fl_now() - election->since < PORT_PATIENCE ? -EAGAIN : 0;
}

static int stand(struct fl_election *election, struct fl_helpers *helpers)
{
    int door = open_socket(election, "tasks", true);
    if (door < 0)
        return door == -EADDRINUSE ? -EAGAIN : door;
    struct fl_probe_port port;
    int result = open_port(election, &port);
    if (!result && listen(door, BACKLOG))
        result = -errno;
    int socket = result ? result : join(election);
    if (socket >= 0)
        result = start_recorder(election, helpers, &port, door);
    if (result)
        fl_close(&socket);
    fl_close(&port.socket);
    close(door);
    return result ? result : socket;
}

int fl_election_try(struct fl_election *election, struct fl_helpers *helpers)
{
    if (election->since && fl_now() - election->since > DOOR_PATIENCE)
        withdraw(election);
    if (!election->since)
        election->since = fl_now();
    int socket = join(election);
    if (socket == -ECONNREFUSED)
        socket = stand(election, helpers);
    if (socket >= 0)
        election->since = 0;
    return socket;
}
