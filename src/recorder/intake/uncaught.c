#include "recorder/intake/uncaught.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/traceback.h"
#include "recorder/stacks/stack_log.h"

/* A program that embeds Python may print errors and go on. */
#define MOST_PER_PROCESS 8
#define LONGEST_MESSAGE 1000
/* A time that is older is of a clock in another namespace. */
#define OLDEST (10 * FL_SECOND)

struct fl_uncaught_report {
    struct fl_uncaught head; /* its time is on the stream's clock once it is received */
    char text[FL_MAX_TRACEBACK + 1];
};

static const char *masked(struct fl_session *session, struct fl_buffer *out, const char *text)
{
    fl_secrets_mask(&session->secrets, text, strlen(text), out);
    if (out->len > LONGEST_MESSAGE)
        out->data[LONGEST_MESSAGE] = '\0';
    return fl_buffer_text(out);
}

static uint32_t define_stack(struct fl_session *session, const struct fl_traceback *traceback)
{
    uint32_t frames[FL_TRACEBACK_CALLS];
    size_t count = 0;
    for (size_t i = 0; i < traceback->call_count; i++) {
        const struct fl_traceback_call *call = &traceback->calls[i];
        frames[count] = fl_masked_python_frame(
            session, &(struct fl_location){ call->function, call->file, call->line });
        count += frames[count] != 0;
    }
    return count ? fl_writer_stack(session->writer, frames, count) : 0;
}

static void write_report(struct fl_session *session, struct fl_member *member,
                         struct fl_guest *guest, struct fl_uncaught_report *report)
{
    struct fl_traceback traceback;
    if (!fl_parse_traceback(report->text, &traceback))
        return;
    const struct fl_uncaught *head = &report->head;
    struct fl_sample sample = {
        .time = head->time,
        .tid = head->tid == head->pid ? member->process.pid : head->tid,
        .state = FL_STATE_RUNNING,
        .reason = FL_SAMPLE_CRASH,
    };
    fl_writer_sample(session->writer, member->track, &sample, define_stack(session, &traceback));
    struct fl_buffer texts[4] = { 0 };
    bool chained = traceback.last.type != traceback.origin.type;
    bool same_image = guest && guest->image == head->handover.image;
    fl_writer_mark(
        session->writer, member->track, head->time, "crash",
        FL_ATTRS(
            FL_NUMBER("tid", sample.tid),
            FL_TEXT("exception", masked(session, &texts[0], traceback.origin.type)),
            FL_TEXT("message", masked(session, &texts[1], traceback.origin.message)),
            FL_TEXT("raised_as", chained ? masked(session, &texts[2], traceback.last.type) : NULL),
            FL_TEXT("raised_with",
                    chained ? masked(session, &texts[3], traceback.last.message) : NULL),
            FL_NUMBER("remote", traceback.remote ? 1 : FL_UNKNOWN),
            FL_TEXT("scope", same_image ? fl_guest_scope_name(guest, head->scope) : NULL)));
    for (size_t i = 0; i < FL_COUNT(texts); i++)
        fl_buffer_free(&texts[i]);
}

void fl_uncaught_flush(struct fl_guest *guest)
{
    struct fl_session *session = guest->lodging->session;
    if (!guest->uncaught || fl_guest_awaits_identity(guest, fl_session_now(session)))
        return;
    write_report(session, guest->member, guest, guest->uncaught);
    free(guest->uncaught);
    guest->uncaught = NULL;
}

void fl_uncaught_receive(struct fl_tree *tree, pid_t pid, int connection)
{
    struct fl_session *session = tree->session;
    struct fl_uncaught_report *report = malloc(sizeof *report);
    ssize_t len =
        report ? recv(connection, report, sizeof report->head + FL_MAX_TRACEBACK, MSG_DONTWAIT) : 0;
    struct fl_member *member =
        len > (ssize_t)sizeof report->head ? fl_tree_admit(tree, pid, report->head.parent) : NULL;
    if (!member || member->stacks.exceptions == MOST_PER_PROCESS) {
        fl_writer_lost(session->writer, 1);
        free(report);
        return;
    }
    member->stacks.exceptions++;
    if (member->identity.rank.world_size > 1)
        tree->rank_failed_at = fl_session_now(session);
    report->text[(size_t)len - sizeof report->head] = '\0';
    int64_t now = fl_now(), time = report->head.time;
    bool credible = time <= now && time >= fl_max(now - OLDEST, session->origin);
    report->head.time = (credible ? time : now) - session->origin;
    struct fl_guest *guest = member->probe.guest;
    if (guest) {
        free(guest->uncaught);
        guest->uncaught = report;
        fl_uncaught_flush(guest);
    } else {
        write_report(session, member, NULL, report);
        free(report);
    }
}
