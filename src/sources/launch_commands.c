#include "sources/launch_commands.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "sources/environment.h"
#include "sources/procfs.h"

/* Whether the first `len` bytes of `word` are among `words`, which spaces divide and surround. */
static bool is_among(const char *word, size_t len, const char *words)
{
    char wanted[64];
    return snprintf(wanted, sizeof wanted, " %.*s ", (int)len, word) < (int)sizeof wanted &&
           !memchr(word, ' ', len) && strstr(words, wanted);
}

static bool is_one_of(const char *word, const char *words)
{
    return is_among(word, strlen(word), words);
}

/* Where torchrun's own arguments begin; 0 if the command is something else. */
static size_t torchrun_arguments(char *const *argv)
{
    static const char modules[] = " torch.distributed.run torch.distributed.launch ";
    size_t at = 0;
    if (argv[0] && fl_starts_with(fl_base_name(argv[0]), "python")) {
        for (at = 1; argv[at] && argv[at][0] == '-'; at++) {
            if (strcmp(argv[at], "-m") == 0)
                return argv[at + 1] && is_one_of(argv[at + 1], modules) ? at + 2 : 0;
            if (argv[at + 1] && is_one_of(argv[at], " -W -X "))
                at++;
        }
    }
    return argv[at] && strcmp(fl_base_name(argv[at]), "torchrun") == 0 ? at + 1 : 0;
}

/* Lists of names without their dashes, as for is_among. */
struct fl_option_syntax {
    /* If this is set, options are getopt's: these letters need a value, and so does any long option
     * that is not among `flags`. */
    const char *letters;
    const char *flags;
    /* Otherwise one dash is as good as two, and these say which options have values. */
    const char *one_value, *two_values;
    const char *from_file; /* these name a file that lists the programs */
};

static const struct fl_option_syntax srun = {
    .letters = "ABCDFGJLMNSTWbcdeimnopqrtwx",
    .flags =
        " bcast compress contiguous disable-status exact exclusive external-launcher help hold "
        "immediate interactive kill-on-bad-exit label nice no-allocate no-kill overcommit "
        "overlap oversubscribe preserve-env propagate pty quiet quit-on-interrupt reboot "
        "resv-ports send-libs spread-job stepmgr test-only unbuffered usage use-min-nodes "
        "verbose version x11 oom-kill-step wait-for-children container-writable "
        "container-readonly container-mount-home no-container-mount-home container-remap-root "
        "no-container-remap-root container-entrypoint no-container-entrypoint ",
    .from_file = " multi-prog ",
};

static const struct fl_option_syntax mpirun = {
    .one_value =
        " H N am app bind bind-to binding bootstrap bootstrap-exec c cartofile cf cpu-bind "
        "cpu-list cpu-set cpus-per-proc cpus-per-rank debugger default-hostfile demux depth "
        "display envlist errfile-pattern f genvlist host hostfile hosts iface "
        "launch-agent launcher launcher-exec machine machinefile map-by max-restarts "
        "max-vm-size mem-bind membind n np npernode npersocket ompi-server "
        "outfile-pattern output output-filename path perhost personality ppn ppr prefix "
        "preload-files prepend-pattern rank-by rankfile rankmap report-pid report-uri rf "
        "rmk runtime-options stdin timeout tune usize wd wdir x xml-file xterm ",
    .two_values = " env genv gmca gpmixmca mca omca pmixmca prtemca ",
    .from_file = " app config configfile ",
};

static const struct fl_option_syntax aprun = {
    .one_value = " F L N R S a cc cp d e j l m n p sl sn t ",
};

static const struct fl_option_syntax jsrun = {
    .letters = "ADEKLSabcdefghiklmnoprt",
    .flags = " help immediate ",
    .from_file = " appfile f ",
};

static const struct fl_option_syntax few_options = { .one_value = " c h n np o " };

static const struct {
    const char *names;
    enum fl_reach reach;
    const struct fl_option_syntax *syntax;
} launchers[] = {
    { " srun ", FL_RANKS_ELSEWHERE, &srun },
    { " mpirun mpiexec orterun prterun oshrun mpirun_rsh ", FL_RANKS_ANYWHERE, &mpirun },
    { " aprun ", FL_RANKS_ELSEWHERE, &aprun },
    { " jsrun ", FL_RANKS_ELSEWHERE, &jsrun },
    { " ibrun pbsdsh blaunch ", FL_RANKS_ELSEWHERE, &few_options },
    { " sbatch qsub bsub ", FL_RANKS_LATER, NULL },
};

/* Skips programs that run the rest of their arguments, with their options and settings. */
static size_t skip_prefixes(char *const *argv)
{
    static const char prefixes[] = " env time nohup nice stdbuf timeout ";
    size_t at = 0;
    while (argv[at] && is_one_of(fl_base_name(argv[at]), prefixes))
        for (at++; argv[at] && (strchr("-0123456789", *argv[at]) || strchr(argv[at], '='));)
            at++;
    return at;
}

