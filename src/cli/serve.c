#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/listen_options.h"
#include "views/http/site.h"

static struct fl_reader *open_again(void *arguments, const struct fl_run_info *before)
{
    return fl_select(arguments, fl_open_again(arguments, before));
}

static int serve(const struct fl_arguments *arguments)
{
    struct fl_listening listening;
    struct fl_error error;
    int status = fl_read_listen_options(arguments, &listening);
    if (status)
        return status;
    int listener = fl_address_listen(&listening.address, &error);
    if (listener < 0) {
        fl_say("%s", error.text);
        return FL_EXIT_ERROR;
    }
    struct fl_reader *reader = fl_open_input(arguments);
    if (!reader)
        return FL_EXIT_ERROR;
    fl_say_selected(reader);
    struct fl_watch *watch =
        fl_watch_start((struct fl_opener){ open_again, (void *)arguments }, reader);
    int stop = watch ? fl_watch_stop_signals() : -ENOMEM;
    if (stop >= 0)
        fl_say_where(&listening);
    int result = stop < 0 ? stop : fl_serve_site(listener, stop, &listening.access, watch, false);
    if (result)
        fl_say("cannot serve: %s", strerror(-result));
    _exit(result ? FL_EXIT_ERROR : FL_EXIT_OK); /* the watch's thread may be waiting for a disk */
}

const struct fl_command fl_serve_command = {
    .name = "serve",
    .summary = "Serve a run's page live, with a JSON API and Prometheus metrics",
    .usage = "[INPUT...] [--listen ADDR] [OPTIONS]",
    .description =
        "Serves the page at /, JSON under /api and metrics at /metrics, until Ctrl-C. A growing "
        "run is followed. The address is 127.0.0.1:" FL_USUAL_PORT " unless --listen gives "
        "another; any but loopback needs a token.\n"
        FL_INPUT_HELP,
    .options = { FL_LISTEN_OPTIONS, FL_INPUT_OPTIONS },
    .examples = {
        { "Look at the newest recording here", "floodline serve" },
        { "Keep other users of a login node out",
          "floodline serve train.flood --listen 0 --token-file ~/.floodline-token" },
        { "Let Prometheus scrape from another machine",
          "floodline serve train.flood --listen 0.0.0.0:" FL_USUAL_PORT " --token-file token" },
    },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .function = serve,
};
