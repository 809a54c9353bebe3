#include "sources/cgroup.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "sources/procfs.h"

/* Version 1 spells "no limit" as a number near 2^63. */
#define NO_LIMIT (INT64_C(1) << 62)
#define MAX_MOUNTINFO_BYTES (16 * FL_MIB)

static bool lists_memory(const char *list, size_t len)
{
    for (const char *end = list + len; list < end; list += strcspn(list, ",:\n") + 1)
        if (strcspn(list, ",:\n") == strlen("memory") && fl_starts_with(list, "memory"))
            return true;
    return false;
}

bool fl_cgroup_memory_line(const char *membership, char *line, size_t size)
{
    bool found = false;
    for (const char *at = membership; *at; at += *at == '\n') {
        size_t len = strcspn(at, "\n");
        const char *controllers = memchr(at, ':', len);
        bool v1 = controllers && lists_memory(controllers + 1, strcspn(controllers + 1, ":\n"));
        if ((v1 || fl_starts_with(at, "0::")) && len < size) {
            snprintf(line, size, "%.*s", (int)len, at);
            found = true;
            if (v1) /* in a hybrid, a controller mounted as version 1 is absent from version 2 */
                break;
        }
        at += len;
    }
    return found;
}

/* mountinfo writes spaces and backslashes in octal. */
static void unescape(char *path)
{
    char *out = path;
    for (const char *in = path; *in; out++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 4;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
}

/* Whether this line of mountinfo shows `path`; if so, how long the mount's own root is. */
static int try_mount(char *mount, int version, const char *path, struct fl_cgroup_place *place)
{
    const char *type = strstr(mount, version == 2 ? " - cgroup2 " : " - cgroup ");
    const char *options = strrchr(mount, ' ');
    if (!type || !options || (version == 1 && !lists_memory(options + 1, strlen(options + 1))))
        return -1;
    char *fields[5];
    for (int i = 0; i < 5; i++)
        if (!(fields[i] = strsep(&mount, " ")))
            return -1;
    char *root = fields[3], *point = fields[4];
    unescape(root);
    unescape(point);
    size_t root_len = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(path, root, root_len) != 0 || (path[root_len] && path[root_len] != '/'))
        return -1;
    const char *below = strcmp(path + root_len, "/") == 0 ? "" : path + root_len;
    if (fl_starts_with(below, "/../") || strcmp(below, "/..") == 0)
        return -1; /* outside our cgroup namespace */
    *place = (struct fl_cgroup_place){ .version = version, .mount_len = strlen(point) };
    int len = snprintf(place->folder, sizeof place->folder, "%s%s", point, below);
    return len < (int)sizeof place->folder ? (int)root_len : -1;
}

bool fl_cgroup_locate(const char *line, const char *mountinfo, struct fl_cgroup_place *place)
{
    const char *path = strstr(line, ":/");
    char *mounts = path ? strdup(mountinfo) : NULL;
    int version = fl_starts_with(line, "0::") ? 2 : 1;
    bool found = false, found_exists = false;
    int found_root = 0;
    char *rest = mounts;
    for (char *mount; (mount = strsep(&rest, "\n"));) {
        struct fl_cgroup_place candidate;
        int root = try_mount(mount, version, path + 1, &candidate);
        if (root < 0)
            continue;
        /* One mount may cover another. Of the rest, take the one that shows most ancestors. */
        bool exists = access(candidate.folder, F_OK) == 0;
        if (!found || exists > found_exists || (exists == found_exists && root < found_root)) {
            *place = candidate;
            found = true;
            found_exists = exists;
            found_root = root;
        }
    }
    free(mounts);
    return found;
}

bool fl_cgroup_locate_here(const char *line, struct fl_cgroup_place *place)
{
    struct fl_buffer mountinfo = { 0 };
    fl_read_file(AT_FDCWD, "/proc/self/mountinfo", &mountinfo, MAX_MOUNTINFO_BYTES);
    bool found = fl_cgroup_locate(line, fl_buffer_text(&mountinfo), place);
    fl_buffer_free(&mountinfo);
    return found;
}

