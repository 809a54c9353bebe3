#include "views/http/response.h"

#include "base/json.h"

static const char *phrase(enum fl_http_status status)
{
    switch (status) {
    case FL_HTTP_OK:
        return "OK";
    case FL_HTTP_BAD_REQUEST:
        return "Bad Request";
    case FL_HTTP_UNAUTHORIZED:
        return "Unauthorized";
    case FL_HTTP_FORBIDDEN:
        return "Forbidden";
    case FL_HTTP_NOT_FOUND:
        return "Not Found";
    case FL_HTTP_WRONG_METHOD:
        return "Method Not Allowed";
    case FL_HTTP_TIMEOUT:
        return "Request Timeout";
    case FL_HTTP_CONFLICT:
        return "Conflict";
    case FL_HTTP_LENGTH_REQUIRED:
        return "Length Required";
    case FL_HTTP_BODY_TOO_LARGE:
        return "Content Too Large";
    case FL_HTTP_TARGET_TOO_LONG:
        return "URI Too Long";
    case FL_HTTP_HEAD_TOO_LARGE:
        return "Request Header Fields Too Large";
    case FL_HTTP_UNAVAILABLE:
        return "Service Unavailable";
    case FL_HTTP_WRONG_VERSION:
        return "HTTP Version Not Supported";
    case FL_HTTP_FAILED:
        break;
    }
    return "Internal Server Error";
}

void fl_http_refuse(struct fl_http_response *response, enum fl_http_status status,
                    const char *reason)
{
    struct fl_json json = { .out = &response->body, .compact = true };
    response->status = status;
    response->type = NULL;
    fl_buffer_clear(&response->body);
    fl_json_open(&json, NULL, '{');
    fl_json_text(&json, "error", reason);
    fl_json_integer(&json, "status", status);
    fl_json_close(&json, '}');
    if (status == FL_HTTP_UNAUTHORIZED)
        fl_buffer_puts(&response->headers, "WWW-Authenticate: Bearer realm=\"floodline\"\r\n");
    if (status == FL_HTTP_UNAVAILABLE)
        fl_buffer_puts(&response->headers, "Retry-After: 1\r\n");
}

void fl_http_finish(struct fl_http_response *response, const struct fl_http_request *request,
                    struct fl_buffer *out)
{
    if (response->body.failed)
        fl_http_refuse(response, FL_HTTP_FAILED, "out of memory");
    enum fl_http_status status = response->status ? response->status : FL_HTTP_OK;
    /* The page bears the rest of its policy itself. */
    fl_buffer_printf(out,
                     "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                     "Connection: %s\r\nCache-Control: no-store\r\n"
                     "Content-Security-Policy: frame-ancestors 'none'\r\n"
                     "Cross-Origin-Opener-Policy: same-origin\r\n"
                     "Cross-Origin-Resource-Policy: same-origin\r\n"
                     "Referrer-Policy: no-referrer\r\nX-Content-Type-Options: nosniff\r\n"
                     "X-Frame-Options: DENY\r\n%s\r\n",
                     status, phrase(status), response->type ? response->type : "application/json",
                     response->body.len, request->keep_alive ? "keep-alive" : "close",
                     fl_buffer_text(&response->headers));
    if (request->method != FL_HTTP_HEAD)
        fl_buffer_append(out, fl_buffer_text(&response->body), response->body.len);
    out->failed |= response->headers.failed || response->body.failed;
    fl_buffer_free(&response->headers);
    fl_buffer_free(&response->body);
}
