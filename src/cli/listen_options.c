#include "cli/listen_options.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/io.h"

#define TOKEN_VARIABLE "FLOODLINE_TOKEN"

const struct fl_option fl_listen_option = {
    .name = "listen",
    .type = FL_OPTION_TEXT,
    .placeholder = "ADDR",
    .help =
        "Serve the page, /api and /metrics at PORT on loopback, or at HOST:PORT; port 0 takes a "
        "free one",
};

const struct fl_option fl_token_option = {
    .name = "token",
    .type = FL_OPTION_TEXT,
    .placeholder = "TOKEN",
    .help = "Answer only requests that bear this token, as any address but loopback "
            "must. " TOKEN_VARIABLE " keeps it off the command line",
};

const struct fl_option fl_token_file_option = {
    .name = "token-file",
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE",
    .help = "Take the token from this file, which is made with a random one if it does not exist",
};

const struct fl_option fl_allow_host_option = {
    .name = "allow-host",
    .type = FL_OPTION_LIST,
    .placeholder = "NAME",
    .help = "Also answer to this host name, as of a proxy. May be repeated",
};

/* It appears whole or not at all, since many tasks may start at once. 0 or -errno. */
static int make_token_file(const char *path)
{
    uint64_t secret[2];
    char draft[PATH_MAX + 8], text[2 * sizeof secret + 2];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        return -errno;
    snprintf(text, sizeof text, "%016" PRIx64 "%016" PRIx64 "\n", secret[0], secret[1]);
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = fl_write_all(fd, text, strlen(text));
    if (close(fd) && !result)
        result = -errno;
    if (!result && !link(draft, path))
        fl_say("made a token in %s", path);
    else if (!result && errno != EEXIST)
        result = -errno;
    unlink(draft);
    return result;
}

static int read_token_file(const char *path, struct fl_buffer *token, struct fl_error *error)
{
    int result = access(path, F_OK) && errno == ENOENT ? make_token_file(path) : 0;
    if (result)
        return fl_fail(error, result, "cannot make a token in %s: %s", path, strerror(-result));
    result = fl_read_file(AT_FDCWD, path, token, 2 * (size_t)FL_MAX_TOKEN);
    while (token->len && isspace((unsigned char)token->data[token->len - 1]))
        token->data[--token->len] = '\0';
    return result
               ? fl_fail(error, result, "cannot read the token in %s: %s", path, strerror(-result))
               : 0;
}

static int read_token(const struct fl_arguments *arguments, struct fl_listening *listening,
                      struct fl_error *error)
{
    char *typed = (char *)fl_option_value(arguments, &fl_token_option).text;
    const char *file = fl_option_value(arguments, &fl_token_file_option).text;
    const char *token = typed ? typed : getenv(TOKEN_VARIABLE);
    if (typed && file)
        return fl_fail(error, -EINVAL, "give --token or --token-file, not both");
    if (!typed && !file && (!token || !*token))
        return 0;
    struct fl_buffer stored = { 0 };
    int result = file ? read_token_file(file, &stored, error) : 0;
    token = file ? fl_buffer_text(&stored) : token;
    if (!result && !fl_is_token(token))
        result = fl_fail(error, -EINVAL,
                         "the token in %s must be 1 to %d ASCII characters, with no space, comma, "
                         "semicolon, double quote or backslash",
                         file ? file : (typed ? "--token" : TOKEN_VARIABLE), FL_MAX_TOKEN);
    if (!result)
        memcpy(listening->access.token, token, strlen(token));
    if (typed)
        memset(typed, '*', strlen(typed));
    listening->token_file = file;
    fl_buffer_free(&stored);
    return result;
}

/* A job that prints its environment would put the token in its log and in the recording. */
static void forget_variable(void)
{
    char *token = getenv(TOKEN_VARIABLE);
    if (token)
        memset(token, '*', strlen(token));
    unsetenv(TOKEN_VARIABLE);
}

static int read_hosts(const struct fl_arguments *arguments, struct fl_listening *listening,
                      struct fl_error *error)
{
    struct fl_access *access = &listening->access;
    access->hosts[access->host_count++] = listening->address.given.host;
    for (size_t i = 0; i < arguments->listed_count; i++) {
        const char *name = arguments->listed[i].text;
        struct fl_authority parsed;
        if (arguments->listed[i].option != &fl_allow_host_option)
            continue;
        if (!fl_parse_authority(name, &parsed) || strcmp(parsed.host, name) != 0)
            return fl_fail(error, -EINVAL, "--allow-host takes a name without a port, not '%s'",
                           name);
        if (access->host_count > FL_MAX_ALLOWED_HOSTS)
            return fl_fail(error, -EINVAL, "--allow-host may be given at most %d times",
                           FL_MAX_ALLOWED_HOSTS);
        access->hosts[access->host_count++] = name;
    }
    return 0;
}

static bool is_loopback(const struct fl_listening *listening)
{
    return fl_host_kind(listening->address.number) == FL_HOST_LOOPBACK;
}

int fl_read_listen_options(const struct fl_arguments *arguments, struct fl_listening *listening)
{
    const char *place = fl_option_value(arguments, &fl_listen_option).text;
    struct fl_error error;
    *listening = (struct fl_listening){ 0 };
    int result = fl_address_resolve(place ? place : FL_USUAL_PORT, &listening->address, &error);
    if (!result)
        result = read_hosts(arguments, listening, &error);
    if (!result)
        result = read_token(arguments, listening, &error);
    forget_variable();
    if (!result && !listening->access.token[0] && !is_loopback(listening))
        result = fl_fail(&error, -EINVAL,
                         "other machines can reach %s, so it needs a token: --token-file FILE "
                         "makes one, or set " TOKEN_VARIABLE,
                         place);
    if (result == -EINVAL)
        return fl_bad_usage(arguments->command, &error);
    if (result)
        fl_say("%s", error.text);
    return result ? FL_EXIT_ERROR : FL_EXIT_OK;
}

void fl_say_where(const struct fl_listening *listening)
{
    struct fl_buffer place = { 0 };
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    fl_address_describe(&place, &listening->address);
    fl_say("serving at http://%s/", fl_buffer_text(&place));
    if (listening->access.token[0])
        fl_say("in a browser, add ?token= and %s%s",
               listening->token_file ? "the text in " : "your token",
               listening->token_file ? listening->token_file : "");
    if (is_loopback(listening))
        fl_say("from another machine, first run: ssh -N -L %d:%s %s", listening->address.given.port,
               fl_buffer_text(&place), host);
    fl_buffer_free(&place);
}
