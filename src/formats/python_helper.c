#include "formats/python_helper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/new_file.h"
#include "base/text.h"
#include "base/units.h"
#include "launch/injection.h"
#include "launch/interpreters.h"

enum {
    MAX_WORDS = 64
};

/* With -c and not as a script, whose folder would go on the module path. Any Python parses it. */
static const char bootstrap[] =
    "import sys; sys.path[:] = [entry for entry in sys.path if entry]; "
    "sys.version_info >= (3, 9) and exec(open(sys.argv[1] + '/_bridge.py').read())";

/* Python takes an empty entry, as `PYTHONPATH=$PYTHONPATH:more` leaves, for the working directory.
 * From 3.13 it also imports from there before it runs the bootstrap. */
static bool avoid_working_directory(void)
{
    struct fl_buffer kept = { 0 };
    for (const char *entry = getenv("PYTHONPATH"); entry && *entry; entry += *entry == ':') {
        int len = (int)strcspn(entry, ":");
        if (len)
            fl_buffer_printf(&kept, "%s%.*s", kept.len ? ":" : "", len, entry);
        entry += len;
    }
    bool done = !kept.failed && setenv("PYTHONPATH", fl_buffer_text(&kept), true) == 0 &&
                setenv("PYTHONSAFEPATH", "1", true) == 0;
    fl_buffer_free(&kept);
    return done;
}

static void become(const char *const *words, int link, pid_t parent)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent && dup2(link, STDIN_FILENO) >= 0 && !fcntl(STDIN_FILENO, F_SETFD, 0))
        execv(words[0], (char *const *)words);
    _exit(127);
}

static int reap(struct fl_python_helper *helper)
{
    int status = 0;
    while (waitpid(helper->pid, &status, 0) < 0 && errno == EINTR) {
    }
    fl_new_file_set_writer(0);
    return status;
}

/* 1 if this Python says that it has the library, else 0 or -errno. */
static int try_interpreter(struct fl_python_helper *helper, const char *const *words)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -errno;
    signal(SIGCHLD, SIG_DFL); /* were it ignored, the exit status would be lost */
    pid_t parent = getpid();
    *helper = (struct fl_python_helper){ fork(), ends[0] };
    if (helper->pid == 0)
        become(words, ends[1], parent);
    int result = helper->pid < 0 ? -errno : 0;
    close(ends[1]);
    if (!result) {
        char ready;
        fl_new_file_set_writer(helper->pid);
        if (TEMP_FAILURE_RETRY(read(helper->link, &ready, 1)) == 1)
            return 1;
        reap(helper);
    }
    fl_close(&helper->link);
    return result;
}

int fl_python_start(struct fl_python_helper *helper, const char *module, const char *library,
                    const char *const *arguments, struct fl_error *error)
{
    char package[PATH_MAX], python[PATH_MAX];
    if (!avoid_working_directory())
        return fl_fail(error, -ENOMEM, "out of memory");
    if (!fl_find_package(package))
        return fl_fail(error, -ENOENT,
                       "floodline's Python package is missing from this installation");
    const char *words[MAX_WORDS + 1] = { python, "-c", bootstrap, package, module, library };
    size_t count = 0;
    while (words[count])
        count++;
    for (; *arguments; arguments++) {
        if (count == MAX_WORDS)
            return fl_fail(error, -E2BIG, "too many arguments for %s", module);
        words[count++] = *arguments;
    }
    struct fl_buffer first = { 0 };
    int result = 0;
    for (int place = 0; !result && fl_next_interpreter(&place, python);) {
        if (!first.len)
            fl_text_for_shell(&first, python);
        result = try_interpreter(helper, words);
    }
    if (result < 0)
        fl_fail(error, result, "cannot start Python: %s", strerror(-result));
    else if (!result)
        result = fl_fail(error, -ENOENT,
                         "this needs %.*s in a Python 3.9 or later, and none here has it; install "
                         "it with: %s -m pip install %s",
                         (int)strcspn(library, " "), library, first.len ? first.data : "python3",
                         library);
    fl_buffer_free(&first);
    return result < 0 ? result : 0;
}

bool fl_python_send(const struct fl_python_helper *helper, const void *bytes, size_t len)
{
    for (const char *next = bytes; len;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(helper->link, next, len, MSG_NOSIGNAL));
        if (sent < 0)
            return false;
        next += sent;
        len -= (size_t)sent;
    }
    return true;
}

int fl_python_finish(struct fl_python_helper *helper, struct fl_error *error)
{
    char reason[sizeof error->text] = "";
    shutdown(helper->link, SHUT_WR);
    int status = reap(helper);
    /* Not to its end: a process that the helper started may hold it open. */
    ssize_t len = recv(helper->link, reason, sizeof reason - 1, MSG_DONTWAIT);
    fl_close(&helper->link);
    if (WIFSIGNALED(status))
        return fl_fail(error, -EIO, "Python was ended by %s",
                       fl_signal_name(WTERMSIG(status)).text);
    if (status && len <= 0)
        return fl_fail(error, -EIO, "Python exited with status %d", WEXITSTATUS(status));
    return status ? fl_fail(error, -EIO, "%s", reason) : 0;
}
