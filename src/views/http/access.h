/* Decides who is answered. */
#ifndef FL_HTTP_ACCESS_H
#define FL_HTTP_ACCESS_H
#include "views/http/request.h"

enum {
    FL_MAX_TOKEN = 256,
    FL_MAX_ALLOWED_HOSTS = 16,
};

struct fl_access {
    char token[FL_MAX_TOKEN + 1]; /* empty if none is asked for; else padded with NULs */
    /* The names by which it may be called, beside those that always mean this machine. */
    const char *hosts[FL_MAX_ALLOWED_HOSTS + 1];
    size_t host_count;
};

/* Whether it can stand in a header and a URL as it is. */
bool fl_is_token(const char *text);

/* `token` is the one in the URL, or NULL. */
struct fl_http_refusal fl_check_access(const struct fl_access *access,
                                       const struct fl_http_request *request, const char *token);
#endif
