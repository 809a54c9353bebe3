/* The memory that a wrapped task's supervisor shares with the host's recorder: who the task is, its
 * helpers and its output. It outlives a recorder, so the next one goes on where that one was. */
#ifndef FL_TASK_PAGE_H
#define FL_TASK_PAGE_H
#include <sched.h>

#include "recorder/recorder.h"

enum {
    FL_CPU_SETS = 8 /* of 1,024 each */
};

struct fl_task_page {
    struct fl_helpers helpers;
    uint64_t token; /* that its probes give */
    struct fl_rank rank;
    cpu_set_t cpus[FL_CPU_SETS]; /* where the recorder may run, as far as this task knows */
    char root_heap[16];
    uint32_t console_count;
    struct {
        char name[8];
        bool terminal;
    } consoles[FL_MAX_CONSOLES];
    uint32_t argument_count, variable_count; /* of the strings that follow the rings */
};

struct fl_task_memory {
    struct fl_task_page *page;
    size_t size;
    char **arguments, **environment; /* they point into it */
};

/* Returns a memfd, or -errno. */
int fl_task_memory_create(struct fl_task_memory *memory, char *const *arguments,
                          char *const *environment);
/* Fills in the page, for the recorder to make the same feed of. */
void fl_task_describe(const struct fl_task_memory *memory, const struct fl_command_feed *feed,
                      uint64_t token);
bool fl_task_memory_map(struct fl_task_memory *memory, int file);
/* Accepts one that is all zero. */
void fl_task_memory_unmap(struct fl_task_memory *memory);
struct fl_output_ring *fl_task_ring(const struct fl_task_memory *memory, size_t console);
#endif
