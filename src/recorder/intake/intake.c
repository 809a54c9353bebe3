#include "recorder/intake/intake.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/io.h"
#include "recorder/heap/heap.h"
#include "recorder/identity.h"
#include "recorder/intake/arrivals.h"
#include "recorder/intake/open_scopes.h"

/* Accepting may put off a sample by about this much. */
#define SLICE FL_MILLISECOND
/* By so many, if the sample would otherwise count a well-filled ring as the job's memory. */
#define SLICES_FOR_A_RING 16
#define BATCH_PERIOD (5 * FL_MILLISECOND)
#define STARVED_PAUSE (50 * FL_MILLISECOND)
/* For the port to empty, before an ended guest is let go all the same. */
#define PORT_PATIENCE FL_SECOND
#define ROUNDS_BEFORE_COMMIT 10

static void weigh(struct fl_tree *tree, struct fl_guest *guest)
{
    struct fl_member *member = guest->member;
    if (member->probe.guest != guest)
        return;
    member->probe.shmem = fl_guest_page_weight(guest) + fl_heap_weight(guest->heap);
    for (struct fl_lane *lane = guest->lanes; lane; lane = lane->next)
        member->probe.shmem += fl_lane_weight(lane);
    tree->unseen_probe_shmem = fl_max(tree->unseen_probe_shmem, fl_member_unseen_shmem(member));
}

static void listen_once(struct fl_intake *intake, int operation)
{
    struct epoll_event event = { EPOLLIN | EPOLLONESHOT, { .u64 = intake->tag } };
    intake->listening =
        !epoll_ctl(intake->tree->events, operation, intake->handovers.events, &event);
    if (intake->listening)
        intake->tree->heard_until = FL_NEVER;
}

struct fl_intake *fl_intake_open(const struct fl_probe_port *port, struct fl_tree *tree,
                                 struct fl_background *inquiries, uint64_t tag)
{
    if (port->socket < 0)
        return NULL;
    struct fl_intake *intake = calloc(1, sizeof *intake);
    if (!intake) {
        close(port->socket);
        return NULL;
    }
    if (!fl_arrivals_open(intake, port)) {
        fl_handovers_close(&intake->handovers);
        free(intake);
        return NULL;
    }
    intake->lodging.session = tree->session;
    intake->lodging.clock = port->clock;
    fl_calibration_start(
        &intake->lodging.calibration,
        (struct fl_tick_point){ port->opened_ticks, port->opened_at - tree->session->origin });
    fl_obedience_open(&intake->lodging.obedience, tree->session);
    intake->tree = tree;
    intake->inquiries = inquiries;
    intake->tag = tag;
    intake->due = FL_NEVER;
    listen_once(intake, EPOLL_CTL_ADD);
    return intake;
}

void fl_intake_knock(struct fl_intake *intake)
{
    if (!intake)
        return;
    intake->listening = false;
    intake->tree->heard_until = intake->heard_until;
    intake->due = intake->next_batch = 0;
}

/* While connections keep coming they are taken in batches, which spares a wake for each. True
 * if the slice ended before they did. */
static bool take_handovers(struct fl_intake *intake)
{
    int64_t start = fl_session_now(intake->tree->session);
    enum fl_handover_result result = fl_handovers_take(&intake->handovers, fl_now() + SLICE);
    fl_handovers_report(&intake->handovers, intake->tree->session);
    if (result == FL_HANDOVERS_NONE || result == FL_HANDOVERS_TAKEN)
        intake->heard_until = start;
    if (result == FL_HANDOVERS_NONE) {
        listen_once(intake, EPOLL_CTL_MOD);
        return false;
    }
    intake->listening = false;
    intake->tree->heard_until = intake->heard_until;
    int64_t pause = result == FL_HANDOVERS_STARVED ? STARVED_PAUSE : BATCH_PERIOD;
    intake->next_batch = start + (result == FL_HANDOVERS_MORE ? 0 : pause);
    intake->due = fl_min(intake->due, intake->next_batch);
    return result == FL_HANDOVERS_MORE;
}

