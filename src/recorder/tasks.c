#include "recorder/tasks.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/io.h"
#include "recorder/identity.h"
#include "recorder/messages.h"
#include "recorder/tasks_door.h"

/* With no supervisor to say so, the relays get this long to pass on the last output. */
#define LAST_OUTPUT (100 * FL_MILLISECOND)
/* The last supervisor is kept this long for tasks that are yet to join, or are being killed. */
#define LATECOMERS FL_SECOND
#define FIRST_SAMPLE (5 * FL_MILLISECOND)

void fl_tasks_watch(const struct fl_tasks *tasks, struct fl_launched *task, int fd)
{
    if (fd >= 0)
        epoll_ctl(tasks->events, EPOLL_CTL_ADD, fd,
                  &(struct epoll_event){ EPOLLIN, { .ptr = task } });
}

static void let_go(const struct fl_tasks *tasks, int *fd)
{
    if (*fd >= 0)
        epoll_ctl(tasks->events, EPOLL_CTL_DEL, *fd, NULL);
    if (*fd == tasks->options->socket)
        *fd = -1; /* others still write to that number */
    fl_close(fd);
}

struct fl_launched *fl_tasks_add(struct fl_tasks *tasks, const struct fl_command_feed *feed)
{
    struct fl_launched *task = malloc(sizeof *task);
    if (!task)
        return NULL;
    *task = (struct fl_launched){
        .next = tasks->first, .feed = *feed, .labelled_rank = FL_UNKNOWN, .finished_at = FL_UNKNOWN
    };
    tasks->first = task;
    fl_tasks_watch(tasks, task, feed->socket);
    fl_tasks_watch(tasks, task, feed->wake);
    return task;
}

int fl_tasks_open(struct fl_tasks *tasks)
{
    const struct fl_recorder_options *options = tasks->options;
    const struct fl_command_feed *feed = &options->command;
    tasks->door = options->shared ? options->shared->door : -1;
    tasks->events = epoll_create1(EPOLL_CLOEXEC);
    if (tasks->events < 0)
        return -errno;
    if (options->shared) {
        fl_door_open(tasks);
        return 0;
    }
    for (size_t i = 0; i < feed->console_count; i++)
        if (!fl_output_log_add(tasks->output, &feed->consoles[i]))
            return -ENOMEM;
    bool added = fl_tasks_add(tasks, feed) &&
                 fl_tree_add_adopter(&tasks->sampler->tree, feed->supervisor, feed->helpers);
    return added ? 0 : -ENOMEM;
}

static void label_consoles(const struct fl_tasks *tasks, const struct fl_launched *task,
                           struct fl_attr label)
{
    for (size_t i = 0; tasks->options->shared && i < task->feed.console_count; i++)
        fl_output_log_label(tasks->output, task->feed.consoles[i].ring, label);
}

static void follow_rank(const struct fl_tasks *tasks, struct fl_launched *task)
{
    if (!task->root || task->root->identity.rank.rank == task->labelled_rank)
        return;
    task->labelled_rank = task->root->identity.rank.rank;
    label_consoles(tasks, task, FL_NUMBER("rank", task->labelled_rank));
}

static void start(struct fl_tasks *tasks, struct fl_launched *task,
                  const struct fl_message *message)
{
    struct fl_tree *tree = &tasks->sampler->tree;
    struct fl_session *session = tree->session;
    const struct fl_command_feed *feed = &task->feed;
    task->root = fl_tree_start(tree, message->pid);
    if (!task->root)
        return;
    struct fl_buffer command = { 0 };
    fl_secrets_mask_command(&session->secrets, feed->argv, &command);
    fl_identity_of_launched(session, task->root, fl_buffer_text(&command), feed->rank);
    fl_buffer_free(&command);
    fl_writer_annotate(session->writer, task->root->track,
                       FL_ATTRS(FL_TEXT("heap", feed->root_heap)));
    label_consoles(tasks, task, FL_NUMBER("pid", message->pid));
    follow_rank(tasks, task);
    tree->behind |= message->status == FL_STARTED_EARLIER;
    fl_session_want_sample(session, fl_session_now(session) + FIRST_SAMPLE);
    tasks->started(tasks->context);
}

