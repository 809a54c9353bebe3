#include "symbols/late_names.h"

#include <poll.h>

#include "base/clock.h"
#include "symbols/backlog.h"
#include "symbols/namer_link.h"

#define ROOM (256 * FL_MIB)
#define PATIENCE (3 * FL_SECOND)

struct naming {
    struct fl_reader *reader;
    struct fl_servant namer;
    int64_t deadline;
    struct fl_backlog backlog; /* a frame's id is its place in the run */
};

static void ask(struct naming *naming, struct fl_waiting_module *module)
{
    struct fl_naming_request request;
    struct fl_naming_answer answer;
    struct fl_location locations[FL_MAX_INLINED];
    fl_backlog_request(module, ROOM, &request);
    bool asked = (naming->namer.socket >= 0 || fl_namer_start(&naming->namer, false)) &&
                 fl_namer_ask(&naming->namer, &request);
    while (asked && fl_now() < naming->deadline) {
        enum fl_namer_news news = fl_namer_hear(&naming->namer, &answer, locations);
        if (news == FL_NAMER_DIED)
            break;
        if (news == FL_NAMER_DONE) {
            fl_backlog_settle(&naming->backlog, module, &request, answer.outcome);
            return;
        }
        if (news == FL_NAMER_SILENT)
            poll(&(struct pollfd){ .fd = naming->namer.socket, .events = POLLIN }, 1, 100);
        else if (answer.index < request.count)
            fl_reader_name_frame(naming->reader, module->frames[answer.index].id, locations,
                                 answer.count);
    }
    fl_backlog_fail(&naming->backlog, module, &request);
    fl_servant_dismiss(&naming->namer);
}

static void name_frames(struct naming *naming)
{
    size_t count;
    const struct fl_frame *frames = fl_reader_frames(naming->reader, &count);
    naming->backlog = (struct fl_backlog){ 0 };
    for (size_t i = 0; i < count; i++)
        if (frames[i].module && *frames[i].module->build_id && !frames[i].location_count)
            fl_backlog_add(&naming->backlog, 0, frames[i].module, frames[i].offset, (uint32_t)i);
    for (struct fl_waiting_module *module;
         fl_now() < naming->deadline && (module = fl_backlog_next(&naming->backlog, ROOM, 0));)
        ask(naming, module);
    fl_backlog_free(&naming->backlog);
}

void fl_name_late(struct fl_reader *reader)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    struct naming naming = { reader, { .socket = -1 }, .deadline = fl_now() + PATIENCE };
    bool abandoned = false;
    for (size_t i = 0; i < run->stream_count; i++)
        abandoned |= run->streams[i].state == FL_STREAM_ABANDONED;
    if (abandoned)
        name_frames(&naming);
    fl_servant_close(&naming.namer);
}
