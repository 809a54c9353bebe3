/* Moves requests and responses between sockets and a handler, in one thread that waits for no
 * client. */
#ifndef FL_HTTP_SERVER_H
#define FL_HTTP_SERVER_H
#include <stdint.h>

#include "views/http/response.h"

struct fl_http_call {
    struct fl_http_request request;
    int connection;
    int64_t arrived;
    int64_t errand; /* for the handler to remember what it waits for; 0 at first */
    /* Work that may be long is done only in a turn, which the handler asks for. All other requests
     * are answered between any two turns. */
    bool wants_turn, has_turn;
};

struct fl_http_handler {
    /* False, with the response untouched, to be called again after news or a short while. */
    bool (*answer)(void *context, struct fl_http_call *call, struct fl_http_response *response);
    /* Until when to go on serving, given when `stop` came. Asked again after every request. */
    int64_t (*linger)(void *context, int64_t stopped);
    void *context;
    int news; /* a non-blocking eventfd */
};

/* Serves until `stop` is readable or hung up, and the handler has lingered. 0 or -errno. */
int fl_http_serve(int listener, int stop, const struct fl_http_handler *handler);
#endif
