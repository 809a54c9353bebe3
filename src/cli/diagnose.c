/* floodline diagnose: watches a target, and writes Stormlog's portable bundle about it. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/secrets.h"
#include "cli/allocator_options.h"
#include "cli/common.h"
#include "cli/wandb_options.h"
#include "cli/watch.h"
#include "cli/watch_ending.h"
#include "formats/stormlog/bundle_diagnosis.h"

#define USUAL_DURATION (5 * FL_SECOND)
#define ONE_LOOK (100 * FL_MILLISECOND)
#define LONGEST_COMMAND_LINE (4 * FL_MIB)
enum {
    EXIT_RISK = 2
};

static const struct fl_option output_option = {
    .name = "output",
    .type = FL_OPTION_TEXT,
    .placeholder = "PATH",
    .help = "The new bundle, or a folder to put it in (default the working directory)",
};

static const struct fl_option duration_option = {
    .name = "duration",
    .type = FL_OPTION_SECONDS,
    .placeholder = "SECONDS",
    .help = "How long to watch (default 5, or all of a command); 0 writes no timeline",
};

static const struct fl_option interval_option = {
    .name = "interval",
    .type = FL_OPTION_SECONDS,
    .placeholder = "SECONDS",
    .fallback = "0.5",
    .least = 1,
    .help = "The time between the timeline's points",
};

struct diagnosing {
    const struct fl_arguments *arguments;
    struct fl_diagnosis_request request;
    struct fl_buffer session_id, job_id;
};

static void begin(void *context, const struct fl_target *target)
{
    struct diagnosing *diagnosing = context;
    struct fl_diagnosis_request *request = &diagnosing->request;
    struct fl_stormlog_origin *origin = &request->session.origin;
    request->watched.has_job =
        target->kind == FL_TARGET_COMMAND || target->kind == FL_TARGET_PROCESS;
    request->watched.device = target->device;
    request->watched.ordinal = target->ordinal;
    fl_put_uuid4(&diagnosing->session_id);
    origin->session = fl_buffer_text(&diagnosing->session_id);
    if (target->job_id)
        fl_buffer_puts(&diagnosing->job_id, target->job_id);
    origin->job = diagnosing->job_id.data;
    origin->numbers.pid = target->pid;
    origin->numbers.rank = fl_or(target->rank.rank, 0);
    origin->numbers.world_size = fl_max(target->rank.world_size, origin->numbers.rank + 1);
    origin->numbers.local_rank = fl_or(target->rank.local_rank, origin->numbers.rank);
}

static void print_outcome(const struct fl_diagnosis *diagnosis, const char *path, int status)
{
    static const char *const words[] = { "OK", "FAILED", [EXIT_RISK] = "MEMORY_RISK" };
    struct fl_buffer text = { 0 };
    fl_buffer_puts(&text, "Artifact: ");
    fl_text_for_terminal(&text, path, SIZE_MAX);
    fl_buffer_printf(&text, "\nStatus: %s (exit_code=%d)\nFindings: ", words[status], status);
    const char *comma = "";
    for (size_t i = 0; i < FL_RISKS; i++) {
        if (diagnosis->risks[i]) {
            fl_buffer_printf(&text, "%s%s", comma, fl_risk_names[i]);
            comma = ", ";
        }
    }
    fl_buffer_puts(&text, diagnosis->at_risk ? "\n" : "no memory risk detected\n");
    fl_print(&text);
}

/* The risk flags know nothing of a leak or a crash, so "no memory risk" alone would mislead. */
static void mention_finding(const struct fl_analysis *analysis, const char *path)
{
    for (size_t i = 0; i < analysis->finding_count; i++) {
        if (!analysis->findings[i].minor) {
            fl_say("%s/" FL_VERDICT_TEXT_FILE " has more: %s", path,
                   fl_buffer_text(&analysis->findings[i].summary));
            return;
        }
    }
}

