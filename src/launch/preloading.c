#include "launch/preloading.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD"

static const char *users_list(void)
{
    const char *list = getenv(PRELOAD);
    return list ? list : "";
}

/* LD_PRELOAD can't hold a space or a dollar, so such a package gets a link in a folder of the
 * user's alone. It stays, as the job may outlive us. */
static bool link_package(const char *package, char link[static PATH_MAX])
{
    struct stat folder, target, linked;
    int length = snprintf(link, PATH_MAX, "/tmp/floodline-%u", geteuid());
    mkdir(link, S_IRWXU);
    if (lstat(link, &folder) || !S_ISDIR(folder.st_mode) || folder.st_uid != geteuid() ||
        folder.st_mode & (S_IWGRP | S_IWOTH) || stat(package, &target))
        return false;
    snprintf(link + length, (size_t)(PATH_MAX - length), "/%jx-%jx", (uintmax_t)target.st_dev,
             (uintmax_t)target.st_ino);
    if (stat(link, &linked) || linked.st_ino != target.st_ino) {
        unlink(link);
        return symlink(package, link) == 0 || access(link, F_OK) == 0;
    }
    return true;
}

void fl_preloading_prepare(struct fl_preloading *preloading, const char *package,
                           const char *command)
{
    *preloading = (struct fl_preloading){ .state = "missing" };
    char link[PATH_MAX];
    if (strpbrk(package, " $"))
        package = link_package(package, link) ? link : "";
    char *library = preloading->library;
    if (!*package || snprintf(library, PATH_MAX, "%s/" FL_HEAP_LIBRARY, package) >= PATH_MAX ||
        access(library, R_OK)) {
        *library = '\0';
        return;
    }
    preloading->state = "on";
    preloading->plan = fl_plan_preload(command, true, users_list());
}

void fl_preloading_export(const struct fl_preloading *preloading)
{
    const char *library = preloading->library;
    struct fl_preload_plan plan = preloading->plan;
    plan.leaves_out |= !*library;
    if (plan.leaves_out && !getenv(FL_HEAP_VARIABLE))
        return;
    char *list = malloc(fl_preload_size(users_list(), library));
    if (!list)
        return;
    fl_compose_preload(list, users_list(), library, plan);
    unsetenv(FL_HEAP_VARIABLE);
    if (!plan.leaves_out)
        setenv(FL_HEAP_VARIABLE, library, true);
    if (*list)
        setenv(PRELOAD, list, true);
    else
        unsetenv(PRELOAD);
    free(list);
}
