/* Moves requests and responses between sockets and a handler, in one thread that waits for no
 * client. */
#ifndef FL_HTTP_SERVER_H
#define FL_HTTP_SERVER_H
#include <stdint.h>

#include "views/http/response.h"

struct fl_http_call {
    struct fl_http_request request;
    int64_t arrived;
    int64_t errand; /* for the handler to remember what it waits for; 0 at first */
};

struct fl_http_handler {
    /* False, with the response untouched, to be called again after news or a short while. */
    bool (*answer)(void *context, struct fl_http_call *call, struct fl_http_response *response);
    void *context;
    int news; /* a non-blocking eventfd */
};

/* Serves until `stop` is readable or hung up. 0 or -errno. */
int fl_http_serve(int listener, int stop, const struct fl_http_handler *handler);
#endif
