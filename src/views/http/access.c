#include "views/http/access.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"
#include "views/http/address.h"

#define BEARER "Bearer "

bool fl_is_token(const char *text)
{
    size_t len = 0;
    while (isgraph((unsigned char)text[len]) && !strchr("\",;\\", text[len]))
        len++;
    return len && len <= FL_MAX_TOKEN && !text[len];
}

/* Takes the same time wherever they differ, and however long the token is. */
static bool is_the_token(const struct fl_access *access, const char *text, size_t len)
{
    char padded[sizeof access->token] = { 0 };
    volatile unsigned difference = 0;
    memcpy(padded, text, len < sizeof padded ? len : sizeof padded);
    for (size_t i = 0; i < sizeof padded; i++)
        difference |= (unsigned)(padded[i] ^ access->token[i]);
    return !difference;
}

static bool has_bearer(const struct fl_access *access, const char *header)
{
    if (!header || strncasecmp(header, BEARER, strlen(BEARER)) != 0)
        return false;
    header += strlen(BEARER);
    header += strspn(header, " ");
    return is_the_token(access, header, strlen(header));
}

/* In any domain, since a node seldom knows its own. */
static bool is_own_name(const char *host)
{
    char own[256] = "";
    gethostname(own, sizeof own - 1);
    size_t len = strcspn(own, ".");
    return len == strcspn(host, ".") && strncasecmp(host, own, len) == 0;
}

/* Another site can point its own name at this machine, and then read as if it were us. The port
 * says nothing, as ssh may forward any. */
static bool is_our_host(const struct fl_access *access, const char *host)
{
    for (size_t i = 0; i < access->host_count; i++)
        if (strcasecmp(host, access->hosts[i]) == 0)
            return true;
    enum fl_host_kind kind = fl_host_kind(host);
    return kind == FL_HOST_LOOPBACK ||
           (access->token[0] && (kind != FL_HOST_NAME || is_own_name(host)));
}

static bool comes_from_our_page(const struct fl_http_request *request)
{
    const char *origin = request->origin, *site = request->fetch_site;
    if (origin)
        return (fl_starts_with(origin, "http://") || fl_starts_with(origin, "https://")) &&
               strcasecmp(strchr(origin, '/') + 2, request->host) == 0;
    /* Any site may link to the page. Browsers send no Origin for that, nor for an image. */
    return !site || strcmp(site, "same-origin") == 0 || strcmp(site, "none") == 0 ||
           strcmp(request->path, "/") == 0;
}

struct fl_http_refusal fl_check_access(const struct fl_access *access,
                                       const struct fl_http_request *request, const char *token)
{
    struct fl_authority called;
    if (!fl_parse_authority(request->host, &called))
        return (struct fl_http_refusal){ FL_HTTP_BAD_REQUEST, "the Host header is malformed" };
    if (!is_our_host(access, called.host))
        return (struct fl_http_refusal){
            FL_HTTP_FORBIDDEN, "the Host header is not a name of this server; see --allow-host"
        };
    if (!comes_from_our_page(request))
        return (struct fl_http_refusal){ FL_HTTP_FORBIDDEN,
                                         "the request's Origin is another site" };
    /* No cookie will do: a browser would show it to every other port of the host. */
    if (access->token[0] && !(token && is_the_token(access, token, strlen(token))) &&
        !has_bearer(access, request->authorization))
        return (struct fl_http_refusal){
            FL_HTTP_UNAUTHORIZED,
            "the token is missing or wrong: add ?token=TOKEN, or send Authorization: Bearer TOKEN"
        };
    return (struct fl_http_refusal){ 0 };
}
