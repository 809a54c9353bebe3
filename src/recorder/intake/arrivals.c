#include "recorder/intake/arrivals.h"

#include <sys/mman.h>

#include "recorder/heap/heap.h"
#include "recorder/intake/open_scopes.h"
#include "recorder/intake/uncaught.h"
#include "recorder/stacks/subject.h"

/* Each guest and each ring is a mapping, and the kernel allows 65,530 by default. */
#define MAX_GUESTS 16384

void fl_guest_end(struct fl_guest *guest)
{
    if (guest->ended != FL_UNKNOWN)
        return;
    guest->ended = fl_session_now(guest->lodging->session);
    for (struct fl_lane *lane = guest->lanes; lane; lane = lane->next)
        fl_lane_seal(lane);
}

static bool receive_page(struct fl_intake *intake, const struct fl_mapping *page)
{
    if (intake->guest_count == MAX_GUESTS ||
        !FL_RESERVE(intake->guests, intake->guest_capacity, intake->guest_count + 1)) {
        fl_guest_turn_away(page);
        return false;
    }
    struct fl_guest *guest = fl_guest_create(&intake->lodging, intake->tree, page);
    if (!guest)
        return false;
    fl_obedience_tell(&intake->lodging.obedience, guest->page);
    struct fl_guest *former = guest->member->probe.guest;
    if (former) {
        fl_guest_end(former);
        /* Its scopes went with it: they must not be taken for where the process ended. */
        former->program_since = FL_NEVER;
        fl_open_scopes_snapshot(former);
        fl_heap_empty(former->heap, guest->arrived);
    }
    guest->member->probe.guest = intake->guests[intake->guest_count++] = guest;
    intake->newcomers |= !guest->member->ended;
    return true;
}

static struct fl_guest *find_guest(const struct fl_intake *intake, const struct fl_mapping *ring)
{
    for (size_t i = intake->guest_count; i--;)
        if (intake->guests[i]->image == ring->image &&
            intake->guests[i]->member->process.pid == ring->pid)
            return intake->guests[i];
    return NULL;
}

static bool receive_ring(struct fl_intake *intake, const struct fl_mapping *ring)
{
    struct fl_guest *guest = find_guest(intake, ring);
    if (!guest || !fl_rota_make_room(&intake->rota)) {
        munmap(ring->memory, ring->size);
        return false;
    }
    struct fl_lane *lane = fl_lane_create(guest, ring);
    if (!lane)
        return false;
    fl_rota_add(&intake->rota, lane);
    if (guest->ended != FL_UNKNOWN)
        fl_lane_seal(lane);
    return true;
}

static bool receive_heap(struct fl_intake *intake, const struct fl_mapping *page)
{
    struct fl_guest *guest = find_guest(intake, page);
    if (!guest || guest->heap) {
        munmap(page->memory, page->size);
        return false;
    }
    guest->heap = fl_heap_create(guest, page);
    guest->member->probe.weighed_at = FL_UNKNOWN;
    if (guest->program_since != FL_UNKNOWN)
        fl_heap_empty(guest->heap, guest->arrived);
    return guest->heap != NULL;
}

static void receive(void *context, const struct fl_mapping *mapping)
{
    struct fl_intake *intake = context;
    bool taken = mapping->is_heap       ? receive_heap(intake, mapping)
                 : mapping->chunk_count ? receive_ring(intake, mapping)
                                        : receive_page(intake, mapping);
    intake->handovers.refused += !taken;
}

static void note_excuse(void *context, pid_t pid, const char *why)
{
    struct fl_tree *tree = ((struct fl_intake *)context)->tree;
    if (tree->root && !fl_tree_find(tree, pid))
        fl_tree_discover(tree);
    const struct fl_member *member = fl_tree_find(tree, pid);
    if (member)
        fl_writer_annotate(tree->session->writer, member->track, FL_ATTRS(FL_TEXT("heap", why)));
}

static void receive_other(void *context, const struct fl_handover *handover, pid_t pid,
                          int connection, int *fd)
{
    struct fl_intake *intake = context;
    if (handover->kind == FL_HANDOVER_MEMORY)
        fl_subject_borrow(intake->tree, pid, fd);
    else
        fl_uncaught_receive(intake->tree, pid, connection);
}

bool fl_arrivals_open(struct fl_intake *intake, const struct fl_probe_port *port)
{
    bool opened = fl_handovers_open(&intake->handovers, port, receive, intake);
    intake->handovers.excused = note_excuse;
    intake->handovers.receive_other = receive_other;
    return opened;
}
