#include "launch/notices.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "launch/deadline.h"
#include "launch/helper.h"

#define NAP (10 * FL_MILLISECOND)

static bool ends_mid_line(int file)
{
    struct stat status;
    char last;
    return file >= 0 && !fstat(file, &status) && status.st_size &&
           pread(file, &last, 1, status.st_size - 1) == 1 && last != '\n';
}

/* `file` is standard error opened for reading, or -1. */
static _Noreturn void print_notices(int socket, int file)
{
    char line[1 + FL_NOTICE_MAX] = "\n";
    for (ssize_t len; (len = recv(socket, line + 1, FL_NOTICE_MAX, 0)) > 0;) {
        int64_t deadline = fl_now() + FL_LINE_END_PATIENCE;
        bool mid_line;
        while ((mid_line = ends_mid_line(file)) && fl_now() < deadline)
            fl_nap(NAP);
        fl_write_all(STDERR_FILENO, line + !mid_line, (size_t)len + mid_line);
    }
    _exit(0);
}

static void start_helper(struct fl_notices *notices, int file)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return;
    const int keep[] = { STDERR_FILENO, ends[1], file };
    const struct fl_helper helper = { .name = "fl-notices",
                                      .keep = keep,
                                      .keep_count = FL_COUNT(keep) };
    if (fl_helper_fork(notices->console->helpers, &helper) == 0)
        print_notices(ends[1], file);
    close(ends[1]);
    notices->socket = ends[0];
}

static bool post(int socket, const struct fl_buffer *line)
{
    return send(socket, line->data, line->len, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

/* A relay that is far behind must keep room for the supervisor's own requests. */
static bool has_room(int socket)
{
    return poll(&(struct pollfd){ .fd = socket, .events = POLLOUT }, 1, 0) > 0;
}

void fl_notices_send(struct fl_notices *notices, const char *text)
{
    const struct fl_console *console = notices->console;
    const struct fl_channel *channel = NULL;
    for (size_t i = 0; i < console->count; i++)
        if (console->channels[i].last_fd == STDERR_FILENO && !console->diverted)
            channel = &console->channels[i];
    bool is_file = channel && channel->relay.kind == FL_RELAY_FILE;
    struct fl_buffer line = { 0 };
    fl_buffer_puts(&line, "floodline: ");
    fl_text_for_terminal(&line, text, FL_NOTICE_COLUMNS);
    fl_buffer_byte(&line, '\n');
    if (!line.failed &&
        (!channel || is_file || !has_room(channel->control) || !post(channel->control, &line))) {
        if (notices->socket < 0)
            start_helper(notices, is_file ? channel->relay.source : -1);
        post(notices->socket, &line);
    }
    fl_buffer_free(&line);
}

void fl_notices_close(struct fl_notices *notices)
{
    fl_close(&notices->socket);
}