static void send_to_wandb(const struct diagnosing *diagnosing, struct fl_reader *reader,
                          const struct fl_track *subject, const char *path)
{
    const struct fl_stormlog_origin *origin = &diagnosing->request.session.origin;
    struct fl_buffer text = { 0 };
    struct fl_json json = { .out = &text };
    fl_json_open(&json, NULL, '{');
    fl_json_text(&json, "session_id", origin->session);
    fl_json_text(&json, "session_source", diagnosing->request.session.source);
    fl_json_text(&json, "session_status", "completed");
    fl_bundle_identity_keys(&json, origin);
    fl_json_close(&json, '}');
    struct fl_wandb_additions additions = { .summary = text.failed ? NULL : text.data,
                                            .outputs = (const char *[]){ path, NULL },
                                            .subject = subject };
    bool sent = fl_send_to_wandb(diagnosing->arguments, reader, &additions);
    fl_buffer_clear(&text);
    fl_buffer_puts(&text, sent ? "W&B export completed.\n" : "");
    fl_print(&text);
}

/* The job's Python has PyTorch, though its environment may not be active. */
static void search_beside(const char *program)
{
    const char *slash = strrchr(program, '/'), *path = getenv("PATH");
    struct fl_buffer longer = { 0 };
    if (slash && fl_starts_with(slash + 1, "python"))
        fl_buffer_printf(&longer, "%.*s:%s", (int)(slash - program), program, path ? path : "");
    if (longer.len)
        setenv("PATH", longer.data, true);
    fl_buffer_free(&longer);
}

static int write_bundle(struct diagnosing *diagnosing, struct fl_analysis *analysis, bool failed)
{
    const struct fl_diagnosis_request *request = &diagnosing->request;
    struct fl_diagnosis diagnosis = { 0 };
    struct fl_buffer path = { 0 };
    struct fl_bundle_session *session = &diagnosing->request.session;
    const struct fl_node *node = analysis->node;
    session->origin.host = node && node->name ? node->name : FL_STORMLOG_NO_HOST;
    session->ended = fl_read_clock(CLOCK_REALTIME);
    session->started = fl_or(analysis->facts.run->wall_origin, session->ended);
    fl_draft_diagnosis(&diagnosis, request, analysis);
    if (diagnosis.figures.fullest.time == FL_UNKNOWN) {
        fl_say("no reading could be taken, so the bundle's figures are 0");
        failed = true;
    }
    if (request->native_history)
        search_beside(diagnosing->arguments->operands[0]);
    if (request->native_history && !fl_add_native_history(&diagnosis, &analysis->facts)) {
        fl_say("--native-history: the job left no snapshot; that takes PyTorch on a GPU, and an "
               "OOM or an orderly exit while it is watched");
        failed = true;
    }
    int status = diagnosis.at_risk ? EXIT_RISK : failed ? FL_EXIT_ERROR : FL_EXIT_OK;
    int result = fl_publish_diagnosis(&diagnosis, request, status, &path);
    if (result) {
        fl_say("cannot write a bundle in '%s': %s", fl_buffer_text(&path), strerror(-result));
    } else {
        print_outcome(&diagnosis, fl_buffer_text(&path), status);
        mention_finding(analysis, fl_buffer_text(&path));
        send_to_wandb(diagnosing, analysis->facts.reader, diagnosis.figures.track, path.data);
    }
    fl_diagnosis_free(&diagnosis);
    fl_buffer_free(&path);
    return result ? FL_EXIT_ERROR : status;
}

static int finish(void *context, const struct fl_watch_end *end)
{
    struct diagnosing *diagnosing = context;
    if (!end->reader) {
        fl_say("nothing was recorded, so there is no bundle");
        return FL_EXIT_ERROR;
    }
    struct fl_analysis analysis;
    int status = FL_EXIT_ERROR;
    if (fl_analyze(&analysis, end->reader))
        fl_say("out of memory");
    else
        status = write_bundle(diagnosing, &analysis,
                              end->cut || fl_job_failed(end->reader, end->wait_status));
    fl_analysis_free(&analysis);
    fl_buffer_free(&diagnosing->session_id);
    fl_buffer_free(&diagnosing->job_id);
    return status;
}

