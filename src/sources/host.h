/* Readings of the whole machine. Each is FL_UNKNOWN where the kernel lacks it. */
#ifndef FL_HOST_H
#define FL_HOST_H
#include <stdint.h>

struct fl_host {
    int stat, meminfo, vmstat, shm, cpu_pressure, memory_pressure, io_pressure;
    int64_t huge_page_size;
};

struct fl_host_load {
    int64_t busy, iowait, idle;                                   /* ns, over all CPUs */
    int64_t cpu_stall, memory_stall, memory_full_stall, io_stall; /* ns */
};

struct fl_host_memory {
    int64_t total, available, swap_used, shm_used, shm_size;
};

struct fl_host_counters {
    int64_t oom_kills, refaults;
    int64_t huge_faults; /* bytes of transparent huge pages ever faulted in */
};

void fl_host_open(struct fl_host *host);
void fl_host_close(struct fl_host *host);
void fl_host_read_load(const struct fl_host *host, struct fl_host_load *load);
void fl_host_read_memory(const struct fl_host *host, struct fl_host_memory *memory);
/* Fills only the figures for /dev/shm, which are far cheaper than the rest. */
void fl_host_read_shm(const struct fl_host *host, struct fl_host_memory *memory);
void fl_host_read_counters(const struct fl_host *host, struct fl_host_counters *counters);
#endif
