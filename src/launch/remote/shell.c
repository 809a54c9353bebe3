#include "launch/remote/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/text.h"
#include "launch/remote/settings.h"

/* No terminal, no question, and no master connection that would outlive us. */
static const char *const ssh_options[] = { "-T", "-x", "-oBatchMode=yes", "-oControlMaster=no",
                                           "-oClearAllForwardings=yes" };

static int split(struct fl_remote_shell *shell, const char *command, struct fl_error *error)
{
    struct fl_buffer *text = &shell->text;
    char quote = '\0';
    bool in_word = false;
    for (const char *at = command; *at; at++) {
        bool blank = !quote && strchr(" \t\n", *at);
        if (blank && in_word)
            fl_buffer_byte(text, '\0');
        in_word = !blank;
        if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\", at[1]))))
            fl_buffer_byte(text, *++at);
        else if (*at == quote)
            quote = '\0';
        else if (!quote && strchr("'\"", *at))
            quote = *at;
        else if (!blank)
            fl_buffer_byte(text, *at);
    }
    if (in_word)
        fl_buffer_byte(text, '\0');
    if (quote || !fl_buffer_text(text)[0])
        return fl_fail(error, -EINVAL, "--remote-shell %s",
                       quote ? "has a quote that is not closed" : "needs a command");
    for (size_t at = 0; at < text->len; at += strlen(text->data + at) + 1) {
        if (shell->word_count == FL_MAX_SHELL_WORDS)
            return fl_fail(error, -E2BIG, "--remote-shell has over %d words", FL_MAX_SHELL_WORDS);
        shell->words[shell->word_count++] = text->data + at;
    }
    return 0;
}

static bool is_ssh(const struct fl_remote_shell *shell)
{
    return strcmp(basename(shell->words[0]), "ssh") == 0;
}

/* Nothing tells whether a shell will read the path. Bare, it is tried only if one could do no more
 * than fail to find it. */
static void add_path(struct fl_remote_shell *shell, const char *path)
{
    struct fl_buffer *quoted = &shell->paths[shell->path_count++];
    fl_text_for_shell(quoted, path);
    if (!is_ssh(shell) && strcmp(fl_buffer_text(quoted), path) != 0 &&
        !strpbrk(path, "$`;&|<>()*?[{\n"))
        fl_buffer_puts(&shell->paths[shell->path_count++], path);
}

int fl_shell_prepare(struct fl_remote_shell *shell, const char *command, const char *program,
                     struct fl_error *error)
{
    *shell = (struct fl_remote_shell){ 0 };
    if (program && (!*program || *program == '-'))
        return fl_fail(error, -EINVAL, "--remote-floodline needs a path");
    int result = split(shell, command, error);
    if (result)
        return result;
    char own[PATH_MAX] = "";
    if (!program && readlink("/proc/self/exe", own, sizeof own - 1) > 0)
        add_path(shell, own);
    add_path(shell, program ? program : "floodline");
    return 0;
}

/* A scheduler's signals to the whole job must not cut the link before the job's last moments. */
static void shelter_from_signals(void)
{
    static const int sheltered[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU };
    sigset_t mask;
    sigemptyset(&mask);
    for (size_t i = 0; i < FL_COUNT(sheltered); i++)
        sigaddset(&mask, sheltered[i]);
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

static _Noreturn void become_shell(const char *const *argv, int link, int errors, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    shelter_from_signals();
    if (getppid() == parent && dup2(link, STDIN_FILENO) >= 0 && dup2(link, STDOUT_FILENO) >= 0 &&
        dup2(errors, STDERR_FILENO) >= 0) {
        execvp(argv[0], (char *const *)argv);
        fl_say("cannot run %s: %s", argv[0], strerror(errno));
    }
    _exit(EXIT_FAILURE);
}

/* Sockets, because a thousand pipes would use up the user's allowance and shrink the job's. */
int fl_shell_start(const struct fl_remote_shell *shell, const char *host, size_t path,
                   struct fl_shell_process *process)
{
    const char *argv[FL_MAX_SHELL_WORDS + FL_COUNT(ssh_options) + 4];
    size_t count = shell->word_count;
    memcpy(argv, shell->words, count * sizeof *argv);
    bool ends_options = strcmp(shell->words[count - 1], "--") == 0;
    for (size_t i = 0; i < FL_COUNT(ssh_options) && is_ssh(shell) && !ends_options; i++)
        argv[count++] = ssh_options[i];
    argv[count++] = host;
    argv[count++] = fl_buffer_text(&shell->paths[path]);
    argv[count++] = FL_AGENT_COMMAND;
    argv[count] = NULL;

    int link[2] = { -1, -1 }, errors[2] = { -1, -1 };
    pid_t parent = getpid(), pid = -1;
    if (!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) &&
        !socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, errors))
        pid = fork();
    if (pid == 0)
        become_shell(argv, link[1], errors[1], parent);
    int result = pid < 0 ? -errno : 0;
    fl_close(&link[1]);
    fl_close(&errors[1]);
    if (result) {
        fl_close(&link[0]);
        fl_close(&errors[0]);
        return result;
    }
    fcntl(link[0], F_SETFL, O_NONBLOCK);
    fcntl(errors[0], F_SETFL, O_NONBLOCK);
    *process = (struct fl_shell_process){ .pid = pid, .link = link[0], .errors = errors[0] };
    return 0;
}
