#include "views/http/site.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "views/html/page.h"
#include "views/http/query.h"
#include "views/http/server.h"

#define API "/api/"
#define FRESH_FOR (500 * FL_MILLISECOND)
#define FRESHNESS_PATIENCE FL_SECOND
#define OPENING_PATIENCE (10 * FL_SECOND)

struct site {
    const struct fl_access *access;
    struct fl_watch *watch;
};

struct visit {
    struct site *site;
    struct fl_http_call *call;
    struct fl_http_response *response;
    char path[FL_HTTP_MAX_HEAD], parameters[FL_HTTP_MAX_HEAD];
    struct fl_http_query query;
    const struct fl_document *document;
    struct fl_view *view;
};

struct route {
    const char *path;
    void (*answer)(struct visit *visit);
};

static void answer_page(struct visit *visit)
{
    const char *command = visit->view->analysis.command;
    struct fl_page page;
    visit->response->type = "text/html; charset=utf-8";
    fl_page_begin(&page, &visit->response->body, command ? command : "report");
    fl_page_end(&page);
}

static void answer_document(struct visit *visit)
{
    struct fl_query query = fl_http_complete_query(visit->query.asked, fl_whole_query(visit->view));
    struct fl_error error;
    int result =
        fl_view_answer(visit->view, visit->document, &query, &visit->response->body, &error);
    if (result)
        fl_http_refuse(visit->response, result == -EINVAL ? FL_HTTP_BAD_REQUEST : FL_HTTP_FAILED,
                       error.text);
    else
        fl_watch_expect(visit->site->watch, visit->document, &query);
}

static void answer_index(struct visit *visit)
{
    struct fl_json json = { .out = &visit->response->body, .compact = true };
    fl_json_open(&json, NULL, '{');
    fl_json_text(&json, "version", FLOODLINE_VERSION);
    fl_json_open(&json, "get", '[');
    for (const struct fl_document *const *document = fl_documents; *document; document++) {
        char path[64];
        snprintf(path, sizeof path, API "%s", (*document)->name);
        fl_json_text(&json, NULL, path);
    }
    fl_json_close(&json, ']');
    fl_json_close(&json, '}');
}

static const struct route *find_route(struct visit *visit)
{
    static const struct route document = { API, answer_document };
    static const struct route routes[] = {
        { "/", answer_page },
        { "/api", answer_index },
        { API, answer_index },
    };
    for (size_t i = 0; i < FL_COUNT(routes); i++)
        if (strcmp(visit->path, routes[i].path) == 0)
            return &routes[i];
    if (fl_starts_with(visit->path, API))
        visit->document = fl_document_find(visit->path + strlen(API));
    return visit->document ? &document : NULL;
}

/* NULL once the response is a refusal. */
static const struct route *check(struct visit *visit)
{
    const struct fl_http_request *request = &visit->call->request;
    struct fl_http_response *response = visit->response;
    struct fl_error error;
    snprintf(visit->path, sizeof visit->path, "%s", request->path);
    snprintf(visit->parameters, sizeof visit->parameters, "%s", request->query);
    int bad_query = fl_http_parse_query(visit->parameters, &visit->query, &error);
    struct fl_http_refusal refusal =
        fl_check_access(visit->site->access, request, visit->query.token, response);
    const struct route *route = fl_http_decode(visit->path) ? find_route(visit) : NULL;
    if (refusal.status) {
        fl_http_refuse(response, refusal.status, refusal.reason);
    } else if (!route) {
        fl_http_refuse(response, FL_HTTP_NOT_FOUND, "there is no such path; /api lists them");
    } else if (request->method != FL_HTTP_GET && request->method != FL_HTTP_HEAD) {
        fl_buffer_puts(&response->headers, "Allow: GET, HEAD\r\n");
        fl_http_refuse(response, FL_HTTP_WRONG_METHOD, "this path takes GET");
    } else if (bad_query) {
        fl_http_refuse(response, FL_HTTP_BAD_REQUEST, error.text);
    }
    return response->status ? NULL : route;
}

static bool answer(void *context, struct fl_http_call *call, struct fl_http_response *response)
{
    struct visit visit = { .site = context, .call = call, .response = response };
    const struct route *route = check(&visit);
    if (!route)
        return true;
    int64_t now = fl_now(), waited = now - call->arrived;
    struct fl_sight sight = fl_watch_look(visit.site->watch, call->arrived - FRESH_FOR);
    if (!sight.view)
        sight = fl_watch_look(visit.site->watch, now);
    if (sight.view ? sight.fresher_soon && waited < FRESHNESS_PATIENCE
                   : waited < OPENING_PATIENCE) {
        fl_buffer_free(&response->headers);
        return false;
    }
    visit.view = sight.view;
    if (!visit.view) {
        fl_http_refuse(response, FL_HTTP_UNAVAILABLE, "the recording cannot be read yet");
        return true;
    }
    fl_buffer_printf(&response->headers, "Age: %" PRId64 "\r\n", (now - sight.taken) / FL_SECOND);
    route->answer(&visit);
    return true;
}

int fl_serve_site(int listener, int stop, const struct fl_access *access, struct fl_watch *watch)
{
    struct site site = { access, watch };
    return fl_http_serve(listener, stop,
                         &(struct fl_http_handler){ answer, &site, fl_watch_news(watch) });
}
