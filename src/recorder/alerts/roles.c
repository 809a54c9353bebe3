#include "recorder/alerts/roles.h"

#include <string.h>

static const char *const shells[] = { "sh", "bash", "dash", "zsh", "ksh", "ash", "csh", "tcsh" };
static const char *const wrappers[] = {
    "timeout", "time", "sudo",  "su",   "runuser", "tini", "dumb-init", "make",      "xargs",
    "flock",   "uv",   "conda", "pixi", "poetry",  "srun", "starter",   "apptainer", "singularity",
};

/* Parts of their commands. */
static const char *const helpers[] = {
    "multiprocessing.resource_tracker",
    "multiprocessing.forkserver",
    "torch_shm_manager",
    "compile_worker",
    "wandb-core",
    "wandb-service",
    "gpu_stats",
};

static bool is_named(const struct fl_member *member, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(member->stat.comm, names[i]) == 0)
            return true;
    return false;
}

struct fl_member *fl_member_parent(const struct fl_tree *tree, const struct fl_member *member)
{
    struct fl_member *parent = member->root ? NULL : fl_tree_find(tree, member->stat.parent);
    return parent && !parent->ended ? parent : NULL;
}

/* A script that is run by its own name has that for its `comm`, and the shell for its command. */
bool fl_member_is_shell(const struct fl_member *member)
{
    const char *command = member->identity.command ? member->identity.command : "";
    size_t len = strcspn(command, " ");
    const char *slash = memrchr(command, '/', len), *name = slash ? slash + 1 : command;
    len -= (size_t)(name - command);
    for (size_t i = 0; i < FL_COUNT(shells); i++)
        if (strlen(shells[i]) == len && memcmp(name, shells[i], len) == 0)
            return true;
    return is_named(member, shells, FL_COUNT(shells));
}

bool fl_member_is_helper(const struct fl_member *member)
{
    const char *command = member->identity.command;
    for (size_t i = 0; command && !member->root && i < FL_COUNT(helpers); i++)
        if (strstr(command, helpers[i])) /* a fork server's forks are the job's workers */
            return !member->stat.forked || !strstr(command, "forkserver");
    return false;
}

bool fl_member_is_fork_server(const struct fl_member *member)
{
    return fl_member_is_helper(member) && strstr(member->identity.command, "forkserver");
}

bool fl_member_launches(const struct fl_member *member, const struct fl_member *child)
{
    return child->identity.rank.rank != member->identity.rank.rank ||
           is_named(member, wrappers, FL_COUNT(wrappers));
}
