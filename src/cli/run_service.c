#include "cli/run_service.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/io.h"
#include "base/oom_score.h"
#include "base/thread.h"
#include "cli/common.h"
#include "cli/listen_options.h"
#include "views/http/site.h"

#define LEAST_MEMORY (64 * FL_MIB)
#define HARMLESS_MEMORY (16 * FL_MIB)

enum {
    LISTENER,
    CLAIM,
    SHARE_OF_LIMIT = 16, /* the server takes at most 1 in so many bytes of the job's */
    HARMLESS_SHARE = 200,
};

static _Atomic int64_t job_limit;

/* Once we have held enough to matter, a kernel that runs out of memory should take us and not the
 * job. Until then, we would rather live to show why the job died. */
static void *yield_when_heavy(void *unused)
{
    for (struct rusage usage; !getrusage(RUSAGE_SELF, &usage); fl_sleep(FL_SECOND))
        if (usage.ru_maxrss * 1024 > fl_max(job_limit / HARMLESS_SHARE, HARMLESS_MEMORY))
            break;
    fl_adjust_oom_score(FL_OOM_FIRST);
    return unused;
}

static void keep_within(int64_t limit)
{
    pthread_t thread;
    if (limit > 0 && !atomic_exchange(&job_limit, limit))
        fl_thread_start(&thread, yield_when_heavy, NULL);
#ifndef __SANITIZE_ADDRESS__ /* whose shadow would count */
    struct rlimit data;
    if (limit <= 0 || getrlimit(RLIMIT_DATA, &data))
        return;
    rlim_t share = (rlim_t)fl_max(limit / SHARE_OF_LIMIT, LEAST_MEMORY);
    data.rlim_cur = share < data.rlim_cur ? share : data.rlim_cur;
    setrlimit(RLIMIT_DATA, &data);
#else
    (void)limit;
#endif
}

/* NULL until the job has started. */
static struct fl_reader *open_own(void *folder, const struct fl_run_info *before)
{
    struct fl_error error;
    struct fl_reader *reader = fl_open_recorded(folder, &error);
    if (!reader)
        return NULL;
    const struct fl_run_info *run = fl_reader_info(reader);
    bool started = before != NULL;
    for (size_t i = 0; i < run->track_count; i++) {
        started |= fl_track_is(run->tracks[i], "process");
        if (fl_track_is(run->tracks[i], "job"))
            keep_within(fl_attrs_number(run->tracks[i]->attrs, "limit"));
    }
    if (!started)
        fl_reader_close(reader);
    return started ? reader : NULL;
}

static void serve(const struct fl_folder *folder, const struct fl_service *service, int stop)
{
    /* We live within the job's limit: give large blocks back at once, and keep to one heap. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    mallopt(M_ARENA_MAX, 1);
    fl_raise_descriptor_limit();
    struct fl_watch *watch = fl_watch_start((struct fl_opener){ open_own, (void *)folder }, NULL);
    if (watch)
        fl_serve_site(service->sockets[LISTENER], stop, service->context, watch, true);
}

/* Of a launch's tasks on one host, whoever first binds a name of that launch serves. */
static bool claim(const struct fl_membership *membership, int port, int *fd)
{
    struct sockaddr_un name = { .sun_family = AF_UNIX };
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "floodline-server-%" PRIx64 "-%d",
             membership->meeting.key, port);
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*fd < 0 || !bind(*fd, (struct sockaddr *)&name, sizeof name) || errno != EADDRINUSE)
        return true;
    fl_close(fd);
    return false;
}

static int refuse_strays(const struct fl_arguments *arguments)
{
    const struct fl_option *options[] = { FL_LISTEN_OPTIONS };
    struct fl_error error;
    for (size_t i = 0; i < FL_COUNT(options); i++) {
        if (fl_option_value(arguments, options[i]).text) {
            fl_fail(&error, -EINVAL, "--%s needs --listen", options[i]->name);
            return fl_bad_usage(arguments->command, &error);
        }
    }
    return FL_EXIT_OK;
}

int fl_prepare_service(const struct fl_arguments *arguments, const struct fl_membership *membership,
                       const struct fl_service **service)
{
    static struct fl_listening listening;
    static struct fl_service own = { { -1, -1 }, serve, &listening.access };
    *service = NULL;
    if (!fl_option_value(arguments, &fl_listen_option).text)
        return refuse_strays(arguments);
    int status = fl_read_listen_options(arguments, &listening);
    fl_occupy_standard_descriptors();
    if (status || (membership && membership->shared &&
                   !claim(membership, listening.address.given.port, &own.sockets[CLAIM])))
        return status;
    struct fl_error error;
    own.sockets[LISTENER] = fl_address_listen(&listening.address, &error);
    if (own.sockets[LISTENER] < 0 && membership && membership->shared) {
        fl_say("warning: %s; this host's tasks run without a server", error.text);
        return FL_EXIT_OK;
    }
    if (own.sockets[LISTENER] < 0) {
        fl_say("%s", error.text);
        return FL_EXIT_ERROR;
    }
    fl_say_where(&listening);
    *service = &own;
    return FL_EXIT_OK;
}