bool fl_launch_command(char *const *argv, struct fl_launch_command *command)
{
    size_t at = skip_prefixes(argv), first = argv[at] ? torchrun_arguments(argv + at) : 0;
    if (first) {
        *command = (struct fl_launch_command){ "torchrun", FL_RANKS_BELOW, at + first, NULL };
        return true;
    }
    for (size_t i = 0; argv[at] && i < FL_COUNT(launchers); i++) {
        const char *name = fl_base_name(argv[at]), *suffix = strchrnul(name, '.');
        if (is_among(name, (size_t)(suffix - name), launchers[i].names) &&
            (!*suffix || is_one_of(suffix, " .hydra .mpich .openmpi "))) {
            *command =
                (struct fl_launch_command){ name, launchers[i].reach, at + 1, launchers[i].syntax };
            return true;
        }
    }
    return false;
}

static bool is_listed(const char *name, const char *list)
{
    return list && is_among(name, strcspn(name, "="), list);
}

/* How many of the words after an option are its values. */
static size_t count_values(const struct fl_option_syntax *syntax, char *const *words)
{
    const char *name = words[0] + strspn(words[0], "-");
    if (!*name || strchr(name, '='))
        return 0;
    if (syntax->letters && name > words[0] + 1)
        return !is_listed(name, syntax->flags);
    if (syntax->letters) {
        name += strcspn(name, syntax->letters);
        return *name && !name[1];
    }
    if (is_listed(name, syntax->two_values))
        return words[1] && strchr(words[1], '=') ? 1 : 2;
    /* No program is called by a number. */
    return is_listed(name, syntax->one_value) ||
           (words[1] && !words[1][strspn(words[1], "0123456789,")]);
}

size_t fl_next_launched(const struct fl_launch_command *command, char *const *argv, size_t previous)
{
    size_t at = previous ? previous : command->first;
    while (previous && argv[at] && strcmp(argv[at], ":") != 0)
        at++;
    while (command->syntax && argv[at] && (*argv[at] == '-' || strcmp(argv[at], ":") == 0)) {
        if (is_listed(argv[at] + strspn(argv[at], "-"), command->syntax->from_file))
            return 0;
        size_t values = *argv[at] == '-' ? count_values(command->syntax, argv + at) : 0;
        for (at++; values && argv[at]; values--)
            at++;
    }
    return command->syntax && argv[at] ? at : 0;
}

bool fl_is_recording_command(char *const *argv)
{
    return argv[0] && argv[1] && strcmp(fl_base_name(argv[0]), "floodline") == 0 &&
           is_one_of(argv[1], " run trace ");
}

/* torchrun takes dashes and underscores alike. What follows the name in `word`; or NULL. */
static const char *after_option(const char *word, const char *name)
{
    if (!fl_starts_with(word, "--"))
        return NULL;
    for (word += 2; *name; word++, name++)
        if (*word != *name && (*word != '-' || *name != '_'))
            return NULL;
    return !*word || *word == '=' ? word : NULL;
}

static const char *torchrun_setting(char *const *words, char *const *environment, const char *name)
{
    static const char flags[] = " -m --module --standalone --no-python --no_python --run-path "
                                "--run_path --use-env --use_env --virtual-local-rank "
                                "--virtual_local_rank ";
    char variable[32];
    snprintf(variable, sizeof variable, "PET_%s", name);
    for (char *c = variable; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    const char *value = fl_environment_get(environment, variable);
    for (; *words && **words == '-'; words++) {
        const char *rest = after_option(*words, name);
        if (rest)
            value = *rest ? rest + 1 : words[1];
        if (words[1] && !strchr(*words, '=') && !is_one_of(*words, flags))
            words++;
    }
    return value && *value ? value : NULL;
}

bool fl_torchrun_rendezvous(char *const *argv, char *const *environment,
                            struct fl_rendezvous *rendezvous)
{
    struct fl_launch_command command;
    if (!fl_launch_command(argv, &command) || command.reach != FL_RANKS_BELOW)
        return false;
    char *const *words = argv + command.first;
    const char *nodes = torchrun_setting(words, environment, "nnodes");
    if (!nodes)
        return false;
    const char *most = strchr(nodes, ':');
    const char *node = torchrun_setting(words, environment, "node_rank");
    const char *backend = torchrun_setting(words, environment, "rdzv_backend");
    bool is_static = !backend || strcmp(backend, "static") == 0;
    *rendezvous = (struct fl_rendezvous){
        .fewest_nodes = fl_proc_number(nodes),
        .most_nodes = fl_proc_number(most ? most + 1 : nodes),
        .node = is_static ? fl_proc_number(node ? node : "0") : FL_UNKNOWN,
        .id = torchrun_setting(words, environment, "rdzv_id"),
        .address = torchrun_setting(words, environment, "rdzv_endpoint"),
    };
    if (!rendezvous->address) {
        rendezvous->address = torchrun_setting(words, environment, "master_addr");
        rendezvous->port = torchrun_setting(words, environment, "master_port");
    }
    if (rendezvous->node < 0)
        rendezvous->node = FL_UNKNOWN;
    return rendezvous->fewest_nodes > 0 && rendezvous->most_nodes > 1 &&
           rendezvous->most_nodes <= FL_MOST_RANKS;
}
