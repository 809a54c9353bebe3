#include "recorder/tasks_door.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "recorder/messages.h"
#include "sources/affinity.h"

#define VOICE_CHECK_PERIOD (500 * FL_MILLISECOND)

static bool has_joined(const struct fl_launched *task)
{
    return task->memory.page != NULL;
}

static bool speaks_before(const struct fl_launched *task, const struct fl_launched *other)
{
    if (task->stopped != other->stopped)
        return other->stopped;
    return task->feed.rank.rank <= other->feed.rank.rank;
}

void fl_door_choose_voice(struct fl_tasks *tasks, const struct fl_launched *leaving)
{
    const struct fl_launched *voice = NULL;
    for (const struct fl_launched *task = tasks->first; task; task = task->next)
        if (task != leaving && has_joined(task) && task->feed.socket >= 0 &&
            (!voice || speaks_before(task, voice)))
            voice = task;
    if (!voice)
        return;
    tasks->voice = voice->feed.supervisor;
    /* One number for whoever speaks, as the writer's thread may warn at any moment. */
    dup3(voice->feed.socket, tasks->options->socket, O_CLOEXEC);
}

void fl_door_check_voice(struct fl_tasks *tasks, int64_t now)
{
    if (now < tasks->next_voice_check || !tasks->sampler->tree.visible)
        return;
    tasks->next_voice_check = now + VOICE_CHECK_PERIOD;
    for (struct fl_launched *task = tasks->first; task; task = task->next) {
        struct fl_stat stat;
        if (task->stopped || task->feed.supervisor == tasks->voice)
            task->stopped = fl_read_stat(task->feed.supervisor, &stat) && stat.state == 'T';
    }
    fl_door_choose_voice(tasks, NULL);
}

static void widen_affinity(struct fl_tasks *tasks, const cpu_set_t *cpus)
{
    size_t size = sizeof tasks->cpus;
    int before = CPU_COUNT_S(size, tasks->cpus);
    CPU_OR_S(size, tasks->cpus, tasks->cpus, cpus);
    if (CPU_COUNT_S(size, tasks->cpus) > before)
        fl_bind_own_family(tasks->cpus, size);
}

static void describe(struct fl_launched *task)
{
    struct fl_task_page *page = task->memory.page;
    struct fl_command_feed *feed = &task->feed;
    feed->argv = task->memory.arguments;
    feed->environment = task->memory.environment;
    feed->rank = page->rank;
    feed->root_heap = page->root_heap[0] ? page->root_heap : NULL;
    feed->helpers = &page->helpers;
    feed->console_count = page->console_count;
    for (size_t i = 0; i < feed->console_count; i++)
        feed->consoles[i] =
            (struct fl_console_feed){ page->consoles[i].name, page->consoles[i].terminal,
                                      fl_task_ring(&task->memory, i) };
}

static void succeed(struct fl_tasks *tasks, const struct fl_launched *task, const char *stream)
{
    struct fl_tree *tree = &tasks->sampler->tree;
    struct fl_folder former = *tasks->options->folder;
    if (!*stream || tree->resumed)
        return;
    tree->resumed = true;
    fl_writer_annotate(tree->session->writer, tree->session->job,
                       FL_ATTRS(FL_TEXT("succeeds", stream)));
    snprintf(former.stream, sizeof former.stream, "%.127s", stream);
    fl_folder_note_outlived(&former);
    const struct fl_message notice = { .kind = FL_MESSAGE_NOTICE,
                                       .text = "the recorder died; a new one has taken over" };
    fl_message_send(task->feed.socket, &notice, NULL, 0);
}