void fl_intake_resume(struct fl_intake *intake, const struct fl_handover *handover, pid_t pid,
                      int *fd)
{
    if (!intake || *fd < 0)
        return;
    fl_handovers_resume(&intake->handovers, handover, pid, fd);
    intake->due = 0;
}

static void calibrate(struct fl_intake *intake)
{
    struct fl_tick_point now = fl_ticks_read_point(intake->lodging.clock);
    now.time -= intake->tree->session->origin;
    fl_calibration_update(&intake->lodging.calibration, now);
}

/* True if some guest has ended since the port was last emptied. */
static bool look_at_guests(struct fl_intake *intake, bool tick)
{
    bool unheard = false, awaiting = false;
    for (size_t i = 0; i < intake->guest_count; i++) {
        struct fl_guest *guest = intake->guests[i];
        if (tick)
            fl_tree_check_unseen(intake->tree, guest->member);
        if (guest->member->ended)
            fl_guest_end(guest);
        if (guest->execs != guest->member->sharing.execs && guest->program_since != FL_NEVER) {
            guest->execs = guest->member->sharing.execs;
            guest->program_since = intake->now;
            fl_heap_empty(guest->heap, intake->now);
        }
        unheard |= guest->ended >= intake->heard_until;
        awaiting |= fl_guest_awaits_identity(guest, intake->now);
    }
    intake->tree->probed_exit = false;
    intake->newcomers |= awaiting;
    return unheard;
}

static bool is_done(const struct fl_intake *intake, const struct fl_guest *guest)
{
    if (guest->ended == FL_UNKNOWN || fl_guest_awaits_identity(guest, intake->now) ||
        (guest->ended >= intake->heard_until && intake->now - guest->ended < PORT_PATIENCE))
        return false;
    /* The supervisor is about to tell us the root's last high-water mark. */
    const struct fl_member *member = guest->member;
    if (guest->heap && member->supervised && member->ended && !member->reaped &&
        intake->now - guest->ended < PORT_PATIENCE)
        return false;
    for (struct fl_lane *lane = guest->lanes; lane; lane = lane->next)
        if (fl_lane_backlog(lane))
            return false;
    return true;
}

static void release_guests(struct fl_intake *intake)
{
    size_t done = 0, kept = 0;
    for (size_t i = 0; i < intake->guest_count; i++) {
        struct fl_guest *guest = intake->guests[i];
        guest->done = is_done(intake, guest);
        done += guest->done;
        if (guest->done) {
            weigh(intake->tree, guest);
            fl_open_scopes_snapshot(guest);
        }
    }
    if (!done)
        return;
    fl_rota_close_done(&intake->rota);
    for (size_t i = 0; i < intake->guest_count; i++) {
        if (intake->guests[i]->done)
            fl_guest_close(intake->guests[i]);
        else
            intake->guests[kept++] = intake->guests[i];
    }
    intake->guest_count = kept;
}

static void serve(struct fl_intake *intake, bool tick)
{
    intake->now = fl_session_now(intake->tree->session);
    intake->due = FL_NEVER;
    bool unheard = look_at_guests(intake, tick);
    if (intake->listening ? unheard : intake->now >= intake->next_batch)
        take_handovers(intake);
    if (!intake->listening)
        intake->due = intake->next_batch;
    if (intake->newcomers) {
        fl_identity_ask_probed(intake->tree, intake->inquiries, intake->now);
        intake->due = fl_min(intake->due, intake->now + FL_MILLISECOND);
        intake->newcomers = false;
    }
    if (intake->guest_count) {
        calibrate(intake);
        bool secrets_awaited = fl_identity_awaited(intake->tree, intake->inquiries, intake->now);
        intake->due =
            fl_min(intake->due, fl_rota_serve(&intake->rota, intake->now, secrets_awaited));
        release_guests(intake);
    }
}

static void tell_guests(void *context)
{
    const struct fl_intake *intake = context;
    for (size_t i = 0; i < intake->guest_count; i++)
        fl_obedience_tell(&intake->lodging.obedience, intake->guests[i]->page);
}

