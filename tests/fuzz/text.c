/* The small parsers. An input is a byte that chooses a group of them, and their text. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/gpu_oom_text.h"
#include "base/array.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/traceback.h"
#include "cli/common.h"
#include "fuzz.h"
#include "launch/remote/host_list.h"
#include "launch/remote/shell.h"
#include "parsing/dates.h"
#include "sources/activity.h"
#include "sources/cgroup.h"
#include "sources/environment.h"
#include "sources/host.h"
#include "sources/kernel_log.h"
#include "sources/launch_commands.h"
#include "sources/process.h"
#include "sources/waits.h"
#include "symbols/demangle.h"
#include "views/http/address.h"

enum {
    MOST_WORDS = 300
};

struct sample {
    char *text;
    char *words[MOST_WORDS + 1]; /* its lines */
    struct fl_buffer out;
    struct fl_error error;
};

static void parse_process(struct sample *sample)
{
    struct fl_memory memory = { 0 };
    fl_parse_stat(sample->text, &(struct fl_stat){ 0 });
    fl_parse_status(sample->text, &memory);
    fl_parse_rollup(sample->text, &memory, &(struct fl_rollup){ 0 });
    fl_parse_logged_kill(sample->text, &(struct fl_logged_kill){ 0 });
}

static void parse_mounts(struct sample *sample)
{
    static struct fl_cgroup_place place;
    char line[256];
    if (fl_cgroup_memory_line(sample->text, line, sizeof line) &&
        fl_cgroup_locate(line, sample->text, &place))
        while (fl_cgroup_ascend(&place))
            continue;
}

/* The text stands for every file of the host and of a cgroup. */
static void read_machine(struct sample *sample)
{
    save("file", sample->text, strlen(sample->text));
    int fd = open("file", O_RDONLY);
    struct fl_host host = { fd, fd, fd, -1, fd, fd, fd, 2 * FL_MIB };
    fl_host_read_load(&host, &(struct fl_host_load){ 0 });
    fl_host_read_memory(&host, &(struct fl_host_memory){ 0 });
    fl_host_read_counters(&host, &(struct fl_host_counters){ 0 });
    fl_process_io(&(struct fl_process){ .io = fd }, &(struct fl_io){ 0 });
    for (int version = 1; version <= 2; version++) {
        struct fl_cgroup cgroup = { version, true, false, fd, fd, fd, fd, fd, fd, fd };
        fl_cgroup_limit(&cgroup);
        fl_cgroup_usage(&cgroup);
        fl_cgroup_peak(&cgroup);
        fl_cgroup_oom_kills(&cgroup);
        fl_cgroup_read_detail(&cgroup, &(struct fl_cgroup_detail){ 0 });
    }
    close(fd);
}

static void read_thread(struct sample *sample)
{
    static const char *const files[] = { "status", "schedstat", "task/1/syscall", "task/1/wchan" };
    require(!mkdir("task", 0700) && !mkdir("task/1", 0700));
    for (size_t i = 0; i < FL_COUNT(files); i++)
        save(files[i], sample->text, strlen(sample->text));
    fl_signal_masks(AT_FDCWD);
    fl_main_thread_clock(AT_FDCWD);
    fl_thread_state(&(struct fl_waits){ .folder = AT_FDCWD }, 1, 'S');
}

static void parse_units(struct sample *sample)
{
    int64_t number;
    if (fl_parse_size(sample->text, &number))
        fl_size(number);
    if (fl_parse_duration(sample->text, &number))
        fl_duration(number);
    fl_parse_date(sample->text, strlen(sample->text));
    fl_parse_authority(sample->text, &(struct fl_authority){ 0 });
}

