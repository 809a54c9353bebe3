#include "cli/wandb_options.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"

#define TEXT(option, value) .name = (option), .type = FL_OPTION_TEXT, .placeholder = (value)

const struct fl_option fl_wandb_options[] = {
    { .name = "wandb", .help = "Send the run to Weights & Biases" },
    { TEXT("wandb-project", "NAME"), .fallback = "stormlog", .help = "The W&B project" },
    { TEXT("wandb-entity", "NAME"), .help = "The W&B user or team" },
    { TEXT("wandb-mode", "MODE"), .help = "online, or offline to keep the run for 'wandb sync'" },
    { TEXT("wandb-run-id", "ID"), .help = "Add to this W&B run, or make it if there is none" },
    { TEXT("wandb-name", "NAME"), .help = "The W&B run's name" },
    { TEXT("wandb-group", "NAME"), .help = "The W&B group; the job's id if left out" },
    { TEXT("wandb-job-type", "NAME"), .help = "The W&B job type" },
    { .name = "wandb-log-artifacts", .help = "Also send the data itself, which may quote the job" },
    { .name = "wandb-log-attribution", .help = "Also send the lines that held GPU memory" },
    { .name = "wandb-timeout",
      .type = FL_OPTION_DURATION,
      .placeholder = "TIME",
      .fallback = "2m",
      .least = FL_MILLISECOND,
      .most = 86400 * FL_SECOND,
      .help = "Give up the upload after this long, and keep the run on disk" },
};

static struct fl_export_request read_request(const struct fl_arguments *arguments,
                                             struct fl_export_option *options)
{
    size_t count = 0;
    for (size_t i = 0; i < FL_COUNT(fl_wandb_options); i++) {
        struct fl_value value = fl_option_value(arguments, &fl_wandb_options[i]);
        if (value.text || value.number)
            options[count++] =
                (struct fl_export_option){ fl_wandb_options[i].name, value.text ? value.text : "" };
    }
    return (struct fl_export_request){ "-", options, count };
}

/* In a process of its own: the search changes variables and signals that the job would inherit. */
static int find_library_apart(struct fl_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return fl_fail(error, -errno, "cannot look for wandb: %s", strerror(errno));
    pid_t child = fork();
    if (child == 0) {
        if (!fl_wandb_find_library(error))
            *error->text = '\0';
        _exit(fl_write_all(ends[1], error, sizeof *error) != 0);
    }
    close(ends[1]);
    if (TEMP_FAILURE_RETRY(read(ends[0], error, sizeof *error)) != sizeof *error)
        fl_fail(error, -ECHILD, "cannot start a process to look for wandb");
    close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
    return *error->text ? -ENOENT : 0;
}

int fl_prepare_wandb(const struct fl_arguments *arguments)
{
    struct fl_export_option options[FL_COUNT(fl_wandb_options)];
    struct fl_export_request request = read_request(arguments, options);
    struct fl_error error = { "" };
    if (fl_wandb_format.check(&request, &error))
        return fl_bad_usage(arguments->command, &error);
    if (!fl_export_option(&request, "wandb") || !find_library_apart(&error))
        return FL_EXIT_OK;
    fl_say("--wandb: %s", error.text);
    return FL_EXIT_ERROR;
}

bool fl_send_to_wandb(const struct fl_arguments *arguments, struct fl_reader *reader,
                      const struct fl_wandb_additions *additions)
{
    struct fl_export_option options[FL_COUNT(fl_wandb_options)];
    struct fl_export_request request = read_request(arguments, options);
    if (!fl_export_option(&request, "wandb"))
        return false;
    struct fl_error error = { "the recording cannot be read" };
    int result = -ENODATA;
    if (reader) {
        struct fl_facts facts;
        result = fl_facts_gather(&facts, reader);
        if (!result)
            result = fl_wandb_send(&facts, &request, arguments->command->name, additions, &error);
        fl_facts_free(&facts);
    }
    if (result)
        fl_say("warning: the W&B export was skipped: %s", error.text);
    return !result;
}
