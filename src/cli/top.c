#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/common.h"
#include "views/top/terminal.h"
#include "views/top/top.h"
#include "views/verdict_forms.h"

enum {
    PIPED_WIDTH = 160,
    REST_PARTS = 4, /* it rests at least so many times as long as a reading took */
};

static const struct fl_option interval = {
    .name = "interval",
    .letter = 'd',
    .type = FL_OPTION_DURATION,
    .placeholder = "TIME",
    .fallback = "1s",
    .least = 10 * FL_MILLISECOND,
    .most = 3600 * FL_SECOND,
    .help = "Time between frames, from 10ms to 1h",
};

static const struct fl_option once = {
    .name = "once",
    .help = "Print one frame as plain text, and exit",
};

static const struct fl_option frames = {
    .name = "frames",
    .letter = 'n',
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .help = "Print up to N frames as plain text; with 0, until the job ends",
};

static const struct fl_option sort = {
    .name = "sort",
    .type = FL_OPTION_TEXT,
    .placeholder = "KEY",
    .fallback = "trend",
    .choices = (const char *const[]){ "trend", "memory", "cpu", "gpu", "rank", NULL },
    .help = "Sort by trend, memory, cpu, gpu or rank",
};

struct watch {
    const struct fl_arguments *arguments;
    struct fl_reader *reader;
    struct fl_present present;
    struct fl_buffer headline;
    struct fl_top top;
    int64_t due; /* the next reading */
};

static int read_present(struct watch *watch, int64_t began)
{
    int result = fl_present_read(&watch->present, watch->reader);
    if (!result)
        fl_top_sort(&watch->top);
    int64_t rest = (fl_now() - began) * (REST_PARTS + 1);
    watch->due = began + fl_max(fl_option_value(watch->arguments, &interval).number, rest);
    return result;
}

/* The same run, even if a newer one has begun. NULL after saying why. */
static struct fl_reader *open_again(const struct watch *watch)
{
    struct fl_reader *reader = fl_open_again(watch->arguments, fl_reader_info(watch->reader));
    if (!reader)
        return NULL;
    /* There is no verdict until the end. */
    struct fl_command command = fl_top_command;
    struct fl_arguments arguments = *watch->arguments;
    command.finds_nothing = fl_run_is_live(fl_reader_info(reader));
    arguments.command = &command;
    return fl_select(&arguments, reader);
}

/* 0, -ENOMEM, or -ENOENT after saying why. */
static int refresh(struct watch *watch)
{
    int64_t began = fl_now();
    struct fl_reader *reader = open_again(watch);
    if (!reader)
        return -ENOENT;
    if (!watch->present.live && !fl_run_is_live(fl_reader_info(reader))) {
        fl_reader_close(reader);
        watch->due = fl_now() + (fl_now() - began) * REST_PARTS + FL_SECOND;
        return 0;
    }
    fl_buffer_clear(&watch->headline);
    watch->top.headline = NULL;
    fl_present_free(&watch->present);
    fl_reader_close(watch->reader);
    watch->reader = reader;
    return read_present(watch, began);
}

/* This reads the whole run, and so waits until it is over. */
static int find_headline(struct watch *watch)
{
    struct fl_analysis analysis;
    int result = fl_analyze(&analysis, watch->reader);
    if (!result)
        fl_headline(&analysis, &watch->headline);
    fl_analysis_free(&analysis);
    watch->top.headline = fl_buffer_text(&watch->headline);
    return result || watch->headline.failed ? -ENOMEM : 0;
}

/* After a recorder's death, another may take its place. */
static bool may_go_on(const struct fl_present *present)
{
    const struct fl_facts *facts = &present->facts;
    for (size_t i = 0; i < facts->node_count && fl_run_can_grow(facts->run); i++)
        if (facts->nodes[i].stream->state == FL_STREAM_ABANDONED && !facts->nodes[i].successor)
            return true;
    return present->live;
}

static int follow(struct watch *watch, struct fl_terminal *terminal)
{
    int result = 0;
    watch->top.interactive = true;
    while (!result) {
        struct fl_frame_text frame = { .screen = terminal->screen };
        fl_top_draw(&watch->top, &frame);
        fl_terminal_show(terminal, &frame);
        fl_buffer_free(&frame.text);
        bool judging = !watch->present.live && !watch->top.headline;
        bool follows = may_go_on(&watch->present) && !watch->top.paused;
        int event = fl_terminal_wait(terminal, judging ? 0 : follows ? watch->due : FL_NEVER);
        if (event == FL_TERMINAL_QUIT || event == 'q' || event == 'Q')
            break;
        if (event == FL_TERMINAL_TIME_UP)
            result = judging ? find_headline(watch) : refresh(watch);
        else if (event != FL_TERMINAL_CHANGED)
            fl_top_press(&watch->top, event);
    }
    fl_terminal_close(terminal);
    /* What was said went with the screen. */
    if (result == -ENOENT)
        fl_reader_close(open_again(watch));
    return result;
}