static void parse_hosts(struct sample *sample)
{
    struct fl_host_list hosts = { 0 };
    save("hosts", sample->text, strlen(sample->text));
    fl_hosts_add_file(&hosts, "hosts", &sample->error);
    fl_hosts_add_names(&hosts, sample->text, &sample->error);
    while (hosts.count)
        free(hosts.names[--hosts.count]);
    free((void *)hosts.names);

    struct fl_remote_shell shell = { 0 };
    fl_shell_prepare(&shell, sample->text, "floodline", &sample->error);
    fl_buffer_free(&shell.text);
    for (size_t i = 0; i < FL_COUNT(shell.paths); i++)
        fl_buffer_free(&shell.paths[i]);
}

static void parse_traceback(struct sample *sample)
{
    static struct fl_traceback traceback;
    fl_parse_traceback(sample->text, &traceback);
}

static void parse_gpu_oom(struct sample *sample)
{
    struct fl_gpu_oom_text figures;
    if (fl_read_gpu_oom(sample->text, &figures))
        for (char **line = sample->words; *line; line++)
            fl_read_gpu_oom_figures(*line, &figures);
}

static void mask_secrets(struct sample *sample)
{
    struct fl_secret_prints prints = { 0 };
    struct fl_secrets secrets = { .published = &prints }, told = { .prints = &prints };
    size_t len = strlen(sample->text);
    if (sample->words[0])
        fl_secrets_learn_variable(&secrets, sample->words[0]);
    fl_secrets_mask_command(&secrets, sample->words, &sample->out);
    fl_secrets_mask(&secrets, sample->text, len, &sample->out);
    require(fl_secrets_settled(&secrets, sample->text, len) <= len);
    require(fl_secrets_safe_cut(&secrets, sample->text, len, len / 2) <= len / 2);
    fl_secrets_mask_command(&told, sample->words, &sample->out);
    fl_secrets_free(&secrets);
    fl_secrets_free(&told);
}

static void spell(struct sample *sample)
{
    fl_text_for_terminal(&sample->out, sample->text, 40);
    fl_short_command(&sample->out, sample->text, 40);
    fl_text_for_json(&sample->out, sample->text);
    fl_text_for_shell(&sample->out, sample->text);
    fl_demangle(&sample->out, sample->text);
}

static void parse_environment(struct sample *sample)
{
    fl_environment_allowed(sample->text);
    fl_environment_rank(sample->words);
    fl_environment_job_id(sample->words);
    fl_environment_is_pbs_task(sample->words);
    fl_environment_scheduler(sample->words);
}

static void parse_launcher(struct sample *sample)
{
    struct fl_launch_command command;
    if (!sample->words[0] || !fl_launch_command(sample->words, &command))
        return;
    for (size_t at = 0; (at = fl_next_launched(&command, sample->words, at));)
        fl_is_recording_command(sample->words + at);
    fl_torchrun_rendezvous(sample->words, sample->words, &(struct fl_rendezvous){ 0 });
}

/* The command is never run. */
static void parse_options(struct sample *sample)
{
    static struct fl_arguments arguments;
    char *words[FL_COUNT(sample->words)];
    memcpy((void *)words, (void *)sample->words, sizeof words);
    const struct fl_command *command = words[0] ? fl_command_find(words[0]) : NULL;
    if (command && !fl_parse_arguments(command, words + 1, &arguments, &sample->error) &&
        !arguments.help)
        fl_check_selection(&arguments, &sample->error);
}

void fuzz_text(struct fl_cursor input)
{
    static void (*const groups[])(struct sample *) = {
        parse_process,     parse_mounts,    read_machine,  read_thread,  parse_units,
        parse_hosts,       parse_traceback, parse_gpu_oom, mask_secrets, spell,
        parse_environment, parse_launcher,  parse_options,
    };
    size_t group = take_number(&input, 1) % FL_COUNT(groups), count = 0;
    struct sample sample = { .text = copy_text(input) };
    while (input.left && count < MOST_WORDS)
        sample.words[count++] = copy_text(TAKE_UNTIL(&input, "\n"));
    groups[group](&sample);
    while (count)
        free(sample.words[--count]);
    free(sample.text);
    fl_buffer_free(&sample.out);
}
