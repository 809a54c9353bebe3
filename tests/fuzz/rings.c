/* A job and its recorder. An input is steps, each after STEP_DIVIDER: a byte for what the job does,
 * and its data. What was recorded must be whole, and is then looked at. */
#include "../unit/intake_fixture.h"

#include "fuzz.h"
#include "recorder/output_log.h"
#include "recording/heap_page.h"
#include "recording/kernel_reports.h"
#include "recording/output_ring.h"

#define STEP_DIVIDER "\n==> "

struct play {
    struct stage stage;
    struct fl_heap_page *heap;
    struct fl_console_feed console;
    struct fl_output_log *log;
    int64_t looks;
};

/* Times count back from now, or few would pass for true. */
static struct fl_record take_record(struct play *play, struct fl_cursor *data)
{
    struct fl_record record;
    take_into(data, &record, sizeof record);
    if (record.kind != FL_RECORD_MEMORY && record.kind != FL_RECORD_GPU_MEMORY) {
        record.end = ticks(&play->stage) - record.end;
        record.begin = record.flags & FL_RECORD_MEASURED ? record.begin : record.end - record.begin;
    }
    return record;
}

static void write_records(struct play *play, struct fl_cursor data)
{
    while (data.left)
        put(&play->stage, take_record(play, &data));
}

static void write_note(struct play *play, struct fl_cursor data)
{
    struct fl_record record = take_record(play, &data);
    put_note(&play->stage, record, data.at, data.left);
}

static void write_operations(struct play *play, struct fl_cursor data)
{
    struct fl_kernel_operations_report report = { .type = FL_KERNEL_REPORT_OPERATIONS };
    uint64_t now = (uint64_t)fl_now();
    while (data.left && report.count < FL_COUNT(report.operations)) {
        struct fl_operation *operation = &report.operations[report.count++];
        take_into(&data, operation, sizeof *operation);
        operation->start = (int64_t)(now - (uint64_t)operation->start);
        operation->end = (int64_t)(now - (uint64_t)operation->end);
        operation->launched = (int64_t)(now - (uint64_t)operation->launched);
    }
    put_note(&play->stage,
             (struct fl_record){
                 .kind = FL_RECORD_REPORT, .scope = FL_TOPIC_KERNELS, .end = ticks(&play->stage) },
             (const char *)&report,
             (size_t)((char *)&report.operations[report.count] - (char *)&report));
}

static void scribble(struct play *play, struct fl_cursor data)
{
    struct fl_probe_page *page = play->stage.page;
    struct fl_heap_page *heap = play->heap;
    struct fl_stack_tables *tables = &heap->tables;
    /* Each has more than 64 KiB after it. */
    void *const areas[] = {
        page,           page->arguments, page->variables,  (void *)&page->scope_count,
        page->ranges,   page->texts,     play->stage.ring, play->stage.ring->stack,
        heap,           heap->sites,     heap->large,      tables,
        tables->frames, tables->stacks,  tables->texts,    heap->last_readings,
    };
    char *area = areas[take_number(&data, 1) % FL_COUNT(areas)];
    area += take_number(&data, 2) / 2;
    data = take_bytes(&data, INT16_MAX);
    memcpy(area, data.at, data.left);
    heap->changes++;
}

static void die_of_exception(struct play *play, struct fl_cursor data)
{
    struct fl_uncaught head = { greeting(&play->stage, FL_HANDOVER_UNCAUGHT),
                                fl_now(),
                                41,
                                getpid(),
                                getppid(),
                                (uint32_t)take_number(&data, 1) };
    struct iovec parts[] = { { &head, sizeof head }, { (void *)data.at, data.left } };
    int connection = call(&play->stage);
    sendmsg(connection, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_DONTWAIT);
    close(connection);
    serve(&play->stage);
}

static void hand_over_nothing(struct play *play, struct fl_cursor data)
{
    struct fl_handover handover = greeting(&play->stage, (int)take_number(&data, 1));
    handover.image = take_number(&data, 8);
    say(call(&play->stage), handover, -1, 0);
    serve(&play->stage);
}

static void print(struct play *play, struct fl_cursor data)
{
    data = take_bytes(&data, FL_OUTPUT_CHUNK_MAX);
    memcpy(fl_output_ring_reserve(play->console.ring), data.at, data.left);
    fl_output_ring_publish(play->console.ring, data.left, fl_now());
}

static void tick(struct play *play, struct fl_cursor data)
{
    serve(&play->stage);
    play->looks += 1 + (int64_t)take_number(&data, 1);
    fl_intake_look_at_heaps(play->stage.intake,
                            fl_session_now(&play->stage.session) + play->looks * TICK);
    fl_output_log_drain(play->log);
    fl_output_log_snapshot(play->log);
    struct fl_buffer place = { 0 };
    fl_intake_growing_place(play->stage.tree.root, &place);
    fl_buffer_free(&place);
}

static void begin(struct play *play)
{
    struct stage *stage = &play->stage;
    open_stage(stage);
    share_all(stage, call(stage));
    play->heap = share(stage, call(stage), FL_HANDOVER_HEAP, sizeof *play->heap);
    serve(stage);
    stage->tree.root->memory.anon = 64 * FL_GIB; /* or its sites would be cut down to ours */
    play->console = (struct fl_console_feed){ "stdout", true, fl_output_ring_create() };
    play->log = fl_output_log_open(FL_MIB, stage->job.writer, stage->job.track,
                                   &stage->session.secrets, stage->session.origin);
    require(play->log && fl_output_log_add(play->log, &play->console));
}

void fuzz_rings(struct fl_cursor input)
{
    static void (*const steps[])(struct play *, struct fl_cursor) = {
        tick,     write_records,    write_note, write_operations,
        scribble, die_of_exception, print,      hand_over_nothing,
    };
    struct play play = { 0 };
    size_t view = take_number(&input, 1);
    begin(&play);
    while (input.left) {
        struct fl_cursor data = TAKE_UNTIL(&input, STEP_DIVIDER);
        size_t step = take_number(&data, 1) % FL_COUNT(steps);
        steps[step](&play, data);
    }
    fl_output_log_close(play.log);
    fl_output_ring_free(play.console.ring);
    finish(&play.stage);
    close_stage(&play.stage);
    munmap(play.heap, sizeof *play.heap);
    look_at(PATH, view, 0);
}
