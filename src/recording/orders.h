/* Orders that a reader on the same host gives to the recorder of a live job. docs/probe.md explains
 * them. Each is one datagram, which the recorder sends back once it has obeyed. */
#ifndef FL_ORDERS_H
#define FL_ORDERS_H
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

enum fl_order_kind {
    FL_ORDER_RESET,
    FL_ORDER_ENABLE,
    FL_ORDER_DISABLE,
    FL_ORDER_KINDS
};

extern const char *const fl_order_words[FL_ORDER_KINDS];

struct fl_order {
    int64_t kind;
    int64_t expires; /* on CLOCK_MONOTONIC: the sender has given up by then */
    int64_t obeyed;  /* in the answer: how many so far, as the job's attribute `orders` will say */
};

struct fl_order_address {
    struct sockaddr_un name;
    socklen_t size;
};

/* Of the recorder whose job has this as its attribute `order_port`. */
struct fl_order_address fl_order_address(int64_t port);
/* A non-blocking socket that learns who sent each datagram, or -1. */
int fl_order_socket(void);
/* Takes one datagram: 1 for an order from our own user or root, 0 for anything else, or -errno. */
int fl_order_receive(int socket, struct fl_order *order, struct fl_order_address *sender);
bool fl_order_send(int socket, const struct fl_order *order, const struct fl_order_address *to);
#endif
