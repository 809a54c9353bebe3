#include "recorder/intake/probe_port.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "recorder/intake/ticks.h"
#include "sources/remote_space.h"

#define SHORTEST_TIMING (200 * FL_MICROSECOND)
/* The kernel lowers this to net.core.somaxconn. */
#define LONGEST_BACKLOG 65535

static void draw(uint64_t numbers[2])
{
    if (getrandom(numbers, 2 * sizeof *numbers, GRND_NONBLOCK) == 2 * sizeof *numbers)
        return;
    /* Every program is given sixteen random bytes, even where getrandom is forbidden. */
    memcpy(numbers, (const void *)getauxval(AT_RANDOM), 2 * sizeof *numbers); // NOLINT
    numbers[0] = (numbers[0] ^ numbers[1] >> 29 ^ (uint64_t)fl_now()) * 0x9e3779b97f4a7c15;
    numbers[1] = (uint64_t)fl_now();
}

/* Once a user has more descriptors in transit than may be open, the job can pass none either. */
static int backlog(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit))
        return LONGEST_BACKLOG;
    rlim_t share = limit.rlim_cur / 4 * 3;
    return share < LONGEST_BACKLOG ? (int)share : LONGEST_BACKLOG;
}

int fl_probe_port_open(struct fl_probe_port *port)
{
    return fl_probe_port_open_at(port, NULL);
}

int fl_probe_port_open_at(struct fl_probe_port *port, const char *name)
{
    uint64_t random[2];
    draw(random);
    *port = (struct fl_probe_port){
        .socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
        .token = random[0],
        .clock = fl_ticks_best_clock(),
    };
    if (port->socket < 0)
        return -errno;
    struct fl_tick_point opened = fl_ticks_read_point(port->clock);
    port->opened_ticks = opened.ticks;
    port->opened_at = opened.time;

    if (name)
        snprintf(port->address, sizeof port->address, "%s", name);
    else
        snprintf(port->address, sizeof port->address, "floodline-%016" PRIx64, random[1]);
    size_t len = strlen(port->address);
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    memcpy(address.sun_path + 1, port->address, len);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + len);
    if (bind(port->socket, (struct sockaddr *)&address, size) || listen(port->socket, backlog())) {
        int result = -errno;
        fl_close(&port->socket);
        return result;
    }
    return 0;
}

void fl_probe_port_claim(const struct fl_probe_port *port)
{
    if (port->socket >= 0)
        listen(port->socket, backlog());
}

static uint64_t ticks_per_millisecond(const struct fl_probe_port *port)
{
    if (port->clock == FL_CLOCK_MONOTONIC)
        return FL_MILLISECOND;
    struct fl_tick_point now;
    do
        now = fl_ticks_read_point(port->clock);
    while (now.time - port->opened_at < SHORTEST_TIMING);
    return (uint64_t)((double)(now.ticks - port->opened_ticks) * FL_MILLISECOND /
                      (double)(now.time - port->opened_at));
}

struct fl_probe_setting fl_probe_port_setting(const struct fl_probe_port *port, int64_t interval)
{
    struct fl_probe_setting setting;
    snprintf(setting.text, sizeof setting.text, "%s:%" PRIx64 ":%d:%" PRIu64 ":%" PRId64 ":%d:%d",
             port->address, port->token, (int)port->clock, ticks_per_millisecond(port),
             fl_max(interval / FL_MILLISECOND, 1), (int)port->stacks, fl_ptrace_scope() == 1);
    return setting;
}
