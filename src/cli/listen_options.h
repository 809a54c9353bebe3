/* The options that say where a server listens and whom it answers. */
#ifndef FL_LISTEN_OPTIONS_H
#define FL_LISTEN_OPTIONS_H
#include "cli/options.h"
#include "views/http/access.h"
#include "views/http/address.h"

extern const struct fl_option fl_listen_option, fl_token_option, fl_token_file_option,
    fl_allow_host_option;
#define FL_LISTEN_OPTIONS                                                                          \
    &fl_listen_option, &fl_token_option, &fl_token_file_option, &fl_allow_host_option

/* Points into itself and into the arguments. */
struct fl_listening {
    struct fl_address address;
    struct fl_access access;
    const char *token_file; /* or NULL */
};

/* Also takes a token out of the command line and the environment. Returns the exit status, having
 * explained a failure. */
int fl_read_listen_options(const struct fl_arguments *arguments, struct fl_listening *listening);
/* Says on stderr how to reach the server. The token is never shown. */
void fl_say_where(const struct fl_listening *listening);
#endif