static void note_signal(struct fl_tasks *tasks, const struct fl_launched *task,
                        const struct fl_message *message)
{
    struct fl_session *session = tasks->sampler->session;
    bool from_job = fl_tree_find(&tasks->sampler->tree, message->pid) != NULL;
    bool one_of_many = tasks->options->shared && task->root;
    fl_writer_mark(session->writer, session->job, message->time - session->origin, "signal",
                   FL_ATTRS(FL_NUMBER("signal", message->status), FL_NUMBER("sender", message->pid),
                            FL_NUMBER("from_job", from_job),
                            FL_NUMBER("pid", one_of_many ? task->root->process.pid : FL_UNKNOWN)));
    tasks->signalled(tasks->context, message->status);
    tasks->sampler->urgent = true;
}

/* One that ended under an earlier recorder must not come back. */
static bool is_present(const struct fl_tree *tree, pid_t pid)
{
    return fl_tree_find(tree, pid) || getpgid(pid) >= 0;
}

static void act_on(struct fl_tasks *tasks, struct fl_launched *task,
                   const struct fl_message *message, int *file)
{
    struct fl_sampler *sampler = tasks->sampler;
    fl_remote_hear(&tasks->nodes, &sampler->tree, message);
    if (message->kind == FL_MESSAGE_STARTED && !task->root)
        start(tasks, task, message);
    else if (message->kind == FL_MESSAGE_REAPED)
        fl_tree_reaped(&sampler->tree, message);
    else if (message->kind == FL_MESSAGE_SIGNAL)
        note_signal(tasks, task, message);
    else if (message->kind == FL_MESSAGE_DEPOSIT && is_present(&sampler->tree, message->pid))
        fl_intake_resume(sampler->intake, &message->handover, message->pid, file);
    else if (message->kind == FL_MESSAGE_FINISH)
        task->finished_at = fl_session_now(sampler->session);
}

void fl_tasks_hang_up(struct fl_tasks *tasks, struct fl_launched *task)
{
    let_go(tasks, &task->feed.socket);
    fl_tree_remove_adopter(&tasks->sampler->tree, task->feed.supervisor);
    fl_remote_lose_nodes(&tasks->nodes, tasks->sampler->session,
                         "floodline was killed on the launching host");
    if (task->root)
        task->root->supervised = false;
    fl_door_choose_voice(tasks, task);
}

static void hear(struct fl_tasks *tasks, struct fl_launched *task)
{
    if (!task->feed.helpers && task->feed.socket >= 0)
        fl_door_greet(tasks, task);
    for (int result = 1; result > 0 && task->feed.helpers && task->feed.socket >= 0;) {
        struct fl_message message;
        int files[FL_MESSAGE_FILES];
        result = fl_message_receive(task->feed.socket, &message, files);
        if (result > 0)
            act_on(tasks, task, &message, &files[0]);
        else if (result)
            fl_tasks_hang_up(tasks, task);
        fl_message_close_files(files);
    }
    char wakes[256];
    ssize_t len = task->feed.wake < 0 ? -1 : read(task->feed.wake, wakes, sizeof wakes);
    tasks->woken |= len >= 0;
    if (len == 0)
        let_go(tasks, &task->feed.wake);
}

void fl_tasks_listen(struct fl_tasks *tasks)
{
    struct epoll_event events[64];
    int count = epoll_wait(tasks->events, events, FL_COUNT(events), 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            hear(tasks, events[i].data.ptr);
        else
            fl_door_admit(tasks);
    }
}

static bool is_finished(const struct fl_launched *task)
{
    return task->finished_at != FL_UNKNOWN;
}

static bool is_over(const struct fl_launched *task, int64_t now)
{
    const struct fl_member *root = task->root;
    if (is_finished(task) || task->feed.socket >= 0)
        return is_finished(task);
    return !root ||
           (root->ended && now - root->ended_at >= (task->feed.console_count ? LAST_OUTPUT : 0));
}

