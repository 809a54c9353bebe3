/* Memory cgroups of version 1, version 2 and the hybrid of both. */
#ifndef FL_CGROUP_H
#define FL_CGROUP_H
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where a memory cgroup is mounted. */
struct fl_cgroup_place {
    int version;
    char folder[PATH_MAX];
    size_t mount_len; /* of the mount point, at the start of `folder` */
};

/* Copies the line of /proc/PID/cgroup that governs memory. False if there is none. */
bool fl_cgroup_memory_line(const char *membership, char *line, size_t size);
/* Finds the folder for such a line, given the text of /proc/self/mountinfo. */
bool fl_cgroup_locate(const char *line, const char *mountinfo, struct fl_cgroup_place *place);
/* The same with this process's mounts. */
bool fl_cgroup_locate_here(const char *line, struct fl_cgroup_place *place);
/* Moves to the parent. False at the top of what is mounted. */
bool fl_cgroup_ascend(struct fl_cgroup_place *place);

struct fl_cgroup {
    int version;
    bool top;     /* its ancestors, if any, are hidden from us */
    bool machine; /* the true root, which holds every process of the host */
    int limit, usage, peak, stat, events, limit_hits, pressure;
};

struct fl_cgroup_detail {
    int64_t anon, shmem;
    int64_t cache; /* what the kernel can take back: file pages and reclaimable slab */
    int64_t refaults, limit_hits, stall;
};

/* False if the level has no memory controller; there is then nothing to close. */
bool fl_cgroup_open(struct fl_cgroup *cgroup, const struct fl_cgroup_place *place);
void fl_cgroup_close(struct fl_cgroup *cgroup);

/* In bytes, or FL_UNKNOWN. The limit is also FL_UNKNOWN where none is set. */
int64_t fl_cgroup_limit(const struct fl_cgroup *cgroup);
int64_t fl_cgroup_usage(const struct fl_cgroup *cgroup);
int64_t fl_cgroup_peak(const struct fl_cgroup *cgroup);
/* Members that the kernel has killed for memory, whichever limit they met. Version 2 includes
 * the members of descendants. */
int64_t fl_cgroup_oom_kills(const struct fl_cgroup *cgroup);
void fl_cgroup_read_detail(const struct fl_cgroup *cgroup, struct fl_cgroup_detail *detail);
#endif