void fl_intake_serve(struct fl_intake *intake, bool tick)
{
    /* Any user can write to that socket, so it is never what wakes us. */
    if (intake && tick)
        fl_obedience_listen(&intake->lodging.obedience, intake->tree->session, tell_guests, intake);
    if (!intake || (intake->listening && !intake->guest_count && intake->due == FL_NEVER))
        return;
    if (tick || intake->tree->probed_exit ||
        (intake->due != FL_NEVER && fl_session_now(intake->tree->session) >= intake->due))
        serve(intake, tick);
}

int fl_intake_patience(const struct fl_intake *intake)
{
    if (!intake || intake->due == FL_NEVER)
        return -1;
    return fl_session_wait(intake->tree->session, intake->due);
}

void fl_intake_snapshot(struct fl_intake *intake)
{
    if (!intake || !intake->guest_count)
        return;
    for (int i = 0; i < ROUNDS_BEFORE_COMMIT && !fl_intake_patience(intake); i++)
        serve(intake, false);
    calibrate(intake);
    for (size_t i = 0; i < intake->guest_count; i++) {
        fl_guest_flush(intake->guests[i]);
        if (!fl_guest_awaits_identity(intake->guests[i], intake->now))
            fl_open_scopes_snapshot(intake->guests[i]);
    }
}

static bool shmem_has_changed(const struct fl_member *member)
{
    return fl_or(member->memory.shmem, 0) != member->probe.weighed_at;
}

void fl_intake_weigh(struct fl_intake *intake)
{
    if (!intake)
        return;
    bool changed = !intake->listening;
    int slices = 1;
    for (size_t i = 0; i < intake->tree->count; i++) {
        const struct fl_member *member = intake->tree->members[i];
        changed |= shmem_has_changed(member) || (member->ended && member->probe.guest);
        if (fl_or(member->memory.shmem, 0) - fl_or(member->probe.weighed_at, 0) >= FL_MIB)
            slices = SLICES_FOR_A_RING;
    }
    if (!changed)
        return;
    while (take_handovers(intake) && --slices) /* it may be a ring that we don't know of yet */
        continue;
    for (size_t i = 0; i < intake->tree->count; i++) {
        struct fl_member *member = intake->tree->members[i];
        struct fl_guest *guest = member->probe.guest;
        if (guest && (member->ended || shmem_has_changed(member)))
            weigh(intake->tree, guest);
        member->probe.weighed_at = fl_or(member->memory.shmem, 0);
    }
}

void fl_intake_look_at_heaps(struct fl_intake *intake, int64_t now)
{
    if (!intake)
        return;
    fl_block_reader_collect(&intake->lodging.reader, now);
    for (size_t i = 0; i < intake->guest_count; i++) {
        struct fl_guest *guest = intake->guests[i];
        if (guest->execs == guest->member->sharing.execs && !fl_guest_awaits_identity(guest, now))
            fl_heap_look(guest->heap, now);
    }
}

bool fl_intake_growing_place(const struct fl_member *member, struct fl_buffer *out)
{
    return member->probe.guest && fl_heap_growing_line(member->probe.guest->heap, out);
}

void fl_intake_close(struct fl_intake *intake)
{
    if (!intake)
        return;
    fl_handovers_stop(&intake->handovers);
    int64_t start = fl_session_now(intake->tree->session);
    do {
        for (size_t i = 0; i < intake->guest_count; i++)
            fl_guest_end(intake->guests[i]);
        fl_intake_knock(intake);
        serve(intake, false);
        if (intake->guest_count && fl_intake_patience(intake))
            usleep(200);
    } while (intake->guest_count ||
             (intake->heard_until < start && intake->now - start < PORT_PATIENCE));
    intake->tree->heard_until = FL_NEVER;
    fl_handovers_close(&intake->handovers);
    fl_close(&intake->lodging.obedience.socket);
    fl_block_reader_close(&intake->lodging.reader);
    fl_span_details_free(&intake->lodging.details);
    fl_buffer_free(&intake->lodging.text);
    free((void *)intake->guests);
    free((void *)intake->rota.lanes);
    free(intake);
}
