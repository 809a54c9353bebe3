#include "views/http/request.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/array.h"
#include "base/text.h"

/* Headers that matter only to the parser. */
struct framing {
    const char *length, *encoding;
};

static const struct fl_http_refusal accepted = { 0 };

static struct fl_http_refusal malformed(const char *reason)
{
    return (struct fl_http_refusal){ FL_HTTP_BAD_REQUEST, reason };
}

static struct fl_http_refusal measure_head(const char *bytes, size_t len, size_t seen, size_t *head)
{
    for (size_t i = seen; i < len && i < FL_HTTP_MAX_HEAD; i++) {
        unsigned char c = (unsigned char)bytes[i];
        if (iscntrl(c) && c != '\r' && c != '\n' && c != '\t')
            return malformed("this is not plain HTTP");
        if ((c == '\n') != (i && bytes[i - 1] == '\r'))
            return malformed("lines must end with CR LF");
        if (c == '\n' && i >= 3 && bytes[i - 2] == '\n') {
            *head = i + 1;
            return accepted;
        }
    }
    if (len < FL_HTTP_MAX_HEAD)
        return accepted;
    if (!memchr(bytes, '\n', FL_HTTP_MAX_HEAD))
        return (struct fl_http_refusal){ FL_HTTP_TARGET_TOO_LONG, "the URL is over 32 KiB" };
    return (struct fl_http_refusal){ FL_HTTP_HEAD_TOO_LARGE, "the headers are over 32 KiB" };
}

static char *take_line(char **rest)
{
    char *line = *rest, *end = rawmemchr(line, '\r');
    *end = '\0';
    *rest = end + 2;
    return line;
}

static bool is_word(const char *text)
{
    const char *c = text;
    while (*c && (isalnum((unsigned char)*c) || strchr("!#$%&'*+-.^_`|~", *c)))
        c++;
    return c > text && !*c;
}

static struct fl_http_refusal parse_request_line(char *line, struct fl_http_request *request)
{
    static const char *const methods[] = { "GET", "HEAD", "POST" };
    char *method = strsep(&line, " "), *target = strsep(&line, " "), *version = line;
    if (!version || !is_word(method) || !fl_starts_with(version, "HTTP/") || strchr(version, ' '))
        return malformed("the first line must be METHOD /PATH HTTP/1.1");
    while (request->method < FL_HTTP_OTHER_METHOD && strcmp(method, methods[request->method]) != 0)
        request->method++;
    request->keep_alive = strcmp(version, "HTTP/1.1") == 0;
    if (!request->keep_alive && strcmp(version, "HTTP/1.0") != 0)
        return (struct fl_http_refusal){ FL_HTTP_WRONG_VERSION, "use HTTP/1.1" };
    if (*target != '/' || strpbrk(target, "\t#"))
        return malformed("the path must begin with / and have no tab or #");
    request->path = strsep(&target, "?");
    request->query = target ? target : "";
    return accepted;
}

static char *trimmed(char *text)
{
    text += strspn(text, " \t");
    for (size_t len = strlen(text); len && isblank((unsigned char)text[len - 1]);)
        text[--len] = '\0';
    return text;
}

static struct fl_http_refusal parse_header(char *line, struct fl_http_request *request,
                                           struct framing *framing)
{
    const struct {
        const char *name, **value;
    } known[] = {
        { "Host", &request->host },
        { "Origin", &request->origin },
        { "Authorization", &request->authorization },
        { "Sec-Fetch-Site", &request->fetch_site },
        { "Content-Length", &framing->length },
        { "Transfer-Encoding", &framing->encoding },
    };
    const char *name = strsep(&line, ":");
    if (!line || !is_word(name))
        return malformed("a header must be NAME: VALUE");
    if (strcasecmp(name, "Connection") == 0 && strcasestr(line, "close"))
        request->keep_alive = false;
    for (size_t i = 0; i < FL_COUNT(known); i++) {
        if (strcasecmp(name, known[i].name) != 0)
            continue;
        if (*known[i].value)
            return malformed("a header is given twice");
        *known[i].value = trimmed(line);
    }
    return accepted;
}

static struct fl_http_refusal measure_body(struct framing framing, size_t *body)
{
    if (framing.encoding)
        return (struct fl_http_refusal){
            FL_HTTP_LENGTH_REQUIRED, "Transfer-Encoding is not taken; no request needs a body"
        };
    if (!framing.length)
        return accepted;
    if (!*framing.length || framing.length[strspn(framing.length, "0123456789")])
        return malformed("Content-Length is not a number");
    unsigned long long length = strtoull(framing.length, NULL, 10);
    if (length > FL_HTTP_MAX_BODY)
        return (struct fl_http_refusal){ FL_HTTP_BODY_TOO_LARGE, "the body is over 4 KiB" };
    *body = length;
    return accepted;
}

struct fl_http_refusal fl_http_parse(char *bytes, size_t len, size_t seen,
                                     struct fl_http_request *request)
{
    *request = (struct fl_http_request){ .path = "", .query = "" };
    struct fl_http_refusal refusal = measure_head(bytes, len, seen, &request->head_length);
    if (!request->head_length)
        return refusal;
    struct framing framing = { 0 };
    refusal = parse_request_line(take_line(&bytes), request);
    for (size_t count = 0; !refusal.status && *bytes != '\r'; count++) {
        if (count == FL_HTTP_MAX_HEADERS)
            return (struct fl_http_refusal){ FL_HTTP_HEAD_TOO_LARGE, "there are over 100 headers" };
        refusal = parse_header(take_line(&bytes), request, &framing);
    }
    if (!refusal.status && !request->host)
        return malformed("the Host header is missing");
    return refusal.status ? refusal : measure_body(framing, &request->body_length);
}

bool fl_http_decode(char *text)
{
    char *to = text;
    for (; *text; text++, to++) {
        *to = *text;
        if (*text != '%')
            continue;
        if (!isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
            return false;
        *to = (char)strtol((char[]){ text[1], text[2], '\0' }, NULL, 16);
        if (!*to)
            return false;
        text += 2;
    }
    *to = '\0';
    return true;
}
