/* Opens a run that lies in one folder. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "recording/following.h"
#include "recording/locate.h"
#include "recording/run_plan.h"

struct run_folder {
    struct fl_found_run location;
    struct fl_names streams;
};

struct request {
    struct fl_followed run;
    bool following;
    const struct fl_reader *before;
    int64_t since;
};

static void release(void *owner)
{
    struct run_folder *run = owner;
    fl_names_free(&run->streams);
    free(run);
}

/* Takes over `run`. */
static int assemble(struct run_folder *run, const struct request *request,
                    struct fl_reader **reader, struct fl_error *error)
{
    const struct fl_found_run *location = &run->location;
    int result = fl_locate_streams(location->fd, &run->streams);
    struct fl_stream_place *places = result ? NULL : calloc(run->streams.count + 1, sizeof *places);
    if (!places) {
        result = result ? result : -ENOMEM;
        fl_fail(error, result, "cannot read '%s': %s", location->path, strerror(-result));
        release(run);
        return result;
    }
    size_t count = 0;
    for (size_t i = 0; i < run->streams.count; i++) {
        const char *name = run->streams.items[i];
        if (!request->run.stream || strcmp(name, request->run.stream) == 0)
            places[count++] = (struct fl_stream_place){
                .name = name,
                .folder = location->fd,
                .followed = request->following,
                .skipped_files = fl_reader_spent_files(request->before, name, request->since),
            };
    }
    struct fl_run_plan plan = { .path = location->path,
                                .id = location->run_id,
                                .runs_in_folder = location->runs,
                                .streams = places,
                                .stream_count = count,
                                .release = release,
                                .owner = run };
    result = fl_reader_assemble(&plan, reader, error);
    free(places);
    return result;
}

static int open_run(const struct request *request, struct fl_reader **reader,
                    struct fl_error *error)
{
    *reader = NULL;
    struct run_folder *run = calloc(1, sizeof *run);
    if (!run)
        return fl_fail(error, -ENOMEM, "out of memory");
    int result = fl_locate(request->run.path, request->run.run_id, &run->location, error);
    int folder = run->location.fd;
    if (result)
        release(run);
    else
        result = assemble(run, request, reader, error);
    fl_close(&folder);
    return result;
}

int fl_reader_open(const char *path, const char *run_id, struct fl_reader **reader,
                   struct fl_error *error)
{
    return open_run(&(struct request){ .run = { .path = path, .run_id = run_id } }, reader, error);
}

int fl_reader_follow(const struct fl_followed *run, const struct fl_reader *before, int64_t since,
                     struct fl_reader **reader, struct fl_error *error)
{
    return open_run(&(struct request){ *run, true, before, since }, reader, error);
}
