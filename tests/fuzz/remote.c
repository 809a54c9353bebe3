/* An agent's side of a link, heard by the receiver and stored by its depot. An input is frames,
 * each after FRAME_DIVIDER: a kind and a payload. Kind 0 is noise on the link, and kind 255 is
 * noise on the shell's standard error. */
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "fuzz.h"
#include "launch/remote/peer.h"

#define FRAME_DIVIDER "\n==> "
#define RECORDING "../remote.flood"
#define RUN "20270115-080000-000000"

static struct fl_peer peer;

/* Its depot's threads never end, so there is one for all inputs. */
static struct fl_receiver *the_receiver(void)
{
    static const struct fl_remote_plan plan;
    static const struct fl_agent_settings settings = { .timeout = FL_SECOND };
    static const struct fl_spool_options spool;
    static struct fl_folder folder = { .path = RECORDING, .run_id = RUN };
    static struct fl_receiver receiver = { &plan, &settings, .events = -1, .supervisor = -1 };
    if (!receiver.count) {
        require(!mkdir(RECORDING, 0700) && !mkdir(RECORDING "/" RUN, 0700));
        folder.fd = open(RECORDING "/" RUN, O_RDONLY | O_DIRECTORY);
        require(!fl_depot_open(&receiver.depot, &folder, &spool, FL_MIN_MAX_SIZE));
        receiver.peers = &peer;
        receiver.count = 1;
    }
    return &receiver;
}

static void await_depot(void)
{
    struct fl_depot *depot = &peer.receiver->depot;
    while (peer.busy) {
        poll(&(struct pollfd){ .fd = depot->receipts[0], .events = POLLIN }, 1, -1);
        if (fl_depot_collect(depot))
            fl_peer_delivered(&peer);
    }
}

static void hear_all(int agent)
{
    for (int unread; !ioctl(peer.shell.link, FIONREAD, &unread) && unread;) {
        fl_peer_read_link(&peer);
        await_depot();
    }
    for (char answer[FL_FRAME_SIZE]; read(agent, answer, sizeof answer) > 0;)
        continue;
}

static void say(struct fl_frame_writer *agent, int errors, struct fl_cursor frame)
{
    size_t kind = take_number(&frame, 1);
    struct fl_agent_settings settings;
    if (kind == FL_FRAME_SETTINGS)
        fl_get_settings(frame, &settings);
    do {
        struct fl_cursor part = take_bytes(&frame, FL_FRAME_PAYLOAD);
        if (kind == UINT8_MAX) {
            fl_write_all(errors, part.at, part.left);
            fl_peer_read_errors(&peer);
        } else if (kind) {
            fl_frame_write(agent, frame.left ? FL_FRAME_DATA : kind, part.at, part.left);
        } else {
            fl_write_all(agent->fd, part.at, part.left);
        }
        hear_all(agent->fd);
    } while (frame.left);
}

void fuzz_remote(struct fl_cursor input)
{
    int link[2], errors[2];
    require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, link));
    require(!pipe2(errors, O_NONBLOCK));
    peer = (struct fl_peer){ .receiver = the_receiver(),
                             .name = "node1",
                             .step = FL_PEER_CALLED,
                             .state = FL_NODE_CONNECTING,
                             .shell = { .link = link[0], .errors = errors[0] },
                             .output.fd = link[0] };
    struct fl_frame_writer agent = { .fd = link[1] };
    size_t view = take_number(&input, 1);
    while (input.left && peer.shell.link >= 0)
        say(&agent, errors[1], TAKE_UNTIL(&input, FRAME_DIVIDER));
    close(link[1]);
    close(errors[1]);
    fl_peer_read_link(&peer);
    while (peer.step != FL_PEER_WAITING && peer.step != FL_PEER_DONE) {
        fl_peer_advance(&peer, fl_now() + FL_SECOND);
        await_depot();
    }
    look_at(RECORDING, view, 0);
    empty_folder(RECORDING "/" RUN);
}
