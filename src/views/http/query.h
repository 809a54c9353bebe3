/* Parses what follows the ? in a URL. Touches nothing but its arguments. */
#ifndef FL_HTTP_QUERY_H
#define FL_HTTP_QUERY_H
#include "views/documents/documents.h"

struct fl_http_query {
    struct fl_query asked; /* `from` and `to` may be FL_UNKNOWN, and `points` 0 */
    const char *token;     /* or NULL */
};

/* Cuts `text` into the strings that *query points to. 0, or -EINVAL with the first reason; the
 * token is found even then. */
int fl_http_parse_query(char *text, struct fl_http_query *query, struct fl_error *error);

/* Takes what was not asked from `whole`. */
struct fl_query fl_http_complete_query(struct fl_query asked, struct fl_query whole);
#endif