static void release(struct fl_tasks *tasks, struct fl_launched *task)
{
    let_go(tasks, &task->feed.wake);
    let_go(tasks, &task->feed.socket);
    fl_task_memory_unmap(&task->memory);
    free(task);
}

static void dismiss(struct fl_tasks *tasks, struct fl_launched *task)
{
    struct fl_tree *tree = &tasks->sampler->tree;
    const struct fl_member *root = task->root;
    bool failed = root && (!root->status_known || root->stat.wait_status);
    for (size_t i = 0; i < task->feed.console_count; i++)
        fl_output_log_remove(tasks->output, task->feed.consoles[i].ring, failed ? INT64_MAX : 0);
    if (task->feed.socket >= 0)
        fl_tree_remove_adopter(tree, task->feed.supervisor);
    if (task->root)
        task->root->wanted = task->root->supervised = false;
    fl_door_choose_voice(tasks, task);
    tasks->sampler->urgent = tasks->sampler->session->ominous = true;
    if (task->feed.socket >= 0)
        fl_message_send(task->feed.socket, &(struct fl_message){ .kind = FL_MESSAGE_DISMISSED },
                        NULL, 0);
    release(tasks, task);
}

/* The finished task that is to hear that the stream is closed, if no other supervisor can. */
static struct fl_launched *find_last(const struct fl_tasks *tasks)
{
    struct fl_launched *last = NULL;
    for (struct fl_launched *task = tasks->first; task; task = task->next) {
        if (task->feed.socket < 0)
            continue;
        if (!is_finished(task))
            return NULL;
        if (!last || task->finished_at > last->finished_at)
            last = task;
    }
    return last;
}

static bool expects_latecomers(const struct fl_tasks *tasks, int64_t now)
{
    const struct fl_sharing *shared = tasks->options->shared;
    return !tasks->sampler->tree.resumed && (int64_t)tasks->joined < shared->expected &&
           now - tasks->joined_at < LATECOMERS;
}

static bool all_are_over(const struct fl_tasks *tasks, int64_t now)
{
    for (const struct fl_launched *task = tasks->first; task; task = task->next)
        if (!is_over(task, now))
            return false;
    return true;
}

bool fl_tasks_settle(struct fl_tasks *tasks)
{
    int64_t now = fl_session_now(tasks->sampler->session);
    if (!tasks->options->shared)
        return all_are_over(tasks, now);
    if (all_are_over(tasks, now))
        fl_door_admit(tasks);
    struct fl_launched *last = find_last(tasks);
    bool over = all_are_over(tasks, now);
    if (last && !over && now - last->finished_at >= LATECOMERS)
        last = NULL; /* the others run on without their supervisors */
    for (struct fl_launched **link = &tasks->first, *task; (task = *link);) {
        follow_rank(tasks, task);
        if (task->root)
            fl_tree_check_unseen(&tasks->sampler->tree, task->root);
        if (task == last || !is_over(task, now)) {
            link = &task->next;
            continue;
        }
        *link = task->next;
        dismiss(tasks, task);
    }
    fl_door_check_voice(tasks, now);
    tasks->closing = over && !expects_latecomers(tasks, now);
    if (tasks->closing && last)
        fl_message_send(last->feed.socket, &(struct fl_message){ .kind = FL_MESSAGE_CLOSING }, NULL,
                        0);
    return tasks->closing;
}

int fl_tasks_patience(const struct fl_tasks *tasks)
{
    bool ticking = tasks->sampler->tree.root != NULL;
    return tasks->options->shared && !ticking ? (int)(LAST_OUTPUT / FL_MILLISECOND) : -1;
}

void fl_tasks_close(struct fl_tasks *tasks)
{
    fl_tasks_shut_door(tasks);
    for (struct fl_launched *task; (task = tasks->first);) {
        tasks->first = task->next;
        release(tasks, task);
    }
    free(tasks->tokens);
    free(tasks->nodes.items);
    fl_close(&tasks->events);
}
