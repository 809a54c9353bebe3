/* The site of one finished run, without its sockets. An input is a byte that says whether a token
 * is needed and where the request is parted, and then the request. */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "fuzz.h"
#include "recording/folder.h"
#include "recording/schema.h"
#include "recording/writer.h"
#include "views/http/server.h"
#include "views/http/site.h"

#define RECORDING "../served.flood"
#define STEP (500 * FL_MILLISECOND)

enum {
    STEPS = 40
};

static struct fl_cursor request;
static size_t first_part;

static void write_row(struct fl_writer *writer, uint32_t track, const struct fl_layout *layout,
                      int64_t time)
{
    int64_t values[FL_MAX_COLUMNS];
    for (size_t i = 0; i < layout->column_count; i++)
        values[i] = time / (int64_t)(i + 9);
    fl_writer_row(writer, track, layout, time, values);
}

static void write_rank(struct fl_writer *writer, uint32_t job, int rank)
{
    uint32_t process = fl_writer_track(
        writer, "process", job,
        FL_ATTRS(FL_NUMBER("pid", 7 + rank), FL_NUMBER("rank", rank), FL_TEXT("command", "train")));
    uint32_t thread = fl_writer_track(writer, "thread", process, FL_ATTRS(FL_NUMBER("tid", 7)));
    uint32_t console = fl_writer_track(writer, "console", job, FL_ATTRS(FL_TEXT("name", "stdout")));
    uint32_t scope =
        fl_writer_scope(writer, &(struct fl_scope){ "step", "train", "a.py", 3, FL_ORIGIN_API });
    for (int64_t step = 1, time = STEP; step < STEPS; step++, time += STEP) {
        uint32_t frame = fl_writer_python_frame(
            writer, &(struct fl_location){ .function = "f", .file = "a.py", .line = step % 3 + 1 });
        struct fl_site_update site = { .stack = fl_writer_stack(writer, &frame, 1),
                                       .scope = scope,
                                       .holding = { .bytes = time / 50, .blocks = step } };
        struct fl_sample sample = { .time = time, .tid = 7, .weight = STEP, .state = step % 2 + 1 };
        struct fl_span span = { .scope = scope, .begin = time - STEP, .duration = STEP / step };
        write_row(writer, process, &fl_process_layout, time);
        fl_writer_heap(writer, process, time, &site, 1);
        fl_writer_sample(writer, process, &sample, site.stack);
        fl_writer_span_with(writer, thread, &span, FL_ATTRS(FL_NUMBER("retained", step)));
        fl_writer_mark(writer, thread, time, "mark", FL_ATTRS(FL_TEXT("text", "saved")));
        fl_writer_line(writer, console, time, "loss 0.5", strlen("loss 0.5"), false);
    }
}

static struct fl_reader *open_run(void *context, const struct fl_run_info *before)
{
    (void)context, (void)before;
    struct fl_reader *reader;
    require(!fl_reader_open(RECORDING, NULL, &reader, &(struct fl_error){ "" }));
    return reader;
}

static struct fl_watch *record_and_watch(void)
{
    struct fl_folder folder;
    require(!fl_folder_create(RECORDING, FL_MIB, &folder, &(struct fl_error){ "" }));
    struct fl_writer *writer = fl_writer_open(&(struct fl_writer_options){
        .folder = folder.fd, .stream = folder.stream, .max_size = 64 * FL_MIB });
    uint32_t host = fl_writer_track(writer, "host", 0, FL_ATTRS(FL_TEXT("name", "n0")));
    uint32_t job = fl_writer_track(writer, "job", host, FL_ATTRS(FL_TIME("end", STEPS * STEP)));
    uint32_t gpu = fl_writer_track(writer, "device", host, FL_ATTRS(FL_NUMBER("index", 0)));
    for (int64_t time = 0; time < STEPS * STEP; time += STEP) {
        write_row(writer, host, &fl_host_layout, time);
        write_row(writer, job, &fl_job_layout, time);
        write_row(writer, gpu, &fl_device_layout, time);
    }
    write_rank(writer, job, 0);
    write_rank(writer, job, 1);
    require(!fl_writer_close(writer, STEPS * STEP, 60 * FL_SECOND));
    close(folder.fd);
    return fl_watch_start((struct fl_opener){ open_run, NULL }, open_run(NULL, NULL));
}

/* The linker puts this in place of fl_http_serve. */
int serve_request(int listener, int stop,
                  const struct fl_http_handler *handler) __asm__("__wrap_fl_http_serve");
int serve_request(int listener, int stop, const struct fl_http_handler *handler)
{
    (void)listener, (void)stop;
    struct fl_http_call call = { .connection = -1, .arrived = fl_now(), .has_turn = true };
    struct fl_http_response response = { 0 };
    struct fl_buffer out = { 0 };
    char *bytes = malloc(request.left);
    memcpy(bytes, request.at, request.left);
    struct fl_http_refusal refusal = fl_http_parse(bytes, first_part, 0, &call.request);
    if (!refusal.status && !call.request.head_length)
        refusal = fl_http_parse(bytes, request.left, first_part, &call.request);
    if (refusal.status)
        fl_http_refuse(&response, refusal.status, refusal.reason);
    else if (call.request.head_length)
        while (!handler->answer(handler->context, &call, &response))
            fl_sleep(FL_MILLISECOND);
    require(response.status != FL_HTTP_FAILED);
    fl_http_finish(&response, &call.request, &out);
    fl_buffer_free(&out);
    free(bytes);
    return 0;
}

void fuzz_http(struct fl_cursor input)
{
    static const struct fl_access accesses[] = { { .hosts = { "n0" }, .host_count = 1 },
                                                 { .token = "secret" } };
    static struct fl_watch *watch;
    if (!watch)
        require((watch = record_and_watch()));
    size_t choice = take_number(&input, 1);
    request = take_bytes(&input, FL_HTTP_MAX_HEAD);
    first_part = choice / 2 < request.left ? choice / 2 : 0;
    fl_serve_site(-1, -1, &accesses[choice % 2], watch, false);
}
