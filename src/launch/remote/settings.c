#include "launch/remote/settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "launch/remote/frames.h"
#include "recording/identity.h"

#define GET_TEXT(in, field) snprintf(field, sizeof(field), "%s", fl_get_text(in))

struct fl_host_id fl_host_id_of_self(void)
{
    struct fl_host_id host = { 0 };
    struct fl_identity self;
    fl_identity_of_self(&self);
    gethostname(host.name, sizeof host.name - 1);
    snprintf(host.boot_id, sizeof host.boot_id, "%s", self.boot_id);
    return host;
}

bool fl_same_host(const struct fl_host_id *one, const struct fl_host_id *other)
{
    return strcmp(one->name, other->name) == 0 && strcmp(one->boot_id, other->boot_id) == 0;
}

void fl_put_hello(struct fl_buffer *out, const struct fl_host_id *host)
{
    fl_put_unsigned(out, FL_LINK_VERSION);
    fl_put_text(out, host->name);
    fl_put_text(out, host->boot_id);
}

int fl_get_hello(struct fl_cursor in, struct fl_host_id *host)
{
    if (fl_get_unsigned(&in) != FL_LINK_VERSION)
        return -ENOTSUP;
    GET_TEXT(&in, host->name);
    GET_TEXT(&in, host->boot_id);
    return in.failed ? -EBADMSG : 0;
}

static void put_threshold(struct fl_buffer *out, struct fl_threshold threshold)
{
    fl_put_signed(out, fl_real_to_number(threshold.percent));
    fl_put_signed(out, threshold.bytes);
}

static void get_threshold(struct fl_cursor *in, struct fl_threshold *threshold)
{
    threshold->percent = fl_number_to_real(fl_get_signed(in));
    threshold->bytes = fl_get_signed(in);
}

void fl_put_prints(struct fl_buffer *out, const struct fl_secret_prints *prints)
{
    size_t count = prints->count;
    fl_put_unsigned(out, count);
    for (size_t i = 0; i < count; i++) {
        fl_put_unsigned(out, prints->items[i].len);
        fl_put_unsigned(out, prints->items[i].hash);
    }
}

void fl_get_prints(struct fl_cursor *in, struct fl_secret_prints *prints)
{
    for (size_t left = fl_get_at_most(in, FL_MAX_SECRETS); left && !in->failed; left--) {
        struct fl_secret_print print = { .len = fl_get_at_most(in, UINT16_MAX) };
        print.hash = fl_get_unsigned(in);
        fl_secret_prints_add(prints, print);
    }
}

void fl_put_settings(struct fl_buffer *out, const struct fl_agent_settings *settings)
{
    fl_put_text(out, settings->mark.value);
    fl_put_text(out, settings->mark.pbs_job);
    fl_put_signed(out, settings->interval);
    fl_put_signed(out, settings->max_size);
    fl_put_signed(out, settings->timeout);
    fl_put_unsigned(out, settings->stacks.depth);
    fl_put_signed(out, settings->stacks.interval);
    fl_put_unsigned(out, settings->gpus);
    put_threshold(out, settings->alerts.warning);
    put_threshold(out, settings->alerts.critical);
    fl_put_signed(out, settings->alerts.hang_timeout);
    fl_put_unsigned(out, settings->alerts.silent);
    fl_put_text(out, settings->port.address);
    fl_put_unsigned(out, settings->port.token);
    fl_put_unsigned(out, settings->port.clock);
    fl_put_prints(out, &settings->secrets);
}

bool fl_get_settings(struct fl_cursor in, struct fl_agent_settings *settings)
{
    *settings = (struct fl_agent_settings){ .port.socket = -1 };
    GET_TEXT(&in, settings->mark.value);
    GET_TEXT(&in, settings->mark.pbs_job);
    settings->interval = fl_clamp_time(fl_get_signed(&in));
    settings->max_size = fl_get_signed(&in);
    settings->timeout = fl_clamp_time(fl_get_signed(&in));
    settings->stacks.depth = fl_get_at_most(&in, UINT8_MAX);
    settings->stacks.interval = fl_clamp_time(fl_get_signed(&in));
    settings->gpus = fl_get_unsigned(&in);
    get_threshold(&in, &settings->alerts.warning);
    get_threshold(&in, &settings->alerts.critical);
    settings->alerts.hang_timeout = fl_clamp_time(fl_get_signed(&in));
    settings->alerts.silent = fl_get_unsigned(&in);
    GET_TEXT(&in, settings->port.address);
    settings->port.token = fl_get_unsigned(&in);
    settings->port.clock = fl_get_at_most(&in, UINT8_MAX);
    fl_get_prints(&in, &settings->secrets);
    return !in.failed && settings->mark.value[0] && settings->interval > 0 &&
           settings->timeout >= FL_MILLISECOND;
}