/* False as soon as nobody reads the frames. */
static bool await_next_frame(const struct watch *watch)
{
    const struct timespec rest = fl_timespec(fl_max(watch->due - fl_now(), 0));
    return ppoll(&(struct pollfd){ .fd = STDOUT_FILENO }, 1, &rest, NULL) <= 0;
}

/* With `most` 0, until the job ends. Returns as `refresh` does. */
static int print_frames(struct watch *watch, struct fl_screen screen, int64_t most)
{
    screen.height = SIZE_MAX;
    if (!isatty(STDOUT_FILENO) && !getenv("COLUMNS"))
        screen.width = PIPED_WIDTH;
    for (int64_t printed = 1;; printed++) {
        if (!watch->present.live && find_headline(watch))
            return -ENOMEM;
        struct fl_frame_text frame = { .screen = screen };
        struct fl_buffer text = { 0 };
        if (printed > 1)
            fl_frame_end_line(&frame);
        fl_top_draw(&watch->top, &frame);
        fl_frame_print(&frame, &text);
        fl_buffer_free(&frame.text);
        if (fl_print(&text) != FL_EXIT_OK)
            return -EIO;
        if (printed == most || !watch->present.live || !await_next_frame(watch))
            return 0;
        int result = refresh(watch);
        if (result)
            return result;
    }
}

static int watch_run(struct watch *watch)
{
    struct fl_value count = fl_option_value(watch->arguments, &frames);
    bool single = fl_option_value(watch->arguments, &once).number;
    struct fl_terminal terminal = { .screen = fl_screen_of(STDOUT_FILENO) };
    terminal.screen.unicode = fl_use_unicode(&terminal.screen);
    if (single || count.text)
        return print_frames(watch, terminal.screen, single ? 1 : count.number);
    if (fl_terminal_open(&terminal))
        return follow(watch, &terminal);
    return print_frames(watch, terminal.screen, !isatty(STDOUT_FILENO));
}

static int top(const struct fl_arguments *arguments)
{
    struct watch watch = { .arguments = arguments, .top.present = &watch.present };
    const char *key = fl_option_value(arguments, &sort).text;
    while (watch.top.order < FL_ORDERS && strcmp(fl_order_names[watch.top.order], key) != 0)
        watch.top.order++;
    if (watch.top.order == FL_ORDERS) {
        struct fl_error error;
        fl_fail(&error, -EINVAL, "--sort takes trend, memory, cpu, gpu or rank, not '%s'", key);
        return fl_bad_usage(arguments->command, &error);
    }
    int64_t began = fl_now();
    watch.reader = fl_open_input(arguments);
    if (!watch.reader)
        return FL_EXIT_ERROR;
    int result = read_present(&watch, began);
    result = result ? result : watch_run(&watch);
    if (result == -ENOMEM)
        fl_say("out of memory");
    fl_present_free(&watch.present);
    fl_reader_close(watch.reader);
    fl_buffer_free(&watch.headline);
    return result ? FL_EXIT_ERROR : FL_EXIT_OK;
}

const struct fl_command fl_top_command = {
    .name = "top",
    .summary = "Watch a running job: ranks, GPUs, scopes and time to the limit",
    .usage = "[INPUT...] [OPTIONS]",
    .description =
        "Shows each host, GPU, rank and process with its memory, its trend and the scope that it "
        "is in, then the last alerts and output. It only reads the recording, so it runs on any "
        "machine that sees the files. Of a finished run it shows the end. Press h for the keys, "
        "and q to quit. Into a pipe it prints one frame.\n"
        FL_INPUT_HELP,
    .options = { &interval, &once, &frames, &sort, FL_INPUT_OPTIONS },
    .examples = {
        { "Watch the newest recording here", "floodline top" },
        { "Print the largest ranks first, once", "floodline top train.flood --once --sort memory" },
        { "Log a frame each minute until the job ends",
          "floodline top --frames 0 --interval 1m > top.log" },
    },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .function = top,
};
