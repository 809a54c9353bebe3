#include "launch/deposits.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "recorder/messages.h"

#define SWEEP_PERIOD (2 * FL_SECOND)
enum {
    SPARE_DESCRIPTORS = 32, /* for relays and elections */
    SWEEP_EVERY = 32        /* deposits, as a job of short programs leaves many */
};

static bool has_ended(pid_t pid)
{
    return getpgid(pid) < 0 && errno == ESRCH;
}

/* A new page from the same pid ends the old one. `newer` may be NULL. */
static bool is_replaced(const struct fl_deposit *deposit, const struct fl_message *newer)
{
    return newer && newer->handover.kind == FL_HANDOVER_PAGE && newer->pid == deposit->pid;
}

static void drop(struct fl_deposits *deposits, const struct fl_message *newer, bool ended_too)
{
    size_t kept = 0, sent = 0;
    for (size_t i = 0; i < deposits->count; i++) {
        const struct fl_deposit *deposit = &deposits->items[i];
        if (is_replaced(deposit, newer) || (ended_too && has_ended(deposit->pid))) {
            close(deposit->file);
            continue;
        }
        sent += i < deposits->sent;
        deposits->items[kept++] = *deposit;
    }
    deposits->count = kept;
    deposits->sent = sent;
}

static bool leaves_descriptors(int file)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)file + SPARE_DESCRIPTORS < limit.rlim_cur;
}

void fl_deposits_keep(struct fl_deposits *deposits, const struct fl_message *message, int *file)
{
    drop(deposits, message, deposits->count % SWEEP_EVERY == 0);
    if (*file < 0 || message->pid <= 0 || deposits->count == FL_MAX_DEPOSITS ||
        deposits->sent < deposits->count || !leaves_descriptors(*file))
        return;
    deposits->items[deposits->count++] =
        (struct fl_deposit){ message->handover, message->pid, *file };
    deposits->sent++;
    *file = -1;
}

void fl_deposits_send(struct fl_deposits *deposits, int socket)
{
    for (; deposits->sent < deposits->count; deposits->sent++) {
        const struct fl_deposit *deposit = &deposits->items[deposits->sent];
        const struct fl_message message = { .kind = FL_MESSAGE_DEPOSIT,
                                            .pid = deposit->pid,
                                            .handover = deposit->handover };
        if (fl_message_send(socket, &message, &deposit->file, 1) == -EAGAIN)
            return;
    }
}

int64_t fl_deposits_deadline(const struct fl_deposits *deposits)
{
    return deposits->count ? deposits->swept_at + SWEEP_PERIOD : FL_NEVER;
}

void fl_deposits_tend(struct fl_deposits *deposits)
{
    if (fl_now() < fl_deposits_deadline(deposits))
        return;
    deposits->swept_at = fl_now();
    drop(deposits, NULL, true);
}

void fl_deposits_clear(struct fl_deposits *deposits)
{
    while (deposits->count)
        close(deposits->items[--deposits->count].file);
    deposits->sent = 0;
}
