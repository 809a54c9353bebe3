/* Where a server listens. */
#ifndef FL_HTTP_ADDRESS_H
#define FL_HTTP_ADDRESS_H
#include <netdb.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

#define FL_USUAL_PORT "9753"

/* HOST, HOST:PORT or [IPV6]:PORT. */
struct fl_authority {
    char host[256]; /* without brackets */
    int port;       /* or -1 */
};

bool fl_parse_authority(const char *text, struct fl_authority *authority);

enum fl_host_kind {
    FL_HOST_NAME,
    FL_HOST_LOOPBACK, /* by number, or localhost */
    FL_HOST_EVERY,    /* 0.0.0.0 or :: */
    FL_HOST_NUMBER,
};

/* Looks nothing up. */
enum fl_host_kind fl_host_kind(const char *host);

struct fl_address {
    struct fl_authority given;
    struct sockaddr_storage socket;
    socklen_t socket_size;
    char number[NI_MAXHOST];
};

/* Takes PORT, :PORT or an authority; without a host, loopback. 0 or -EINVAL. */
int fl_address_resolve(const char *text, struct fl_address *address, struct fl_error *error);
/* A non-blocking socket, or -errno. Port 0 is replaced with the one that was chosen. */
int fl_address_listen(struct fl_address *address, struct fl_error *error);
/* Appends HOST:PORT, at which a client finds it. */
void fl_address_describe(struct fl_buffer *out, const struct fl_address *address);
#endif
