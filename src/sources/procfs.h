/* Parses the kernel's text files. Whatever is absent or malformed reads as FL_UNKNOWN. */
#ifndef FL_PROCFS_H
#define FL_PROCFS_H
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/units.h"

/* The number at the start of `text`, after any blanks. */
int64_t fl_proc_number(const char *text);
/* The number after `key` at the start of a line; `key` includes its ':' or ' '. */
int64_t fl_proc_field(const char *text, const char *key);
/* The same for a field in kB, as bytes. */
int64_t fl_proc_bytes(const char *text, const char *key);
/* The total time stalled, in ns, from the "some" or "full" line of a pressure file. */
int64_t fl_proc_stall(const char *text, const char *line);

int64_t fl_page_size(void);
int64_t fl_ticks_to_time(int64_t clock_ticks);

/* /proc/PID/stat */
struct fl_stat {
    char comm[16];
    char state; /* the kernel's letter */
    pid_t parent;
    bool zombie; /* its first thread has ended; others may live */
    bool thread; /* not a process at all */
    bool forked; /* has not called exec since its fork */
    bool dying;  /* has taken a fatal signal, or is about to */
    bool exiting;
    int wait_status;
    int64_t minor_faults, major_faults, child_faults; /* the last: of children it has reaped */
    int64_t cpu_user, cpu_system, child_cpu;          /* ns */
    int64_t threads, start_ticks, virtual_size, rss_pages;
    uint64_t image; /* changes at exec; 0 if we may not inspect the process */
};
bool fl_parse_stat(const char *text, struct fl_stat *stat);
bool fl_read_stat(pid_t pid, struct fl_stat *stat);

/* /proc/PID/status, in bytes */
struct fl_memory {
    int64_t anon, file, shmem, swap, hwm, page_tables;
};
/* False for a process that has already given up its memory. */
bool fl_parse_status(const char *text, struct fl_memory *memory);

/* /proc/PID/smaps_rollup, in bytes */
struct fl_rollup {
    int64_t pss, pss_anon, pss_shmem, pss_swap, private_dirty;
    int64_t anon, swap; /* not divided among sharers; from the same pass as the rest */
};
/* Before Linux 5.3 the kernel does not split PSS, and the split is estimated with the help of
 * `recent`, the process's latest status. */
bool fl_parse_rollup(const char *text, const struct fl_memory *recent, struct fl_rollup *rollup);

/* False if /proc is missing or belongs to another pid namespace: its pids are then not ours. */
bool fl_procfs_is_ours(void);
#endif
