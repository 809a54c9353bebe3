#include "sources/host.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "sources/procfs.h"

void fl_host_open(struct fl_host *host)
{
    char size[32];
    fl_read_small(AT_FDCWD, "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", size,
                  sizeof size);
    *host = (struct fl_host){
        .stat = open("/proc/stat", O_RDONLY | O_CLOEXEC),
        .meminfo = open("/proc/meminfo", O_RDONLY | O_CLOEXEC),
        .vmstat = open("/proc/vmstat", O_RDONLY | O_CLOEXEC),
        .shm = open("/dev/shm", O_PATH | O_DIRECTORY | O_CLOEXEC),
        .cpu_pressure = open("/proc/pressure/cpu", O_RDONLY | O_CLOEXEC),
        .memory_pressure = open("/proc/pressure/memory", O_RDONLY | O_CLOEXEC),
        .io_pressure = open("/proc/pressure/io", O_RDONLY | O_CLOEXEC),
        .huge_page_size = fl_or(fl_proc_number(size), 2 * FL_MIB),
    };
}

void fl_host_close(struct fl_host *host)
{
    fl_close(&host->stat);
    fl_close(&host->meminfo);
    fl_close(&host->vmstat);
    fl_close(&host->shm);
    fl_close(&host->cpu_pressure);
    fl_close(&host->memory_pressure);
    fl_close(&host->io_pressure);
}

void fl_host_read_load(const struct fl_host *host, struct fl_host_load *load)
{
    enum {
        USER,
        NICE,
        SYSTEM,
        IDLE,
        IOWAIT,
        IRQ,
        SOFTIRQ,
        FIELDS
    };
    char text[256];
    load->busy = load->iowait = load->idle = FL_UNKNOWN;
    if (fl_reread(host->stat, text, sizeof text) > 0 && fl_starts_with(text, "cpu ")) {
        int64_t ticks[FIELDS];
        char *at = text + strlen("cpu ");
        for (int i = 0; i < FIELDS; i++)
            ticks[i] =
                (int64_t)(strtoull(at, &at, 10) & (UINT64_MAX >> 4)); /* sums can't overflow */
        load->busy = fl_ticks_to_time(ticks[USER] + ticks[NICE] + ticks[SYSTEM] + ticks[IRQ] +
                                      ticks[SOFTIRQ]);
        load->iowait = fl_ticks_to_time(ticks[IOWAIT]);
        load->idle = fl_ticks_to_time(ticks[IDLE]);
    }
    fl_reread(host->cpu_pressure, text, sizeof text);
    load->cpu_stall = fl_proc_stall(text, "some ");
    fl_reread(host->memory_pressure, text, sizeof text);
    load->memory_stall = fl_proc_stall(text, "some ");
    load->memory_full_stall = fl_proc_stall(text, "full ");
    fl_reread(host->io_pressure, text, sizeof text);
    load->io_stall = fl_proc_stall(text, "some ");
}

void fl_host_read_memory(const struct fl_host *host, struct fl_host_memory *memory)
{
    char text[4096];
    fl_reread(host->meminfo, text, sizeof text);
    int64_t swap = fl_proc_bytes(text, "SwapTotal:"), swap_free = fl_proc_bytes(text, "SwapFree:");
    memory->total = fl_proc_bytes(text, "MemTotal:");
    memory->available = fl_proc_bytes(text, "MemAvailable:");
    memory->swap_used = swap < 0 || swap_free < 0 ? FL_UNKNOWN : swap - swap_free;
    fl_host_read_shm(host, memory);
}

void fl_host_read_shm(const struct fl_host *host, struct fl_host_memory *memory)
{
    struct statfs shm;
    bool known = host->shm >= 0 && fstatfs(host->shm, &shm) == 0 && shm.f_blocks;
    memory->shm_used = known ? (int64_t)(shm.f_blocks - shm.f_bfree) * shm.f_bsize : FL_UNKNOWN;
    memory->shm_size = known ? (int64_t)shm.f_blocks * shm.f_bsize : FL_UNKNOWN;
}

void fl_host_read_counters(const struct fl_host *host, struct fl_host_counters *counters)
{
    /* Each read gathers every counter anew and returns a page of lines: stop at the last needed. */
    char text[16384];
    size_t len = 0;
    int64_t huge_faults = FL_UNKNOWN;
    for (ssize_t got = 1; got > 0 && huge_faults == FL_UNKNOWN;) {
        got = pread(host->vmstat, text + len, sizeof text - 1 - len, (off_t)len);
        len += got > 0 ? (size_t)got : 0;
        text[len] = '\0';
        huge_faults = fl_proc_field(text, "thp_fault_alloc ");
    }
    if (huge_faults < 0 || __builtin_mul_overflow(huge_faults, host->huge_page_size, &huge_faults))
        huge_faults = FL_UNKNOWN;
    *counters = (struct fl_host_counters){
        .oom_kills = fl_proc_field(text, "oom_kill "),
        .refaults = fl_or(fl_proc_field(text, "workingset_refault_file "),
                          fl_proc_field(text, "workingset_refault ")),
        .huge_faults = huge_faults,
    };
}