static void join(struct fl_tasks *tasks, struct fl_launched *task)
{
    struct fl_session *session = tasks->sampler->session;
    describe(task);
    for (char *const *entry = task->feed.environment; *entry; entry++)
        fl_secrets_learn_variable(&session->secrets, *entry);
    for (size_t i = 0; i < task->feed.console_count; i++)
        fl_output_log_add(tasks->output, &task->feed.consoles[i]);
    fl_tasks_watch(tasks, task, task->feed.wake);
    fl_tree_add_adopter(&tasks->sampler->tree, task->feed.supervisor, task->feed.helpers);
    fl_cgroups_expect(&tasks->sampler->cgroups, task->feed.supervisor);
    tasks->tokens[tasks->joined++] = task->memory.page->token;
    tasks->joined_at = fl_session_now(session);
    fl_writer_annotate(session->writer, session->job,
                       FL_ATTRS(FL_NUMBER("tasks", (int64_t)tasks->joined)));
    fl_door_choose_voice(tasks, NULL);

    struct fl_message ready = { .kind = FL_MESSAGE_READY,
                                .pid = getpid(),
                                .ticks = tasks->options->port.opened_ticks,
                                .time = tasks->options->port.opened_at };
    snprintf(ready.text, sizeof ready.text, "%s", tasks->options->folder->stream);
    fl_message_send(task->feed.socket, &ready, NULL, 0);
    widen_affinity(tasks, task->memory.page->cpus);
}

void fl_door_greet(struct fl_tasks *tasks, struct fl_launched *task)
{
    struct fl_message message;
    int files[FL_MESSAGE_FILES];
    int result = fl_message_receive(task->feed.socket, &message, files);
    if (result > 0 && message.kind == FL_MESSAGE_JOIN &&
        FL_RESERVE(tasks->tokens, tasks->token_capacity, tasks->joined + 1) &&
        fl_task_memory_map(&task->memory, files[0])) {
        task->feed.wake = files[1];
        files[1] = -1;
        succeed(tasks, task, message.text);
        join(tasks, task);
    } else if (result) {
        fl_tasks_hang_up(tasks, task);
    }
    fl_message_close_files(files);
}

void fl_door_admit(struct fl_tasks *tasks)
{
    for (int peer; (peer = accept4(tasks->door, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;) {
        struct fl_command_feed feed = { .socket = peer, .wake = -1 };
        feed.supervisor = fl_own_peer(peer);
        if (!feed.supervisor || !fl_tasks_add(tasks, &feed))
            close(peer);
    }
    /* Whoever can't be let in then elects another recorder. */
    if (errno == EMFILE || errno == ENFILE)
        fl_tasks_shut_door(tasks);
    for (struct fl_launched *task = tasks->first; task; task = task->next)
        if (!has_joined(task) && task->feed.socket >= 0)
            fl_door_greet(tasks, task);
}

void fl_tasks_shut_door(struct fl_tasks *tasks)
{
    if (tasks->door >= 0)
        epoll_ctl(tasks->events, EPOLL_CTL_DEL, tasks->door, NULL);
    fl_close(&tasks->door);
}

static bool has_token(const struct fl_tasks *tasks, uint64_t token)
{
    for (size_t i = tasks->joined; i--;)
        if (tasks->tokens[i] == token)
            return true;
    return false;
}

/* A task that did not wait for us may be overtaken by its own probes. */
static bool is_invited(void *context, uint64_t token)
{
    struct fl_tasks *tasks = context;
    if (!has_token(tasks, token) && !tasks->closing)
        fl_door_admit(tasks);
    return token && has_token(tasks, token); /* a task without probes has none */
}

/* These must not fill the socket of a supervisor that is stopped. */
static void deposit(void *context, const struct fl_handover *handover, pid_t pid, int file)
{
    const struct fl_launched *task = ((struct fl_tasks *)context)->first;
    while (task && !(has_joined(task) && task->memory.page->token == handover->token))
        task = task->next;
    if (!task || poll(&(struct pollfd){ .fd = task->feed.socket, .events = POLLOUT }, 1, 0) <= 0)
        return;
    struct fl_message message = { .kind = FL_MESSAGE_DEPOSIT, .pid = pid, .handover = *handover };
    fl_message_send(task->feed.socket, &message, &file, 1);
}

void fl_door_open(struct fl_tasks *tasks)
{
    tasks->sharing = (struct fl_port_sharing){ is_invited, deposit, tasks };
    fl_tasks_watch(tasks, NULL, tasks->door);
    fl_door_admit(tasks);
}