bool fl_cgroup_ascend(struct fl_cgroup_place *place)
{
    char *slash = strrchr(place->folder + place->mount_len, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static int open_either(int folder, int version, const char *v1, const char *v2)
{
    const char *name = version == 1 ? v1 : v2;
    return name && folder >= 0 ? openat(folder, name, O_RDONLY | O_CLOEXEC) : -1;
}

bool fl_cgroup_open(struct fl_cgroup *cgroup, const struct fl_cgroup_place *place)
{
    int folder = open(place->folder, O_PATH | O_DIRECTORY | O_CLOEXEC), v = place->version;
    *cgroup = (struct fl_cgroup){
        .version = v,
        .top = !place->folder[place->mount_len],
        .machine = v == 1 && folder >= 0 && faccessat(folder, "release_agent", F_OK, 0) == 0,
        .limit = open_either(folder, v, "memory.limit_in_bytes", "memory.max"),
        .usage = open_either(folder, v, "memory.usage_in_bytes", "memory.current"),
        .peak = open_either(folder, v, "memory.max_usage_in_bytes", "memory.peak"),
        .stat = open_either(folder, v, "memory.stat", "memory.stat"),
        .events = open_either(folder, v, "memory.oom_control", "memory.events"),
        .limit_hits = open_either(folder, v, "memory.failcnt", NULL),
        .pressure = open_either(folder, v, NULL, "memory.pressure"),
    };
    fl_close(&folder);
    if (cgroup->usage >= 0)
        return true;
    fl_cgroup_close(cgroup);
    return false;
}

void fl_cgroup_close(struct fl_cgroup *cgroup)
{
    fl_close(&cgroup->limit);
    fl_close(&cgroup->usage);
    fl_close(&cgroup->peak);
    fl_close(&cgroup->stat);
    fl_close(&cgroup->events);
    fl_close(&cgroup->limit_hits);
    fl_close(&cgroup->pressure);
}

static int64_t read_number(int fd)
{
    char text[32];
    fl_reread(fd, text, sizeof text);
    return fl_proc_number(text);
}

static int64_t read_field(int fd, const char *key)
{
    char text[8192];
    fl_reread(fd, text, sizeof text);
    return fl_proc_field(text, key);
}

int64_t fl_cgroup_limit(const struct fl_cgroup *cgroup)
{
    /* Version 1 tells even of limits in ancestors that a container hides. The true root has no
     * limit, and its statistics are slow to gather. */
    int64_t limit = read_number(cgroup->limit);
    if (cgroup->version == 1 && cgroup->top && !cgroup->machine)
        limit = fl_or(read_field(cgroup->stat, "hierarchical_memory_limit "), limit);
    return limit < NO_LIMIT ? limit : FL_UNKNOWN;
}

int64_t fl_cgroup_usage(const struct fl_cgroup *cgroup)
{
    return read_number(cgroup->usage);
}

int64_t fl_cgroup_peak(const struct fl_cgroup *cgroup)
{
    return read_number(cgroup->peak);
}

int64_t fl_cgroup_oom_kills(const struct fl_cgroup *cgroup)
{
    return read_field(cgroup->events, "oom_kill ");
}

void fl_cgroup_read_detail(const struct fl_cgroup *cgroup, struct fl_cgroup_detail *detail)
{
    char stat[8192], pressure[256];
    bool v1 = cgroup->version == 1;
    fl_reread(cgroup->stat, stat, sizeof stat);
    fl_reread(cgroup->pressure, pressure, sizeof pressure);
    int64_t active = fl_proc_field(stat, v1 ? "total_active_file " : "active_file ");
    int64_t inactive = fl_proc_field(stat, v1 ? "total_inactive_file " : "inactive_file ");
    int64_t slab = fl_or(fl_proc_field(stat, "slab_reclaimable "), 0);
    *detail = (struct fl_cgroup_detail){
        .anon = fl_proc_field(stat, v1 ? "total_rss " : "anon "),
        .shmem = fl_proc_field(stat, v1 ? "total_shmem " : "shmem "),
        .cache = active < 0 || inactive < 0 ? FL_UNKNOWN : active + inactive + slab,
        .refaults = fl_or(
            fl_proc_field(stat, v1 ? "total_workingset_refault_file " : "workingset_refault_file "),
            fl_proc_field(stat, "workingset_refault ")),
        .limit_hits = v1 ? read_number(cgroup->limit_hits) : read_field(cgroup->events, "max "),
        .stall = fl_proc_stall(pressure, "some "),
    };
}
