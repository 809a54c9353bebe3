#include "views/http/site.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/shortage.h"
#include "base/text.h"
#include "views/documents/run.h"
#include "views/documents/stages.h"
#include "views/html/page.h"
#include "views/http/ordering.h"
#include "views/http/peer.h"
#include "views/http/query.h"
#include "views/http/server.h"
#include "views/present/prometheus.h"

#define API "/api/"
#define STAGES_KEY "stage_stats" /* in the profiler's results; it does as a path too */
#define FRESH_FOR (500 * FL_MILLISECOND)
#define FRESHNESS_PATIENCE (5 * FL_SECOND)
#define OPENING_PATIENCE (10 * FL_SECOND)
#define ORDER_ABANDONED_AFTER (10 * FL_SECOND) /* its client was dropped meanwhile */
#define PAGE_ASKS_WITHIN (1500 * FL_MILLISECOND)
#define PANELS_ASK_WITHIN (250 * FL_MILLISECOND)

struct site {
    const struct fl_access *access;
    struct fl_watch *watch;
    struct fl_ordering ordering; /* one at a time */
    int64_t errand;              /* of the call that began it; 0 once it has ended */
    bool ends_with_run;
    int64_t stopped;  /* or 0 */
    int64_t followed; /* a page is likely to ask again before this time */
};

struct visit {
    struct site *site;
    struct fl_http_call *call;
    struct fl_http_response *response;
    char path[FL_HTTP_MAX_HEAD], parameters[FL_HTTP_MAX_HEAD];
    struct fl_http_query query;
    bool (*answer)(struct visit *visit); /* as the handler's */
    const struct fl_document *document;
    enum fl_order_kind order;
    struct fl_view *view;
};

static bool answer_page(struct visit *visit)
{
    struct fl_buffer title = { 0 };
    struct fl_page page;
    visit->response->type = "text/html; charset=utf-8";
    fl_run_title(&visit->view->analysis, &title);
    fl_page_begin(&page, &visit->response->body, fl_buffer_text(&title));
    fl_page_end(&page);
    fl_buffer_free(&title);
    return true;
}

static bool answer_metrics(struct visit *visit)
{
    struct fl_buffer *body = &visit->response->body;
    visit->response->type = FL_PROMETHEUS_CONTENT_TYPE;
    body->failed |= fl_prometheus_text(body, visit->view->reader, &visit->view->analysis) != 0;
    return true;
}

static size_t count_kept(const struct fl_view *view)
{
    size_t count = 0;
    for (size_t i = 0; i < FL_COUNT(view->kept); i++)
        count += view->kept[i] != NULL;
    return count;
}

static bool answer_document(struct visit *visit)
{
    struct site *site = visit->site;
    struct fl_query query = fl_http_complete_query(visit->query.asked, fl_whole_query(visit->view));
    struct fl_error error;
    visit->call->wants_turn = !visit->call->has_turn;
    if (visit->call->wants_turn)
        return false;
    size_t kept = count_kept(visit->view);
    bool followed = site->followed > fl_now();
    int result =
        fl_view_answer(visit->view, visit->document, &query, &visit->response->body, &error);
    /* A page asks for the run a second after its panels have had their answers. */
    if (visit->document == &fl_run_document || (followed && !site->stopped))
        site->followed = fl_now() + (site->stopped ? PANELS_ASK_WITHIN : PAGE_ASKS_WITHIN);
    if (!result)
        fl_watch_expect(site->watch, visit->document, &query, count_kept(visit->view) > kept);
    else if (result == -ENOENT)
        fl_http_refuse(visit->response, FL_HTTP_NOT_FOUND, error.text);
    else
        fl_http_refuse(visit->response, result == -EINVAL ? FL_HTTP_BAD_REQUEST : FL_HTTP_FAILED,
                       error.text);
    return true;
}

static bool answer_order(struct visit *visit)
{
    struct site *site = visit->site;
    const struct fl_facts *facts = &visit->view->analysis.facts;
    if (!site->errand) {
        fl_ordering_begin(&site->ordering, visit->order, facts);
        site->errand = visit->call->errand = site->ordering.began;
    }
    bool ours = visit->call->errand == site->errand;
    if (!fl_ordering_is_over(&site->ordering, facts)) {
        fl_watch_look(site->watch, fl_now());
        return false;
    }
    if (!ours && fl_now() - site->ordering.began < ORDER_ABANDONED_AFTER)
        return false;
    fl_ordering_end(&site->ordering, ours ? visit->response : NULL);
    site->errand = 0;
    return ours;
}

static void list_path(struct fl_json *json, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, API "%s", name);
    fl_json_text(json, NULL, path);
}

static bool answer_index(struct visit *visit)
{
    struct fl_json json = { .out = &visit->response->body, .compact = true };
    fl_json_open(&json, NULL, '{');
    fl_json_text(&json, "version", FLOODLINE_VERSION);
    fl_json_open(&json, "get", '[');
    for (const struct fl_document *const *document = fl_documents; *document; document++)
        list_path(&json, (*document)->name);
    fl_json_close(&json, ']');
    fl_json_open(&json, "post", '[');
    for (size_t i = 0; i < FL_ORDER_KINDS; i++)
        list_path(&json, fl_order_words[i]);
    fl_json_close(&json, ']');
    fl_json_close(&json, '}');
    return true;
}

