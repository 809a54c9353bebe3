/* What is sent back for a request. */
#ifndef FL_HTTP_RESPONSE_H
#define FL_HTTP_RESPONSE_H
#include "base/buffer.h"
#include "views/http/request.h"

/* Start with `{ 0 }`, which is a success in JSON. */
struct fl_http_response {
    enum fl_http_status status;
    const char *type;
    struct fl_buffer headers; /* beyond the usual ones, each ending with CR LF */
    struct fl_buffer body;
};

/* Replaces the body with {"error": REASON, "status": STATUS}. */
void fl_http_refuse(struct fl_http_response *response, enum fl_http_status status,
                    const char *reason);

/* Appends the bytes to send, and frees the response. */
void fl_http_finish(struct fl_http_response *response, const struct fl_http_request *request,
                    struct fl_buffer *out);
#endif
