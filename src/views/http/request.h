/* Parses the head of an HTTP/1.1 request, strictly. Touches nothing but its arguments. */
#ifndef FL_HTTP_REQUEST_H
#define FL_HTTP_REQUEST_H
#include <stdbool.h>
#include <stddef.h>

enum {
    FL_HTTP_MAX_HEAD = 32 << 10, /* other programs' cookies for localhost come too */
    FL_HTTP_MAX_HEADERS = 100,
    FL_HTTP_MAX_BODY = 4 << 10,
};

enum fl_http_status {
    FL_HTTP_OK = 200,
    FL_HTTP_BAD_REQUEST = 400,
    FL_HTTP_UNAUTHORIZED = 401,
    FL_HTTP_FORBIDDEN = 403,
    FL_HTTP_NOT_FOUND = 404,
    FL_HTTP_WRONG_METHOD = 405,
    FL_HTTP_TIMEOUT = 408,
    FL_HTTP_CONFLICT = 409,
    FL_HTTP_LENGTH_REQUIRED = 411,
    FL_HTTP_BODY_TOO_LARGE = 413,
    FL_HTTP_TARGET_TOO_LONG = 414,
    FL_HTTP_HEAD_TOO_LARGE = 431,
    FL_HTTP_FAILED = 500,
    FL_HTTP_UNAVAILABLE = 503,
    FL_HTTP_WRONG_VERSION = 505,
};

enum fl_http_method {
    FL_HTTP_GET,
    FL_HTTP_HEAD,
    FL_HTTP_POST,
    FL_HTTP_OTHER_METHOD,
};

/* Its strings lie in the bytes that were parsed. */
struct fl_http_request {
    enum fl_http_method method;
    const char *path, *query;                               /* still encoded; never NULL */
    const char *host, *origin, *authorization, *fetch_site; /* or NULL */
    size_t head_length, body_length;
    bool keep_alive;
};

/* Why a request is not answered; `status` is 0 if it is. */
struct fl_http_refusal {
    enum fl_http_status status;
    const char *reason;
};

/* While the head is incomplete, `head_length` stays 0 and the bytes are unchanged. Otherwise the
 * head is cut into strings. The first `seen` bytes were in an earlier call. */
struct fl_http_refusal fl_http_parse(char *bytes, size_t len, size_t seen,
                                     struct fl_http_request *request);

/* Undoes %XX in place. False if one is malformed or is a NUL. */
bool fl_http_decode(char *text);
#endif
