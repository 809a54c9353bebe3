#include "views/http/ordering.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"

#define ORDER_LASTS (2500 * FL_MILLISECOND)
#define PATIENCE (3 * FL_SECOND)

/* A damaged recording may say anything. */
static int64_t orders_of(const struct fl_node *node)
{
    return node->job ? fl_min(fl_max(fl_attrs_number(node->job->attrs, "orders"), 0), INT32_MAX)
                     : 0;
}

void fl_ordering_begin(struct fl_ordering *ordering, enum fl_order_kind kind,
                       const struct fl_facts *facts)
{
    *ordering = (struct fl_ordering){ kind, fl_order_socket(), .began = fl_now() };
    const struct fl_order order = { .kind = kind, .expires = ordering->began + ORDER_LASTS };
    for (const struct fl_node *node = facts->nodes; node < facts->nodes + facts->node_count;
         node++) {
        bool live = node->job && node->stream->state == FL_STREAM_GROWING;
        int64_t port = live ? fl_attrs_number(node->job->attrs, "order_port") : FL_UNKNOWN;
        const struct fl_order_address address = fl_order_address(port);
        bool sent = port != FL_UNKNOWN && fl_order_send(ordering->socket, &order, &address);
        ordering->live |= live;
        ordering->sent += sent;
        ordering->unreached += live && !sent;
        ordering->orders += sent ? 0 : orders_of(node);
    }
}

bool fl_ordering_is_over(struct fl_ordering *ordering, const struct fl_facts *facts)
{
    struct fl_order answer;
    struct fl_order_address sender;
    while (ordering->answered < ordering->sent &&
           fl_order_receive(ordering->socket, &answer, &sender) > 0) {
        ordering->answered++;
        ordering->orders += answer.obeyed;
    }
    int64_t shown = 0;
    for (size_t i = 0; i < facts->node_count; i++)
        shown += orders_of(&facts->nodes[i]);
    return !ordering->sent || fl_now() - ordering->began > PATIENCE ||
           (ordering->answered == ordering->sent && shown >= ordering->orders);
}

static const char *obstacle(const struct fl_ordering *ordering)
{
    if (!ordering->live)
        return "the run is not being recorded any more";
    if (!ordering->sent)
        return "the recorder cannot be reached: it is on another host or in another network "
               "namespace, or it records no scopes";
    return "the recorder does not answer: it is stopped, or another user's";
}

void fl_ordering_end(struct fl_ordering *ordering, struct fl_http_response *response)
{
    fl_close(&ordering->socket);
    if (!response)
        return;
    if (!ordering->answered) {
        fl_http_refuse(response, FL_HTTP_CONFLICT, obstacle(ordering));
        return;
    }
    struct fl_json json = { .out = &response->body, .compact = true };
    fl_json_open(&json, NULL, '{');
    fl_json_text(&json, "order", fl_order_words[ordering->kind]);
    fl_json_integer(&json, "obeyed", (int64_t)ordering->answered);
    fl_json_integer(&json, "unreached",
                    (int64_t)(ordering->unreached + ordering->sent - ordering->answered));
    fl_json_close(&json, '}');
}
