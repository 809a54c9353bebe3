/* The series that the recorder writes. Readers find columns by name, so columns may be added
 * anywhere. docs/data-model.md describes these, and the tracks and marks that go with them. */
#ifndef FL_SCHEMA_H
#define FL_SCHEMA_H
#include "recording/model.h"

/* "job", on the job track at every tick. */
enum {
    FL_JOB_MEMORY,
    FL_JOB_HIGH,
    FL_JOB_PEAK,
    FL_JOB_SHMEM,
    FL_JOB_CPU,
    FL_JOB_PROCESSES,
    FL_JOB_CHILD_FAULTS,
    FL_JOB_COLUMNS
};
extern const struct fl_layout fl_job_layout;

/* "process", on a process track whenever a value changed. */
enum {
    FL_PROCESS_RSS,
    FL_PROCESS_ANON,
    FL_PROCESS_FILE,
    FL_PROCESS_SHMEM,
    FL_PROCESS_SWAP,
    FL_PROCESS_HWM,
    FL_PROCESS_PAGE_TABLES,
    FL_PROCESS_OWN,
    FL_PROCESS_CPU_USER,
    FL_PROCESS_CPU_SYSTEM,
    FL_PROCESS_MINOR_FAULTS,
    FL_PROCESS_MAJOR_FAULTS,
    FL_PROCESS_READ,
    FL_PROCESS_WRITTEN,
    FL_PROCESS_DISK_READ,
    FL_PROCESS_DISK_WRITTEN,
    FL_PROCESS_THREADS,
    FL_PROCESS_DESCRIPTORS,
    FL_PROCESS_MAPPINGS,
    FL_PROCESS_COLUMNS
};
extern const struct fl_layout fl_process_layout;

/* "pss", on a process track at each reading of its smaps_rollup. */
enum {
    FL_PSS_TOTAL,
    FL_PSS_ANON,
    FL_PSS_SHMEM,
    FL_PSS_SWAP,
    FL_PSS_PRIVATE_DIRTY,
    FL_PSS_COST,
    FL_PSS_COLUMNS
};
extern const struct fl_layout fl_pss_layout;

/* "heap", on the track of a process whose heap is sampled. All but the last count touched bytes. */
enum {
    FL_HEAP_LIVE, /* the next three together */
    FL_HEAP_IN_MALLOC,
    FL_HEAP_IN_MMAP,
    FL_HEAP_IN_ARENAS,
    FL_HEAP_IN_PYTHON,
    FL_HEAP_IN_SHARED,
    FL_HEAP_UNTOUCHED,
    FL_HEAP_COLUMNS
};
extern const struct fl_layout fl_heap_layout;

/* "cgroup", on the track of each cgroup that holds a process of the job or limits one. */
enum {
    FL_CGROUP_LIMIT,
    FL_CGROUP_USAGE,
    FL_CGROUP_PEAK,
    FL_CGROUP_HELD,
    FL_CGROUP_ANON,
    FL_CGROUP_SHMEM,
    FL_CGROUP_CACHE,
    FL_CGROUP_REFAULTS,
    FL_CGROUP_LIMIT_HITS,
    FL_CGROUP_OOM_KILLS,
    FL_CGROUP_STALL,
    FL_CGROUP_COLUMNS
};
extern const struct fl_layout fl_cgroup_layout;

/* "host", on the host track. */
enum {
    FL_HOST_CPU_BUSY,
    FL_HOST_CPU_IOWAIT,
    FL_HOST_CPU_IDLE,
    FL_HOST_TOTAL,
    FL_HOST_AVAILABLE,
    FL_HOST_SWAP_USED,
    FL_HOST_SHM_USED,
    FL_HOST_SHM_SIZE,
    FL_HOST_CPU_STALL,
    FL_HOST_MEMORY_STALL,
    FL_HOST_MEMORY_FULL_STALL,
    FL_HOST_IO_STALL,
    FL_HOST_REFAULTS,
    FL_HOST_OOM_KILLS,
    FL_HOST_COLUMNS
};
extern const struct fl_layout fl_host_layout;

/* "counter", on a counter track each time the job sets it. */
extern const struct fl_layout fl_counter_layout;
#endif