static void route_in_api(struct visit *visit, const char *name)
{
    const char *slash = strchrnul(name, '/');
    bool stages = fl_starts_with(name, fl_stage_document.name) ||
                  fl_starts_with(name, STAGES_KEY "/") || strcmp(name, STAGES_KEY) == 0;
    visit->document = stages ? &fl_stages_document : fl_document_find(name);
    if (stages && *slash) {
        visit->document = &fl_stage_document;
        visit->query.asked.text = slash + 1;
    }
    while (visit->order < FL_ORDER_KINDS && strcmp(name, fl_order_words[visit->order]) != 0)
        visit->order++;
    if (visit->document)
        visit->answer = answer_document;
    else if (visit->order < FL_ORDER_KINDS)
        visit->answer = answer_order;
}

static void route(struct visit *visit)
{
    const char *path = visit->path;
    if (strcmp(path, "/") == 0)
        visit->answer = answer_page;
    else if (strcmp(path, "/metrics") == 0)
        visit->answer = answer_metrics;
    else if (strcmp(path, "/api") == 0 || strcmp(path, API) == 0)
        visit->answer = answer_index;
    else if (fl_starts_with(path, API))
        route_in_api(visit, path + strlen(API));
}

/* False once the response is a refusal. */
static bool check(struct visit *visit)
{
    const struct fl_http_request *request = &visit->call->request;
    struct fl_http_response *response = visit->response;
    struct fl_error error;
    snprintf(visit->path, sizeof visit->path, "%s", request->path);
    snprintf(visit->parameters, sizeof visit->parameters, "%s", request->query);
    int bad_query = fl_http_parse_query(visit->parameters, &visit->query, &error);
    struct fl_http_refusal refusal =
        fl_check_access(visit->site->access, request, visit->query.token);
    if (fl_http_decode(visit->path))
        route(visit);
    bool acts = visit->answer == answer_order;
    bool reads = request->method == FL_HTTP_GET || request->method == FL_HTTP_HEAD;
    if (refusal.status) {
        fl_http_refuse(response, refusal.status, refusal.reason);
    } else if (!visit->answer) {
        fl_http_refuse(response, FL_HTTP_NOT_FOUND, "there is no such path; /api lists them");
    } else if (acts ? request->method != FL_HTTP_POST : !reads) {
        fl_buffer_puts(&response->headers, acts ? "Allow: POST\r\n" : "Allow: GET, HEAD\r\n");
        fl_http_refuse(response, FL_HTTP_WRONG_METHOD,
                       acts ? "this path takes POST" : "this path takes GET");
    } else if (bad_query) {
        fl_http_refuse(response, FL_HTTP_BAD_REQUEST, error.text);
    } else if (acts && !visit->call->errand && !visit->site->access->token[0] &&
               fl_peer_is_stranger(visit->call->connection)) {
        fl_http_refuse(response, FL_HTTP_FORBIDDEN,
                       "only the server's own user may give orders, unless it has a token");
    }
    return !response->status;
}

static bool look_and_answer(struct visit *visit)
{
    int64_t now = fl_now(), arrived = visit->call->arrived;
    int64_t stopped = visit->site->stopped;
    struct fl_sight sight =
        fl_watch_look(visit->site->watch, stopped ? stopped : arrived - FRESH_FOR);
    if (visit->document == &fl_run_document)
        visit->site->followed = now + PAGE_ASKS_WITHIN;
    if (!sight.view && now - arrived < OPENING_PATIENCE) {
        fl_watch_look(visit->site->watch, now);
        return false;
    }
    if (!sight.view) {
        fl_http_refuse(visit->response, FL_HTTP_UNAVAILABLE, "the recording cannot be read yet");
        return true;
    }
    if (sight.fresher_soon && now - arrived < FRESHNESS_PATIENCE)
        return false;
    visit->view = sight.view;
    fl_buffer_printf(&visit->response->headers, "Age: %" PRId64 "\r\n",
                     (now - sight.taken) / FL_SECOND);
    uint64_t shortages = fl_shortages();
    bool answered = visit->answer(visit);
    visit->response->body.failed |= answered && fl_shortages() != shortages;
    return answered;
}

static bool answer(void *context, struct fl_http_call *call, struct fl_http_response *response)
{
    struct visit visit = { .site = context, .call = call, .response = response };
    if (!check(&visit) || look_and_answer(&visit))
        return true;
    fl_buffer_free(&response->headers);
    return false;
}

static int64_t linger(void *context, int64_t stopped)
{
    struct site *site = context;
    if (!site->ends_with_run || site->followed < stopped)
        return stopped;
    if (!site->stopped)
        fl_watch_hurry(site->watch, stopped);
    site->stopped = stopped;
    return site->followed;
}

int fl_serve_site(int listener, int stop, const struct fl_access *access, struct fl_watch *watch,
                  bool ends_with_run)
{
    struct site site = { access, watch, .ends_with_run = ends_with_run };
    return fl_http_serve(listener, stop,
                         &(struct fl_http_handler){ answer, linger, &site, fl_watch_news(watch) });
}