/* Parsing has reordered main's list, but not the kernel's copy. */
static void put_own_command(struct fl_buffer *out)
{
    struct fl_buffer line = { 0 };
    struct fl_secrets secrets = { 0 };
    fl_read_file(AT_FDCWD, "/proc/self/cmdline", &line, LONGEST_COMMAND_LINE);
    char **words = (char **)calloc(line.len + 1, sizeof *words);
    for (size_t at = 0, count = 0; words && at < line.len; at += strlen(line.data + at) + 1)
        words[count++] = line.data + at;
    for (char **entry = environ; *entry; entry++)
        fl_secrets_learn_variable(&secrets, *entry);
    if (words)
        fl_secrets_mask_command(&secrets, words, out);
    free((void *)words);
    fl_secrets_free(&secrets);
    fl_buffer_free(&line);
}

static int diagnose(const struct fl_arguments *arguments)
{
    struct fl_value duration = fl_option_value(arguments, &duration_option);
    int64_t interval = fl_option_value(arguments, &interval_option).number;
    bool has_command = arguments->operand_count;
    struct diagnosing diagnosing = {
        arguments,
        .request = { .output = fl_option_value(arguments, &output_option).text,
                     .watched.interval = fl_max(interval, FL_MILLISECOND),
                     .session.source = "gpumemprof diagnose",
                     .timeline = !duration.given || duration.real > 0,
                     .native_history =
                         fl_option_value(arguments, &fl_native_history_option).number },
    };
    struct fl_diagnosis_request *request = &diagnosing.request;
    struct fl_error error;
    if (request->native_history && !has_command) {
        fl_say("--native-history works inside a job that uses CUDA through PyTorch: put its "
               "command after --");
        return FL_EXIT_ERROR;
    }
    if (fl_check_bundle_folder(request->output ? request->output : ".", &error)) {
        fl_say("%s", error.text);
        return FL_EXIT_ERROR;
    }
    int status = fl_prepare_wandb(arguments);
    if (status)
        return status;
    struct fl_buffer line = { 0 };
    put_own_command(&line);
    request->command_line = fl_buffer_text(&line);
    /* The driver may take a while to say that a process uses a GPU. */
    int64_t look = fl_option_value(arguments, &fl_pid_option).given ? FL_SECOND : ONE_LOOK;
    struct fl_watch_request watch = {
        .argv = arguments->operands,
        /* The verdict needs more samples than a coarse timeline would give. */
        .interval = fl_min(request->watched.interval, ONE_LOOK),
        .duration = duration.number  ? duration.number
                    : has_command    ? 0
                    : duration.given ? look
                                     : USUAL_DURATION,
        .follower_decides = true,
        .follower = { .period = FL_SECOND,
                      .context = &diagnosing,
                      .begin = begin,
                      .finish = finish },
    };
    status = fl_watch_target(arguments, &watch);
    fl_buffer_free(&line);
    return status;
}

const struct fl_command fl_diagnose_command = {
    .name = "diagnose",
    .summary = "Write a bundle that says whether memory is at risk, as gpumemprof does",
    .usage = "[OPTIONS] [--pid PID | -- COMMAND...]",
    .description =
        "Watches a command to its end, or for five seconds a process, a GPU or the host. The "
        "bundle is a folder that Stormlog and floodline both read, with the timeline, the figures "
        "at the fullest moment, and floodline's verdict. Secrets are masked, and the job's output "
        "is left out.\n"
        "The exit status is 2 if memory ran out, was 85% full, or was 30% fragments. Otherwise it "
        "is 1 if the command or the bundle failed, and 0 if all is well.",
    .options = { &output_option, &fl_device_option, &duration_option, &interval_option,
                 &fl_native_history_option, &fl_history_entries_option, FL_WANDB_OPTIONS,
                 &fl_pid_option, &fl_recording_option },
    .last_old_option = &fl_wandb_options[9],
    .examples = {
        { "Check a whole job", "floodline diagnose --output check -- python train.py" },
        { "Look at a running one for a minute", "floodline diagnose --duration 60 --pid 4121" },
        { "Also save PyTorch's snapshot", "floodline diagnose --native-history -- python train.py" },
    },
    .operand = "command",
    .most_operands = SIZE_MAX,
    .takes_command_line = true,
    .function = diagnose,
};
