/* What the two ends of a link tell each other before anything is recorded. */
#ifndef FL_REMOTE_SETTINGS_H
#define FL_REMOTE_SETTINGS_H
#include "launch/remote/mark.h"
#include "recorder/recorder.h"
#include "recording/wire.h"

#define FL_AGENT_COMMAND "agent"

enum {
    FL_BEATS_IN_TIMEOUT = 10,
    /* A host that thrashes is silent too, and that time is what matters most. */
    FL_BEATS_TO_COME_BACK = 30 * FL_BEATS_IN_TIMEOUT,
    FL_AGENT_NO_PIPE = 78, /* the exit status of an agent whose remote shell gives it no input */
};

/* Tells hosts apart, whatever they are called from outside. */
struct fl_host_id {
    char name[65], boot_id[40];
};

struct fl_host_id fl_host_id_of_self(void);
bool fl_same_host(const struct fl_host_id *one, const struct fl_host_id *other);
void fl_put_hello(struct fl_buffer *out, const struct fl_host_id *host);
/* 0, -EBADMSG, or -ENOTSUP for another version of the link. */
int fl_get_hello(struct fl_cursor in, struct fl_host_id *host);

struct fl_agent_settings {
    struct fl_mark_of_job mark;
    int64_t interval, max_size, timeout;
    struct fl_stack_options stacks;
    bool gpus;
    struct fl_alert_settings alerts; /* without actions */
    struct fl_probe_port port;       /* its address, which may be empty, token and clock */
    struct fl_secret_prints secrets; /* of the launching host */
    /* Not sent with these: what its recorder learns while the job runs; or NULL. */
    const struct fl_secret_prints *later_secrets;
};

void fl_put_settings(struct fl_buffer *out, const struct fl_agent_settings *settings);
bool fl_get_settings(struct fl_cursor in, struct fl_agent_settings *settings);

void fl_put_prints(struct fl_buffer *out, const struct fl_secret_prints *prints);
/* Adds to those that are there. */
void fl_get_prints(struct fl_cursor *in, struct fl_secret_prints *prints);
#endif
