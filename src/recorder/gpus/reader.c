#include "recorder/gpus/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#define OVERDUE_AFTER (2 * FL_SECOND)
/* Doubled with each failure in a row, up to 80 s: a cold driver is slow to start on many GPUs. */
#define REPLACED_AFTER (5 * FL_SECOND)
#define LEAST_LIFE FL_SECOND

enum {
    MOST_NEWS_AT_ONCE = 256
};

static int64_t now(const struct fl_gpu_reader *reader)
{
    return fl_session_now(reader->tree->session);
}

static void report(struct fl_gpu_reader *reader, enum fl_health_state state, const char *reason)
{
    fl_health_report(&reader->health, reader->tree->session, state, reason);
}

static void dismiss(struct fl_gpu_reader *reader, const char *failure)
{
    epoll_ctl(reader->tree->events, EPOLL_CTL_DEL, reader->process.socket, NULL);
    fl_servant_dismiss(&reader->process);
    for (size_t i = 0; i < reader->slot_count; i++)
        if (reader->slots[i].device)
            fl_device_forget(reader->slots[i].device, reader->tree, now(reader));
    reader->slot_count = 0;
    reader->opening.open = false;
    if (failure)
        report(reader, FL_UNHEALTHY, failure);
}

static void start(struct fl_gpu_reader *reader)
{
    reader->next_start = now(reader) + LEAST_LIFE;
    if (!fl_gpu_start(&reader->process, reader->vendor)) {
        report(reader, FL_UNHEALTHY,
               fl_servant_reap(&reader->process) ? FL_GPU_SILENT : FL_GPU_UNSTARTED);
        return;
    }
    epoll_ctl(reader->tree->events, EPOLL_CTL_ADD, reader->process.socket,
              &(struct epoll_event){ EPOLLIN, { .u64 = reader->tag } });
    reader->opening = (struct fl_gpu_question){ .open = true, .asked_at = now(reader) };
}

static bool are_same(const struct fl_gpu_identity *a, const struct fl_gpu_identity *b)
{
    if (*a->uuid && *b->uuid)
        return strcmp(a->uuid, b->uuid) == 0 && !*a->parent_uuid == !*b->parent_uuid;
    return a->index == b->index && strcmp(a->parent_uuid, b->parent_uuid) == 0;
}

static bool has_slot(const struct fl_gpu_reader *reader, const struct fl_device *device)
{
    for (size_t i = 0; i < reader->slot_count; i++)
        if (reader->slots[i].device == device)
            return true;
    return false;
}

/* A GPU keeps its track from one process to the next. NULL if there is no room for another. */
static struct fl_device *device_of(struct fl_gpu_reader *reader, struct fl_gpu_slot *slot)
{
    struct fl_session *session = reader->tree->session;
    uint32_t parent = session->host;
    for (size_t i = 0; i < reader->device_count && !slot->device; i++) {
        struct fl_device *device = reader->devices[i];
        if (are_same(&device->identity, &slot->identity) && !has_slot(reader, device))
            slot->device = device;
        if (*device->identity.uuid &&
            strcmp(device->identity.uuid, slot->identity.parent_uuid) == 0)
            parent = device->track;
    }
    if (!slot->device && reader->device_count < FL_COUNT(reader->devices) &&
        (slot->device = fl_device_create(session, reader->vendor, &slot->identity, parent)))
        reader->devices[reader->device_count++] = slot->device;
    return slot->device;
}

static void ask(struct fl_gpu_reader *reader, size_t gpu, enum fl_gpu_task task, bool urgent)
{
    struct fl_gpu_question *question = &reader->slots[gpu].questions[task];
    if (question->open)
        question->again |= urgent;
    else if (fl_gpu_ask(&reader->process, gpu, task))
        *question = (struct fl_gpu_question){ .open = true, .asked_at = now(reader) };
}

