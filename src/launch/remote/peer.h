/* The receiver's dealings with one node. */
#ifndef FL_REMOTE_PEER_H
#define FL_REMOTE_PEER_H
#include "launch/remote/depot.h"
#include "launch/remote/frames.h"
#include "launch/remote/receiver.h"
#include "recording/node_state.h"

/* An epoll tag is a peer's index times this, plus one of these. */
enum {
    FL_PEER_LINK,
    FL_PEER_ERRORS,
    FL_PEER_TAGS
};

enum fl_peer_step {
    FL_PEER_WAITING, /* for its turn, and until `due` */
    FL_PEER_CALLED,  /* its shell runs */
    FL_PEER_GREETED, /* if it is silent when the job ends, it has until `due` to speak */
    FL_PEER_HUNG_UP, /* its shell has until `due` to say why */
    FL_PEER_CLOSING, /* its files and its shell */
    FL_PEER_DONE,
};

struct fl_peer {
    struct fl_delivery delivery;
    struct fl_receiver *receiver;
    const char *name;
    enum fl_peer_step step;
    int64_t due, called_at, heard_at;
    int silent_beats; /* counted, not timed: we may have been suspended with the agent */
    size_t path;      /* of floodline, among the shell's */
    int streams, failed_calls;
    size_t secrets_told; /* of the later ones, in this call */
    struct fl_shell_process shell;
    struct fl_frame_reader input;
    struct fl_frame_writer output;
    struct fl_host_id host;
    bool busy;           /* the depot has its delivery */
    bool answered;       /* in this call */
    bool complete;       /* its stream is */
    int signal;          /* that its agent was sent, or 0 */
    char complaint[200]; /* the last line on its standard error */
    bool line_ended;

    enum fl_node_state state;
    char reason[400];   /* for its latest trouble, or empty */
    int64_t since;      /* that trouble */
    int64_t trusted_at; /* until then, more trouble is taken for the same */
    bool untold;        /* the supervisor lacks its state */
};

struct fl_receiver {
    const struct fl_remote_plan *plan;
    const struct fl_agent_settings *settings;
    struct fl_host_id self;
    struct fl_depot depot;
    struct fl_peer *peers;
    size_t count;
    int events, supervisor;
    int64_t wall_less_monotonic;
    bool finishing, job_ended;
    bool changed; /* a peer's step or state */
    bool warned_of_disk;
    int64_t notices, notices_since;
};

void fl_peer_call(struct fl_peer *peer);
void fl_peer_read_link(struct fl_peer *peer);
void fl_peer_read_errors(struct fl_peer *peer);
void fl_peer_delivered(struct fl_peer *peer);
void fl_peer_beat(struct fl_peer *peer);
/* Sends the prints of the secrets that the job has come to have, if some are new to it. */
void fl_peer_tell_secrets(struct fl_peer *peer);
/* Takes the steps that wait only for time, the shell's end or the depot. */
void fl_peer_advance(struct fl_peer *peer, int64_t now);
/* Asks for its last data. */
void fl_peer_finish(struct fl_peer *peer);
/* Gives up on that data. */
void fl_peer_abandon(struct fl_peer *peer);

void fl_peer_set_state(struct fl_peer *peer, enum fl_node_state state);
void fl_peer_set_finished(struct fl_peer *peer);
/* Makes it lost, or unreachable if it never recorded, for this reason. */
__attribute__((format(printf, 2, 3))) void fl_peer_blame(struct fl_peer *peer, const char *format,
                                                         ...);
/* These two are for a shell that has hung up. */
bool fl_peer_lacks_program(const struct fl_peer *peer);
void fl_peer_explain_end(struct fl_peer *peer);

/* Prints a line about a node, unless there have been many of late. */
void fl_receiver_notice(struct fl_receiver *receiver, const char *host, const char *text);
#endif
