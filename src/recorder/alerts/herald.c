#include "recorder/alerts/herald.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "recorder/messages.h"

enum {
    MAX_ATTRS = 12,
    NAME_COLUMNS = 40
};

void fl_herald_print(const struct fl_herald *herald, const char *text)
{
    if (herald->options->socket >= 0) {
        struct fl_message message = { .kind = FL_MESSAGE_NOTICE };
        snprintf(message.text, sizeof message.text, "%s", text);
        fl_message_send(herald->options->socket, &message, NULL, 0);
    } else if (poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) > 0) {
        fl_say("%s", text);
    }
}

void fl_herald_alert(struct fl_herald *herald, const char *kind, const char *text,
                     struct fl_attrs figures)
{
    struct fl_session *session = herald->session;
    struct fl_attr items[MAX_ATTRS] = { FL_TEXT("kind", kind), FL_TEXT("text", text) };
    struct fl_attrs attrs = { items, 2 };
    for (size_t i = 0; i < figures.count && attrs.count < MAX_ATTRS; i++)
        items[attrs.count++] = figures.items[i];
    fl_writer_mark(session->writer, session->job, fl_session_now(session), "alert", attrs);
    herald->news = true;
    if (!herald->options->alerts.silent)
        fl_herald_print(herald, text);
}

void fl_herald_missing_kernels(struct fl_herald *herald, const char *reason)
{
    if (herald->told_of_kernels || herald->options->alerts.silent)
        return;
    herald->told_of_kernels = true;
    char text[256];
    snprintf(text, sizeof text, "kernels are not being traced: %s", reason);
    fl_herald_print(herald, text);
}

void fl_name_member(struct fl_buffer *out, const struct fl_member *member)
{
    if (member->identity.rank.rank != FL_UNKNOWN)
        fl_buffer_printf(out, "rank %" PRId64 ", ", member->identity.rank.rank);
    fl_buffer_printf(out, "pid %d (%s", member->process.pid,
                     member->stat.forked ? "a fork of " : "");
    fl_short_command(out, member->identity.command ? member->identity.command : "?", NAME_COLUMNS);
    fl_buffer_byte(out, ')');
}