void fl_gpu_reader_ask(struct fl_gpu_reader *reader, enum fl_gpu_task task, bool urgent)
{
    if (task == FL_GPU_FAULTS) {
        if (reader->slot_count && reader->vendor->next_fault)
            ask(reader, 0, task, urgent);
        return;
    }
    for (size_t i = 0; i < reader->slot_count; i++) {
        const struct fl_gpu_slot *slot = &reader->slots[i];
        bool resting = slot->device && !fl_health_is_due(&slot->device->health, now(reader));
        if (slot->found && (task == FL_GPU_USAGE || slot->identified) && (urgent || !resting))
            ask(reader, i, task, urgent);
    }
}

static bool is_wanted(const struct fl_stand_in *stand_in, const struct fl_gpu_identity *gpu)
{
    return !stand_in ||
           (*gpu->parent_uuid ? stand_in->uuid && strcmp(gpu->uuid, stand_in->uuid) == 0
                              : gpu->index == stand_in->card);
}

static void on_found(struct fl_gpu_reader *reader, const struct fl_gpu_news *news)
{
    if (!FL_RESERVE(reader->slots, reader->slot_capacity, news->gpu + 1))
        return;
    while (reader->slot_count <= news->gpu)
        reader->slots[reader->slot_count++] = (struct fl_gpu_slot){ 0 };
    if (!is_wanted(reader->tree->session->stand_in, &news->identity))
        return;
    reader->slots[news->gpu].found = true;
    reader->slots[news->gpu].identity = news->identity;
    ask(reader, news->gpu, FL_GPU_USAGE, false);
}

static void on_opened(struct fl_gpu_reader *reader, const struct fl_gpu_news *news)
{
    reader->opening.open = false;
    if (news->result <= 0)
        dismiss(reader, news->result ? news->problem : NULL);
    if (news->result == 0) {
        report(reader, FL_HEALTHY, NULL);
        reader->next_start = FL_NEVER;
    }
}

static void on_identified(struct fl_gpu_reader *reader, struct fl_gpu_slot *slot,
                          const struct fl_gpu_news *news)
{
    slot->identity = news->identity;
    if (device_of(reader, slot))
        fl_device_describe(slot->device, reader->tree->session, &slot->identity);
    if (!slot->identified)
        ask(reader, news->gpu, FL_GPU_SENSORS, false);
    slot->identified = true;
}

/* A scheduler hides from us the GPUs that it gave to others. That is no fault, unless it is all. */
static void on_hidden(struct fl_gpu_reader *reader, struct fl_gpu_slot *slot, const char *problem)
{
    slot->found = false;
    for (size_t i = 0; i < reader->slot_count; i++)
        if (reader->slots[i].found)
            return;
    dismiss(reader, problem);
}

/* A process that dies at some later call of each round has not recovered. */
static void note_recovery(struct fl_gpu_reader *reader)
{
    if (now(reader) - reader->opening.asked_at >= LEAST_LIFE / 2 || reader->finishing)
        report(reader, FL_HEALTHY, NULL);
}

static void on_done(struct fl_gpu_reader *reader, struct fl_gpu_slot *slot,
                    const struct fl_gpu_news *news)
{
    struct fl_gpu_question *question = &slot->questions[news->task];
    question->open = false;
    if (question->again)
        ask(reader, news->gpu, news->task, false);
    if (news->task == FL_GPU_FAULTS)
        return;
    if (news->result == -ESTALE) {
        dismiss(reader, NULL);
    } else if (news->result == -EACCES && !slot->identified) {
        on_hidden(reader, slot, news->problem);
    } else if (device_of(reader, slot)) {
        fl_device_record(slot->device, reader->tree, news);
        if (news->task == FL_GPU_USAGE)
            note_recovery(reader);
    }
}

static void on_news(struct fl_gpu_reader *reader, const struct fl_gpu_news *news)
{
    struct fl_gpu_slot *slot = news->gpu < reader->slot_count ? &reader->slots[news->gpu] : NULL;
    if (news->kind == FL_GPU_FOUND)
        on_found(reader, news);
    else if (news->kind == FL_GPU_OPENED)
        on_opened(reader, news);
    else if (slot && news->kind == FL_GPU_IDENTIFIED)
        on_identified(reader, slot, news);
    else if (slot && news->kind == FL_GPU_DONE)
        on_done(reader, slot, news);
    else if (slot && news->kind == FL_GPU_FAULT &&
             (slot->found || !reader->tree->session->stand_in) && device_of(reader, slot))
        fl_device_record_xid(slot->device, reader->tree->session, news->xid);
}

