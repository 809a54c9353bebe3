/* `memory-logger --run`. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "cli/memory_logger.h"
#include "cli/run.h"
#include "cli/watch.h"
#include "formats/destination.h"
#include "formats/format.h"
#include "formats/moose/live.h"
#include "formats/moose/resume.h"

#define SPACES " \t\n\r\f\v"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define LONGEST_INTERVAL (100 * FL_MILLISECOND)
#define SHORTEST_STACK_INTERVAL (10 * FL_MILLISECOND)
#define LONGEST_WINDOW (250 * FL_MILLISECOND)
#define NAMING_TIME (2 * FL_SECOND) /* a new frame gets its name after its sample */

struct log {
    const char *path;
    int fd, failure;
    bool is_stream; /* what it holds is not ours to cut */
    struct fl_moose_live live;
};

static void put_usual_name(struct fl_buffer *name, const char *command)
{
    for (const char *at = command; (at = strstr(at, "-i ")); at++) {
        const char *word = at + strlen("-i ");
        if (strspn(word, LETTERS)) {
            fl_buffer_printf(name, "%.*s_memory.log", (int)strspn(word, LETTERS), word);
            return;
        }
    }
    for (const char *at = command; *at && name->len < NAME_MAX - strlen(".log"); at++) {
        if (fl_starts_with(at, ".."))
            at++;
        else if (*at != '/')
            fl_buffer_byte(name, (char)(*at == ' ' ? '_' : *at));
    }
    fl_buffer_puts(name, ".log");
}

/* The words of `command`, which is cut up, and then the operands; or NULL. */
static char **split(char *command, const struct fl_arguments *arguments)
{
    size_t count = 0;
    bool quoted = false;
    char **words = (char **)calloc(strlen(command) + arguments->operand_count + 1, sizeof *words);
    for (char *word; words && (word = strtok_r(command, SPACES, &command));) {
        quoted |= *word == '\'' || *word == '"';
        words[count++] = word;
    }
    for (size_t i = 0; words && i < arguments->operand_count; i++)
        words[count++] = arguments->operands[i];
    if (quoted)
        fl_say("--run splits at spaces, and the job gets the quotes; words after -- stay whole");
    return words;
}

static bool recovers(char *const *words)
{
    while (*words && !strstr(*words, "--recover"))
        words++;
    return *words != NULL;
}

static int open_log(struct log *log, bool appends, struct fl_error *error)
{
    const struct fl_export_request request = { .path = log->path };
    log->is_stream = fl_export_destination(&fl_csv_format, &request) == FL_TO_STREAM;
    int flags = appends ? O_RDWR : O_WRONLY | O_CREAT | O_TRUNC;
    log->fd = log->is_stream ? fl_export_open_stream(log->path, 0)
                             : open(log->path, flags | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    if (log->fd >= 0)
        return appends && !log->is_stream ? fl_moose_resume(log->fd, log->path, error) : 0;
    if (appends && errno == ENOENT)
        return fl_fail(error, -ENOENT,
                       "the command has --recover, but there is no %s to add to; name the earlier "
                       "log with --outfile",
                       log->path);
    return fl_fail(error, -errno, "cannot write %s: %s", log->path, strerror(errno));
}

/* After a failure it holds only whole rows, so that later ones can follow. */
static void write_rows(struct log *log, int result)
{
    struct fl_buffer *rows = &log->live.out;
    off_t before = rows->len && !log->is_stream ? lseek(log->fd, 0, SEEK_END) : -1;
    if (!result)
        result = rows->failed ? -ENOMEM : fl_write_all(log->fd, rows->data, rows->len);
    bool torn = result && before >= 0 && ftruncate(log->fd, before) && errno != EINVAL;
    if (result && !log->failure)
        fl_say("cannot write %s: %s; the job goes on%s", log->path, strerror(-result),
               torn ? ", and a row may be torn" : "");
    log->failure = result ? result : log->failure;
    fl_buffer_clear(rows);
}

static void advance(void *context, struct fl_reader *reader, int64_t after, int64_t until)
{
    struct log *log = context;
    write_rows(log, fl_moose_live_advance(&log->live, reader, after, until));
}

static int finish(void *context, const struct fl_watch_end *end)
{
    struct log *log = context;
    fl_moose_live_end(&log->live, end->reader, end->cut);
    write_rows(log, 0);
    if (log->failure || !log->live.rows)
        fl_say("%s lacks rows: %s", log->path,
               log->failure ? strerror(-log->failure) : "nothing was recorded");
    else
        fl_say("wrote %s: %" PRId64 " rows, with a peak of %s", log->path, log->live.rows,
               fl_size(log->live.peak).text);
    fl_moose_live_free(&log->live);
    return log->failure || !log->live.rows ? FL_EXIT_ERROR : FL_EXIT_OK;
}

static int watch(const struct fl_arguments *arguments, const struct fl_logging *logging,
                 char *const *words, struct log *log)
{
    int64_t period = fl_max(logging->period, FL_MILLISECOND);
    int64_t readings = (period - 1) / LONGEST_INTERVAL + 1, interval = period / readings;
    log->live = (struct fl_moose_live){ .delay = logging->delay,
                                        .period = interval * readings,
                                        .interval = interval };
    struct fl_stack_options stacks = { .depth = FL_STACKS_OFF };
    if (logging->stacks)
        stacks = (struct fl_stack_options){ .depth = FL_STACKS_NATIVE,
                                            .interval = fl_max(interval, SHORTEST_STACK_INTERVAL) };
    struct fl_watch_request request = {
        .argv = words,
        .interval = interval,
        .stacks = &stacks,
        .outside = !logging->stacks && !fl_option_value(arguments, &fl_recording_option).given,
        .merge_output = true,
        .follower = { .period = fl_min(fl_max(period, LONGEST_INTERVAL), LONGEST_WINDOW),
                      .lag = logging->stacks ? NAMING_TIME : 0,
                      .context = log,
                      .advance = advance,
                      .finish = finish },
    };
    return fl_watch_target(arguments, &request);
}

int fl_logger_run(const struct fl_arguments *arguments, const struct fl_logging *logging)
{
    struct fl_buffer name = { 0 };
    put_usual_name(&name, logging->command);
    struct log log = { .path = logging->outfile ? logging->outfile : name.data, .fd = -1 };
    struct fl_error error;
    char *command = strdup(logging->command), **words = command ? split(command, arguments) : NULL;
    int status = FL_EXIT_ERROR;
    if (!words || name.failed)
        fl_say("out of memory");
    else if (!*words)
        fl_say("--run has no command");
    else if (strchr(logging->command, '~'))
        fl_say("no shell reads the command, so its ~ would not be expanded; write the whole path, "
               "or put that word after --");
    else if (!fl_is_disabled() && open_log(&log, recovers(words), &error))
        fl_say("%s", error.text);
    else
        status = watch(arguments, logging, words, &log);
    fl_close(&log.fd);
    free((void *)words);
    free(command);
    fl_buffer_free(&name);
    return status;
}
