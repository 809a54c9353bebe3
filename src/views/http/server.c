#include "views/http/server.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"

#define IDLE_PATIENCE (75 * FL_SECOND) /* longer than scrapers' usual minute */
#define REQUEST_PATIENCE (10 * FL_SECOND)
#define RESPONSE_PATIENCE (60 * FL_SECOND)
#define CLOSING_PATIENCE FL_SECOND
#define RETRY_PERIOD (50 * FL_MILLISECOND)

enum {
    MAX_CLIENTS = 128,
    MAX_UNSENT = 32 << 20, /* for all clients, beside the newest response */
    SOCKET_BUFFER = 256 << 10,
    ACCEPTS_AT_ONCE = 16,
};

enum stage {
    READING,
    WAITING, /* for the handler */
    WRITING,
    CLOSING, /* to close with input unread would destroy the response */
};

struct client {
    int fd;
    enum stage stage;
    bool ended;              /* it will send no more */
    int64_t since, deadline; /* of the stage */
    struct fl_http_call call;
    struct fl_buffer out;
    size_t sent;
    size_t len, seen; /* of the input: received, and parsed in vain */
    size_t body_left; /* no request needs one, so it is skipped */
    char in[FL_HTTP_MAX_HEAD];
};

struct server {
    const struct fl_http_handler *handler;
    struct client *clients[MAX_CLIENTS];
    size_t count;
    int64_t next_accept;
};

static void enter(struct client *client, enum stage stage, int64_t patience)
{
    client->stage = stage;
    client->since = fl_now();
    client->deadline = client->since + patience;
}

static void hang_up(struct client *client)
{
    if (client->fd >= 0)
        close(client->fd);
    client->fd = -1;
    fl_buffer_free(&client->out);
}

static void forget_departed(struct server *server)
{
    size_t kept = 0;
    for (size_t i = 0; i < server->count; i++)
        if (server->clients[i]->fd >= 0)
            server->clients[kept++] = server->clients[i];
        else
            free(server->clients[i]);
    server->count = kept;
}

static void bound_unsent(struct server *server, const struct client *newest)
{
    for (;;) {
        struct client *slowest = NULL;
        size_t unsent = 0;
        for (size_t i = 0; i < server->count; i++) {
            struct client *each = server->clients[i];
            if (each == newest || !each->out.len)
                continue;
            unsent += each->out.len;
            slowest = !slowest || each->since < slowest->since ? each : slowest;
        }
        if (!slowest || unsent <= MAX_UNSENT)
            return;
        hang_up(slowest);
    }
}

static void respond(struct server *server, struct client *client, struct fl_http_response *response)
{
    fl_http_finish(response, &client->call.request, &client->out);
    client->sent = 0;
    enter(client, WRITING, RESPONSE_PATIENCE);
    if (client->out.failed)
        hang_up(client);
    bound_unsent(server, client);
}

static void refuse(struct server *server, struct client *client, struct fl_http_refusal refusal)
{
    struct fl_http_response response = { 0 };
    fl_http_refuse(&response, refusal.status, refusal.reason);
    client->call.request.keep_alive = false;
    respond(server, client, &response);
}

static void discard(struct client *client, size_t len)
{
    client->len -= len;
    memmove(client->in, client->in + len, client->len);
}

static void receive(struct client *client)
{
    if (client->stage == CLOSING)
        client->len = 0;
    ssize_t got = recv(client->fd, client->in + client->len, sizeof client->in - client->len, 0);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        hang_up(client);
    if (got <= 0)
        return;
    if (client->stage == READING && !client->len && !client->body_left)
        enter(client, READING, REQUEST_PATIENCE);
    client->len += (size_t)got;
}

static bool has_unparsed(const struct client *client)
{
    return client->stage == READING && client->len > client->seen;
}

static void parse(struct server *server, struct client *client)
{
    size_t skipped = (size_t)fl_min((int64_t)client->body_left, (int64_t)client->len);
    client->body_left -= skipped;
    discard(client, skipped);
    client->call = (struct fl_http_call){ .connection = client->fd, .arrived = fl_now() };
    struct fl_http_refusal refusal =
        fl_http_parse(client->in, client->len, client->seen, &client->call.request);
    client->seen = client->len;
    if (refusal.status)
        refuse(server, client, refusal);
    else if (client->call.request.head_length)
        enter(client, WAITING, 0);
}

static void ask_handler(struct server *server, struct client *client)
{
    struct fl_http_response response = { 0 };
    client->call.wants_turn = false;
    if (server->handler->answer(server->handler->context, &client->call, &response))
        respond(server, client, &response);
    else
        client->deadline = fl_now() + (client->call.wants_turn ? 0 : RETRY_PERIOD);
}

static void transmit(struct client *client)
{
    ssize_t put = send(client->fd, client->out.data + client->sent, client->out.len - client->sent,
                       MSG_NOSIGNAL);
    if (put < 0 && errno != EAGAIN && errno != EINTR)
        hang_up(client);
    if (put < 0 || (client->sent += (size_t)put) < client->out.len)
        return;
    fl_buffer_free(&client->out);
    if (!client->call.request.keep_alive) {
        shutdown(client->fd, SHUT_WR);
        enter(client, CLOSING, CLOSING_PATIENCE);
        return;
    }
    discard(client, client->call.request.head_length);
    client->seen = 0;
    client->body_left = client->call.request.body_length;
    enter(client, READING, client->len || client->body_left ? REQUEST_PATIENCE : IDLE_PATIENCE);
}

