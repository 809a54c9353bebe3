#include "recorder/gpus/devices.h"

#include <poll.h>
#include <stdlib.h>

#include "recorder/gpus/reader.h"

/* The driver's calls take locks that the job wants too. */
#define LEAST_USAGE_PERIOD (50 * FL_MILLISECOND)
#define LEAST_SENSOR_PERIOD (500 * FL_MILLISECOND)
#define FAULT_PERIOD (100 * FL_MILLISECOND)
#define LAST_PATIENCE (250 * FL_MILLISECOND)
/* A question that is younger at the end may only be slow. */
#define OVERDUE_AT_END (500 * FL_MILLISECOND)

struct fl_devices {
    int64_t periods[FL_GPU_TASKS], rounds[FL_GPU_TASKS];
    size_t count;
    struct fl_gpu_reader readers[FL_GPU_VENDORS];
};

void fl_devices_open(struct fl_tree *tree, int64_t interval, uint64_t tag)
{
    struct fl_session *session = tree->session;
    for (size_t i = 0; i < FL_GPU_VENDORS; i++) {
        const struct fl_gpu_vendor *vendor = fl_gpu_vendors[i];
        if ((session->stand_in && session->stand_in->vendor != vendor) || !vendor->may_be_present())
            continue;
        if (!session->devices && !(session->devices = calloc(1, sizeof *session->devices)))
            return;
        struct fl_devices *devices = session->devices;
        devices->periods[FL_GPU_USAGE] = fl_max(interval, LEAST_USAGE_PERIOD);
        devices->periods[FL_GPU_SENSORS] = fl_max(interval, LEAST_SENSOR_PERIOD);
        devices->periods[FL_GPU_FAULTS] = FAULT_PERIOD;
        struct fl_gpu_reader *reader = &devices->readers[devices->count++];
        *reader = (struct fl_gpu_reader){
            .vendor = vendor,
            .tree = tree,
            .tag = tag,
            .process.socket = -1,
            .health = { .source = vendor->source, .track = session->host },
        };
        fl_gpu_reader_tend(reader, 0);
    }
}

static void ask_all(struct fl_devices *devices, enum fl_gpu_task task, bool urgent)
{
    for (size_t i = 0; devices && i < devices->count; i++)
        fl_gpu_reader_ask(&devices->readers[i], task, urgent);
}

void fl_devices_tick(struct fl_session *session)
{
    struct fl_devices *devices = session->devices;
    if (!devices)
        return;
    for (size_t i = 0; i < devices->count; i++)
        fl_gpu_reader_tend(&devices->readers[i], session->tick);
    for (int task = 0; task < FL_GPU_TASKS; task++) {
        int64_t round = (fl_session_now(session) + session->tick / 2) / devices->periods[task];
        if (round != devices->rounds[task])
            ask_all(devices, task, false);
        devices->rounds[task] = round;
    }
}

void fl_devices_listen(struct fl_session *session)
{
    for (size_t i = 0; i < session->devices->count; i++)
        fl_gpu_reader_listen(&session->devices->readers[i]);
}

void fl_devices_refresh(struct fl_session *session)
{
    ask_all(session->devices, FL_GPU_USAGE, true);
}

const struct fl_device *fl_devices_at(const struct fl_session *session, size_t index)
{
    for (size_t i = 0; session->devices && i < session->devices->count; i++) {
        const struct fl_gpu_reader *reader = &session->devices->readers[i];
        if (index < reader->device_count)
            return reader->devices[index];
        index -= reader->device_count;
    }
    return NULL;
}

/* A question that has long been open is not waited for at all. */
static void await_answers(struct fl_session *session)
{
    struct fl_devices *devices = session->devices;
    for (int64_t start = fl_session_now(session);;) {
        struct pollfd sockets[FL_GPU_VENDORS];
        int64_t last = FL_UNKNOWN;
        fl_devices_listen(session);
        for (size_t i = 0; i < devices->count; i++) {
            last = fl_max(last, fl_gpu_reader_last_asked(&devices->readers[i]));
            sockets[i] = (struct pollfd){ devices->readers[i].process.socket, POLLIN, 0 };
        }
        int64_t deadline = fl_min(last + OVERDUE_AT_END, start + LAST_PATIENCE);
        if (deadline <= fl_session_now(session))
            return;
        poll(sockets, devices->count, fl_session_wait(session, deadline));
    }
}

void fl_devices_close(struct fl_session *session)
{
    struct fl_devices *devices = session->devices;
    if (!devices)
        return;
    fl_writer_commit(session->writer, fl_session_now(session)); /* we may be killed meanwhile */
    for (size_t i = 0; i < devices->count; i++)
        devices->readers[i].finishing = true;
    /* A fault may be what ended the job. */
    ask_all(devices, FL_GPU_USAGE, true);
    ask_all(devices, FL_GPU_FAULTS, true);
    await_answers(session);
    for (size_t i = 0; i < devices->count; i++)
        fl_gpu_reader_close(&devices->readers[i], fl_session_now(session) - OVERDUE_AT_END);
    free(devices);
    session->devices = NULL;
}
