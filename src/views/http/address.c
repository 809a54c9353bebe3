#include "views/http/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"

enum {
    BACKLOG = 512
};

bool fl_parse_authority(const char *text, struct fl_authority *authority)
{
    bool bracketed = *text == '[';
    size_t len = strspn(text += bracketed, bracketed ? DIGITS "abcdefABCDEF:." : NAME_CHARACTERS);
    if (!len || len >= sizeof authority->host || (bracketed && text[len] != ']'))
        return false;
    *authority = (struct fl_authority){ .port = -1 };
    memcpy(authority->host, text, len);
    text += len + bracketed;
    if (!*text)
        return true;
    if (*text++ != ':' || !*text || text[strspn(text, DIGITS)])
        return false;
    unsigned long port = strtoul(text, NULL, 10);
    authority->port = (int)port;
    return port <= UINT16_MAX;
}

enum fl_host_kind fl_host_kind(const char *host)
{
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, host, &four) == 1) {
        if (ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
            return FL_HOST_LOOPBACK;
        return four.s_addr ? FL_HOST_NUMBER : FL_HOST_EVERY;
    }
    if (inet_pton(AF_INET6, host, &six) == 1) {
        if (IN6_IS_ADDR_LOOPBACK(&six))
            return FL_HOST_LOOPBACK;
        return IN6_IS_ADDR_UNSPECIFIED(&six) ? FL_HOST_EVERY : FL_HOST_NUMBER;
    }
    return strcasecmp(host, "localhost") == 0 ? FL_HOST_LOOPBACK : FL_HOST_NAME;
}

static int look_up(struct fl_address *address, struct fl_error *error)
{
    const char *host = address->given.host;
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    struct addrinfo *found;
    char port[16];
    snprintf(port, sizeof port, "%d", address->given.port);
    int result =
        getaddrinfo(strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host, port, &hints, &found);
    if (result)
        return fl_fail(error, -EINVAL, "cannot find the host '%s': %s", host, gai_strerror(result));
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    memcpy(&address->socket, chosen->ai_addr, chosen->ai_addrlen);
    address->socket_size = chosen->ai_addrlen;
    getnameinfo(chosen->ai_addr, chosen->ai_addrlen, address->number, sizeof address->number, NULL,
                0, NI_NUMERICHOST);
    freeaddrinfo(found);
    return 0;
}

int fl_address_resolve(const char *text, struct fl_address *address, struct fl_error *error)
{
    char whole[2 * sizeof address->given.host];
    const char *lacking = *text == ':' ? "127.0.0.1" : "";
    if (!text[strspn(text, DIGITS "-")])
        lacking = "127.0.0.1:";
    snprintf(whole, sizeof whole, "%s%s", lacking, text);
    *address = (struct fl_address){ 0 };
    if (!fl_parse_authority(whole, &address->given) ||
        (address->given.port < 0 && fl_host_kind(address->given.host) == FL_HOST_NAME))
        return fl_fail(error, -EINVAL,
                       "--listen takes PORT, HOST:PORT or [IPV6]:PORT, with a port up to 65535, "
                       "not '%s'",
                       text);
    if (address->given.port < 0)
        address->given.port = (int)strtol(FL_USUAL_PORT, NULL, 10);
    return look_up(address, error);
}

int fl_address_listen(struct fl_address *address, struct fl_error *error)
{
    struct sockaddr *place = (struct sockaddr *)&address->socket;
    int fd = socket(place->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) &&
        !bind(fd, place, address->socket_size) && !listen(fd, BACKLOG) &&
        !getsockname(fd, place, &address->socket_size)) {
        address->given.port =
            ntohs(place->sa_family == AF_INET ? ((struct sockaddr_in *)place)->sin_port
                                              : ((struct sockaddr_in6 *)place)->sin6_port);
        return fd;
    }
    int result = -errno;
    if (fd >= 0)
        close(fd);
    return fl_fail(error, result, "cannot listen on port %d of %s: %s%s", address->given.port,
                   address->given.host, strerror(-result),
                   result == -EADDRINUSE ? "; --listen with port 0 takes a free one" : "");
}

void fl_address_describe(struct fl_buffer *out, const struct fl_address *address)
{
    struct fl_authority shown = address->given;
    if (fl_host_kind(address->number) == FL_HOST_EVERY)
        gethostname(shown.host, sizeof shown.host - 1);
    fl_buffer_printf(out, strchr(shown.host, ':') ? "[%s]:%d" : "%s:%d", shown.host, shown.port);
}
