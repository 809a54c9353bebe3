#include "recorder/intake/obedience.h"

#include "base/io.h"
#include "base/random.h"
#include "recorder/alerts/pulses.h"
#include "recording/orders.h"

enum {
    ORDERS_PER_TICK = 16,
    PORT_BITS = 52 /* JSON's readers keep such a number exactly */
};

void fl_obedience_open(struct fl_obedience *obedience, const struct fl_session *session)
{
    int64_t port = (int64_t)(fl_random() >> (64 - PORT_BITS));
    const struct fl_order_address address = fl_order_address(port);
    *obedience = (struct fl_obedience){ .socket = fl_order_socket() };
    if (obedience->socket < 0 ||
        bind(obedience->socket, (const struct sockaddr *)&address.name, address.size))
        fl_close(&obedience->socket);
    else
        fl_writer_annotate(session->writer, session->job, FL_ATTRS(FL_NUMBER("order_port", port)));
}

static bool is_disabled(const struct fl_obedience *obedience)
{
    return obedience->disabled_until == FL_NEVER;
}

static void obey(struct fl_obedience *obedience, struct fl_session *session,
                 enum fl_order_kind kind)
{
    static const char *const deeds[FL_ORDER_KINDS] = {
        [FL_ORDER_RESET] = "stage statistics were reset through the API",
        [FL_ORDER_ENABLE] = "scopes were enabled through the API",
        [FL_ORDER_DISABLE] = "scopes were disabled through the API",
    };
    int64_t now = fl_session_now(session);
    obedience->obeyed++;
    if (kind == FL_ORDER_RESET) {
        obedience->reset_at = session->origin + now;
    } else if (kind == FL_ORDER_ENABLE) {
        obedience->enabled_at = session->origin + now;
        obedience->disabled_until = fl_min(obedience->disabled_until, now);
    } else if (!is_disabled(obedience)) {
        obedience->disabled_from = now;
        obedience->disabled_until = FL_NEVER;
        /* A Profiler now falls silent, which is not a hang. */
        if (session->pulses)
            *session->pulses = (struct fl_pulses){ 0 };
    }
    fl_writer_mark(session->writer, session->job, now, "order",
                   FL_ATTRS(FL_TEXT("order", fl_order_words[kind]), FL_TEXT("text", deeds[kind])));
    fl_writer_annotate(
        session->writer, session->job,
        FL_ATTRS(FL_NUMBER("orders", obedience->obeyed),
                 FL_NUMBER("scopes_disabled",
                           obedience->disabled_until ? is_disabled(obedience) : FL_UNKNOWN),
                 FL_TIME("scopes_reset", kind == FL_ORDER_RESET ? now : FL_UNKNOWN)));
    session->urgent = true;
}

void fl_obedience_listen(struct fl_obedience *obedience, struct fl_session *session,
                         void (*tell_all)(void *context), void *context)
{
    struct fl_order order;
    struct fl_order_address sender;
    int heard = obedience->socket;
    for (int i = 0; i < ORDERS_PER_TICK && heard >= 0; i++) {
        heard = fl_order_receive(obedience->socket, &order, &sender);
        if (heard <= 0 || order.expires < fl_now())
            continue;
        obey(obedience, session, (enum fl_order_kind)order.kind);
        tell_all(context);
        order.obeyed = obedience->obeyed;
        fl_order_send(obedience->socket, &order, &sender);
    }
}

void fl_obedience_tell(const struct fl_obedience *obedience, struct fl_probe_page *page)
{
    page->orders.reset_at = obedience->reset_at;
    page->orders.enabled_at = obedience->enabled_at;
    page->orders.disabled = is_disabled(obedience);
}
