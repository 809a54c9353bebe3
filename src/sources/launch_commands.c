#include "sources/launch_commands.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "sources/environment.h"
#include "sources/procfs.h"

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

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

size_t fl_torchrun_arguments(char *const *argv)
{
    static const char modules[] = " torch.distributed.run torch.distributed.launch ";
    size_t at = 0;
    if (argv[0] && fl_starts_with(base_name(argv[0]), "python")) {
        for (at = 1; argv[at] && argv[at][0] == '-'; at++) {
            if (strcmp(argv[at], "-m") == 0)
                return argv[at + 1] && is_one_of(argv[at + 1], modules) ? at + 2 : 0;
            if (argv[at + 1] && is_one_of(argv[at], " -W -X "))
                at++;
        }
    }
    return argv[at] && strcmp(base_name(argv[at]), "torchrun") == 0 ? at + 1 : 0;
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
    char *const *words = argv + fl_torchrun_arguments(argv);
    const char *nodes = words > argv ? torchrun_setting(words, environment, "nnodes") : NULL;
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