static void expire(struct server *server, struct client *client)
{
    if (client->stage == READING && client->len)
        refuse(server, client,
               (struct fl_http_refusal){ FL_HTTP_TIMEOUT, "the request took over 10 s to come" });
    else
        hang_up(client);
}

/* At most one request in a round, so that no client starves the others. `now` is when poll
 * returned: the time that others' answers took since then is not this client's fault. */
static void tend(struct server *server, struct client *client, short ready, int64_t now)
{
    client->ended |= (ready & (POLLRDHUP | POLLHUP | POLLERR)) != 0;
    if (ready && !has_unparsed(client) && (client->stage == READING || client->stage == CLOSING))
        receive(client);
    if (client->fd >= 0 && has_unparsed(client))
        parse(server, client);
    if (client->fd >= 0 && client->stage == WAITING)
        ask_handler(server, client);
    if (client->fd >= 0 && client->stage == WRITING)
        transmit(client);
    if (client->fd >= 0 && client->stage != WAITING && now >= client->deadline)
        expire(server, client);
}

/* Whoever has sent its last byte has probably given up. */
static bool goes_before(const struct client *one, const struct client *other)
{
    return one->ended == other->ended ? one->since < other->since : other->ended;
}

static void give_turn(struct server *server)
{
    struct client *next = NULL;
    for (size_t i = 0; i < server->count; i++) {
        struct client *each = server->clients[i];
        if (each->fd >= 0 && each->call.wants_turn && (!next || goes_before(each, next)))
            next = each;
    }
    if (!next)
        return;
    next->call.has_turn = true;
    tend(server, next, 0, 0);
    next->call.has_turn = false;
}

/* A request counts as so much newer than a connection that is merely held. */
static int64_t freshness(const struct client *client)
{
    bool asking = (client->stage == WAITING && !client->ended) || client->stage == WRITING;
    return client->since + (asking ? RESPONSE_PATIENCE : 0);
}

static void make_room(struct server *server)
{
    struct client *stalest = server->clients[0];
    for (size_t i = 1; i < server->count; i++)
        if (freshness(server->clients[i]) < freshness(stalest))
            stalest = server->clients[i];
    hang_up(stalest);
    forget_departed(server);
}

static void admit(struct server *server, int fd)
{
    struct client *client = calloc(1, sizeof *client);
    if (!client) {
        close(fd);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SOCKET_BUFFER }, sizeof(int));
    if (server->count == MAX_CLIENTS)
        make_room(server);
    client->fd = fd;
    enter(client, READING, IDLE_PATIENCE);
    server->clients[server->count++] = client;
    tend(server, client, POLLIN, 0);
}

static void accept_some(struct server *server, int listener)
{
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(server, fd);
            continue;
        }
        if (errno == EMFILE && !i && server->count)
            make_room(server);
        else if (errno != EAGAIN)
            server->next_accept = fl_now() + RETRY_PERIOD;
        return;
    }
}

enum {
    STOP,
    NEWS,
    LISTENER,
    FIRST_CLIENT
};

static int await(const struct server *server, struct pollfd *watched, int listener, int64_t until)
{
    static const short awaited[] = { [READING] = POLLIN | POLLRDHUP,
                                     [WAITING] = POLLRDHUP,
                                     [WRITING] = POLLOUT,
                                     [CLOSING] = POLLIN };
    int64_t now = fl_now();
    bool accepting = now >= server->next_accept;
    until = accepting ? until : fl_min(until, server->next_accept);
    watched[LISTENER] = (struct pollfd){ accepting ? listener : -1, POLLIN, 0 };
    for (size_t i = 0; i < server->count; i++) {
        const struct client *client = server->clients[i];
        watched[FIRST_CLIENT + i] =
            (struct pollfd){ client->stage == WAITING && client->ended ? -1 : client->fd,
                             awaited[client->stage], 0 };
        until = fl_min(until, has_unparsed(client) ? now : client->deadline);
    }
    const struct timespec rest = fl_timespec(fl_max(until - now, 0));
    int ready =
        ppoll(watched, FIRST_CLIENT + server->count, until == FL_NEVER ? NULL : &rest, NULL);
    return ready < 0 && errno != EINTR ? -errno : 0;
}

int fl_http_serve(int listener, int stop, const struct fl_http_handler *handler)
{
    struct server server = { .handler = handler };
    struct pollfd watched[FIRST_CLIENT + MAX_CLIENTS] = {
        [STOP] = { stop, POLLIN, 0 },
        [NEWS] = { handler->news, POLLIN, 0 },
    };
    int result;
    int64_t stopped = 0, until = FL_NEVER;
    while (!(result = await(&server, watched, listener, until))) {
        int64_t now = fl_now();
        if (watched[STOP].revents) {
            stopped = now;
            watched[STOP].fd = -1;
        }
        if (stopped && now >= handler->linger(handler->context, stopped))
            break;
        if (watched[NEWS].revents)
            eventfd_read(handler->news, &(eventfd_t){ 0 });
        for (size_t i = 0; i < server.count; i++)
            if (server.clients[i]->fd >= 0)
                tend(&server, server.clients[i], watched[FIRST_CLIENT + i].revents, now);
        forget_departed(&server);
        if (watched[LISTENER].revents)
            accept_some(&server, listener);
        give_turn(&server);
        forget_departed(&server);
        until = stopped ? handler->linger(handler->context, stopped) : FL_NEVER;
    }
    for (size_t i = 0; i < server.count; i++)
        hang_up(server.clients[i]);
    forget_departed(&server);
    return result;
}
