/* Gives one order to the recorders of a live run, and collects their answers without waiting. */
#ifndef FL_HTTP_ORDERING_H
#define FL_HTTP_ORDERING_H
#include "analysis/facts.h"
#include "recording/orders.h"
#include "views/http/response.h"

struct fl_ordering {
    enum fl_order_kind kind;
    int socket;
    int64_t began;
    size_t sent, answered;
    size_t unreached; /* live recorders that are elsewhere, or take no orders */
    bool live;        /* the run was */
    int64_t orders;   /* that its recorders have obeyed, once all have answered */
};

void fl_ordering_begin(struct fl_ordering *ordering, enum fl_order_kind kind,
                       const struct fl_facts *facts);
/* Whether all have answered and `facts` show it, or that has taken too long. */
bool fl_ordering_is_over(struct fl_ordering *ordering, const struct fl_facts *facts);
/* `response` may be NULL. */
void fl_ordering_end(struct fl_ordering *ordering, struct fl_http_response *response);
#endif