void fl_gpu_reader_listen(struct fl_gpu_reader *reader)
{
    for (int i = 0; i < MOST_NEWS_AT_ONCE && reader->process.socket >= 0; i++) {
        struct fl_gpu_news news;
        int heard = fl_gpu_hear(&reader->process, &news);
        if (heard == -EAGAIN)
            return;
        if (heard)
            dismiss(reader, FL_GPU_CRASHED);
        else
            on_news(reader, &news);
    }
}

/* What was read last is taken to hold until the question that got no answer. */
static void note_overdue(struct fl_gpu_reader *reader, struct fl_gpu_slot *slot,
                         enum fl_gpu_task task)
{
    struct fl_gpu_question *question = slot ? &slot->questions[task] : &reader->opening;
    if (question->overdue)
        return;
    question->overdue = true;
    if (!slot && reader->health.state == FL_HEALTHY) {
        reader->health.since = question->asked_at;
        report(reader, FL_UNHEALTHY, FL_GPU_SILENT);
    }
    if (slot && device_of(reader, slot))
        fl_device_record_silence(slot->device, reader->tree, task, question->asked_at);
}

static int64_t age(struct fl_gpu_reader *reader, struct fl_gpu_slot *slot, enum fl_gpu_task task,
                   int64_t elapsed)
{
    struct fl_gpu_question *question = slot ? &slot->questions[task] : &reader->opening;
    if (!question->open)
        return 0;
    question->waited += elapsed;
    if (question->waited >= OVERDUE_AFTER)
        note_overdue(reader, slot, task);
    return question->waited;
}

/* While any GPU answers, the process stays: the next might hang on starting, and give nothing. */
void fl_gpu_reader_tend(struct fl_gpu_reader *reader, int64_t elapsed)
{
    fl_servant_reap(&reader->process);
    if (reader->process.socket < 0) {
        if (now(reader) >= reader->next_start && fl_health_is_due(&reader->health, now(reader)))
            start(reader);
        return;
    }
    int64_t silence = reader->opening.open ? age(reader, NULL, 0, elapsed) : FL_NEVER;
    for (size_t i = 0; i < reader->slot_count; i++) {
        struct fl_gpu_slot *slot = &reader->slots[i];
        age(reader, slot, FL_GPU_SENSORS, elapsed);
        if (slot->found)
            silence = fl_min(silence, age(reader, slot, FL_GPU_USAGE, elapsed));
    }
    int64_t doublings = fl_min(fl_max(reader->health.failures - 1, 0), 4);
    if (silence >= REPLACED_AFTER << doublings)
        dismiss(reader, FL_GPU_SILENT);
}

int64_t fl_gpu_reader_last_asked(struct fl_gpu_reader *reader)
{
    int64_t last = reader->opening.open ? reader->opening.asked_at : FL_UNKNOWN;
    for (size_t i = 0; i < reader->slot_count; i++)
        for (int task = 0; task < FL_GPU_TASKS; task++)
            if (reader->slots[i].questions[task].open)
                last = fl_max(last, reader->slots[i].questions[task].asked_at);
    return last;
}

void fl_gpu_reader_close(struct fl_gpu_reader *reader, int64_t overdue)
{
    if (reader->opening.open && reader->opening.asked_at < overdue)
        note_overdue(reader, NULL, 0);
    for (struct fl_gpu_slot *slot = reader->slots; slot != reader->slots + reader->slot_count;
         slot++)
        for (int task = FL_GPU_USAGE; task <= FL_GPU_SENSORS; task++)
            if (slot->questions[task].open && slot->questions[task].asked_at < overdue)
                note_overdue(reader, slot, task);
    fl_servant_close(&reader->process);
    for (size_t i = 0; i < reader->device_count; i++)
        fl_device_close(reader->devices[i], reader->tree->session);
    fl_health_finish(&reader->health, reader->tree->session);
    free(reader->slots);
}
