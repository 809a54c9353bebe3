#include "views/gpumemprof/info.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "launch/interpreters.h"
#include "sources/sysfs.h"
#include "views/gpumemprof/console.h"

static void put_text(struct fl_buffer *out, const char *label, const char *text)
{
    fl_buffer_puts(out, label);
    fl_text_for_terminal(out, *text ? text : "Unknown", 200);
    fl_buffer_byte(out, '\n');
}

static void put_size(struct fl_buffer *out, const char *label, int64_t bytes, bool in_gb)
{
    fl_buffer_printf(out, "%s%s\n", label, fl_gpumemprof_size(bytes, in_gb, "N/A").text);
}

static void put_python(struct fl_buffer *out)
{
    char python[PATH_MAX], flag[] = "-VV", answer[256] = "";
    int place = 0, ends[2];
    posix_spawn_file_actions_t actions;
    if (fl_next_interpreter(&place, python) && pipe2(ends, O_CLOEXEC) == 0) {
        pid_t pid;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
        int failure =
            posix_spawn(&pid, python, &actions, NULL, (char *[]){ python, flag, NULL }, environ);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
        if (TEMP_FAILURE_RETRY(read(ends[0], answer, sizeof answer - 1)) > 0)
            answer[strcspn(answer, "\n")] = '\0';
        close(ends[0]);
        if (!failure)
            waitpid(pid, NULL, 0);
    }
    put_text(out, "Python Version: ",
             fl_starts_with(answer, "Python ") ? answer + strlen("Python ") : "");
}

/* A core is counted at the first of its threads. */
static void put_cpus(struct fl_buffer *out)
{
    long logical = sysconf(_SC_NPROCESSORS_ONLN), cores = 0;
    for (long cpu = 0, all = sysconf(_SC_NPROCESSORS_CONF); cpu < all; cpu++) {
        char siblings[64];
        cores +=
            fl_sysfs_text(siblings, sizeof siblings,
                          "devices/system/cpu/cpu%ld/topology/thread_siblings_list", cpu) > 0 &&
            strtol(siblings, NULL, 10) == cpu;
    }
    fl_buffer_printf(out, "CPU Count: %ld physical / %ld logical\n", cores ? cores : logical,
                     logical);
}

static void put_own_memory(struct fl_buffer *out)
{
    char pages[128], *next;
    if (fl_read_small(AT_FDCWD, "/proc/self/statm", pages, sizeof pages) <= 0)
        return;
    int64_t mapped = strtoll(pages, &next, 10), resident = strtoll(next, NULL, 10);
    put_size(out, "Process RSS: ", resident * getpagesize(), false);
    put_size(out, "Process VMS: ", mapped * getpagesize(), false);
}

static void put_host(struct fl_buffer *out, const struct fl_gpu_survey *surveys, size_t count,
                     struct fl_gpu_choice choice)
{
    bool hardware = false;
    for (size_t i = 0; i < count; i++)
        hardware |= surveys[i].hardware_count || surveys[i].count;
    fl_buffer_printf(out,
                     "CUDA Available: False\nDetected Backend: cpu\nMPS Built: False\n"
                     "MPS Available: False\nGPU Hardware Detected: %s\n",
                     hardware ? "Yes" : "No");
    if (choice.only != FL_UNKNOWN)
        fl_buffer_puts(out, "Ignoring --device: a job here would have no GPU.\n");
    fl_buffer_puts(out, "GPU Available to PyTorch Runtime: No\n");
    if (!hardware)
        fl_buffer_puts(out, "CUDA is not available. Falling back to CPU-only profiling.\n");
    put_own_memory(out);
    put_cpus(out);
}

static void put_sensors(struct fl_buffer *out, const int64_t *values)
{
    fl_buffer_puts(out, "\nDetailed Information:\n");
    put_size(out, "  Free: ", values[FL_DEVICE_FREE], true);
    if (values[FL_DEVICE_BUSY] != FL_UNKNOWN)
        fl_buffer_printf(out, "  GPU Utilization: %" PRId64 "%%\n", values[FL_DEVICE_BUSY]);
    if (values[FL_DEVICE_TEMPERATURE] != FL_UNKNOWN)
        fl_buffer_printf(out, "  Temperature: %" PRId64 "°C\n", values[FL_DEVICE_TEMPERATURE]);
    if (values[FL_DEVICE_POWER] != FL_UNKNOWN)
        fl_buffer_printf(out, "  Power Draw: %.1f W\n", (double)values[FL_DEVICE_POWER] / 1000);
}

static bool put_gpus(struct fl_buffer *out, const struct fl_gpu_survey *survey,
                     const struct fl_gpu_offer *offer, struct fl_gpu_choice choice)
{
    int64_t runtime = survey->gpus[0].identity.runtime, chosen = fl_or(choice.only, 0);
    fl_buffer_printf(out, "CUDA Available: True\nDetected Backend: %s\n",
                     survey->make->vendor == &fl_amd ? "rocm" : "cuda");
    if (runtime > 0)
        fl_buffer_printf(out, "CUDA Version: %" PRId64 ".%" PRId64 "\n", runtime / 1000,
                         runtime % 1000 / 10);
    else
        put_text(out, "CUDA Version: ", "");
    fl_buffer_printf(out, "GPU Device Count: %zu\nCurrent Device: 0\n", offer->count);
    if (chosen >= (int64_t)offer->count)
        return false;
    const struct fl_gpu_listing *gpu = &survey->gpus[offer->gpus[chosen]];
    int64_t used = gpu->values[FL_DEVICE_USED];
    fl_buffer_printf(out, "\nGPU %" PRId64 " Information:\n", chosen);
    put_text(out, "  Name: ", gpu->identity.name);
    put_size(out, "  Total Memory: ", gpu->identity.total, true);
    put_size(out, "  Allocated: ", used, true);
    put_size(out, "  Reserved: ",
             used == FL_UNKNOWN ? used : used + fl_or(gpu->values[FL_DEVICE_RESERVED], 0), true);
    if (choice.detailed)
        put_sensors(out, gpu->values);
    return true;
}

bool fl_gpumemprof_info(struct fl_buffer *out, const struct fl_gpu_survey *surveys, size_t count,
                        struct fl_gpu_choice choice)
{
    fl_buffer_puts(out, "\nSystem Information\nPlatform: Linux\n");
    put_python(out);
    for (size_t i = 0; i < count; i++) {
        struct fl_gpu_offer offer = fl_gpu_offer(&surveys[i], NULL);
        if (offer.count)
            return put_gpus(out, &surveys[i], &offer, choice);
    }
    put_host(out, surveys, count, choice);
    return true;
}
