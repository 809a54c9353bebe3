#include "recorder/task_page.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"

enum {
    ALIGNMENT = 4096
};

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static size_t ring_offset(size_t console)
{
    return aligned(sizeof(struct fl_task_page)) + console * aligned(fl_output_ring_size());
}

struct fl_output_ring *fl_task_ring(const struct fl_task_memory *memory, size_t console)
{
    return (struct fl_output_ring *)((char *)memory->page + ring_offset(console));
}

static uint32_t append_strings(struct fl_buffer *out, char *const *strings)
{
    uint32_t count = 0;
    for (; strings && strings[count]; count++)
        fl_buffer_append(out, strings[count], strlen(strings[count]) + 1);
    return count;
}

static int fill(int file, const struct fl_task_page *page, const struct fl_buffer *strings)
{
    size_t offset = ring_offset(FL_MAX_CONSOLES);
    struct rlimit limit;
    if (strings->failed)
        return -ENOMEM;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < offset + strings->len)
        return -EFBIG; /* without the SIGXFSZ */
    int result = fl_write_all(file, page, sizeof *page);
    if (!result && lseek(file, (off_t)offset, SEEK_SET) < 0)
        result = -errno;
    return result ? result : fl_write_all(file, strings->data, strings->len);
}

int fl_task_memory_create(struct fl_task_memory *memory, char *const *arguments,
                          char *const *environment)
{
    int file = memfd_create("floodline-task", MFD_CLOEXEC);
    if (file < 0)
        return -errno;
    struct fl_buffer strings = { 0 };
    struct fl_task_page page = { .argument_count = append_strings(&strings, arguments) };
    page.variable_count = append_strings(&strings, environment);
    int result = fill(file, &page, &strings);
    fl_buffer_free(&strings);
    if (!result && !fl_task_memory_map(memory, file))
        result = -ENOMEM;
    if (result)
        close(file);
    return result ? result : file;
}

void fl_task_describe(const struct fl_task_memory *memory, const struct fl_command_feed *feed,
                      uint64_t token)
{
    struct fl_task_page *page = memory->page;
    page->token = token;
    page->rank = feed->rank;
    snprintf(page->root_heap, sizeof page->root_heap, "%s", feed->root_heap ? feed->root_heap : "");
    page->console_count = (uint32_t)feed->console_count;
    for (size_t i = 0; i < feed->console_count; i++) {
        snprintf(page->consoles[i].name, sizeof page->consoles[i].name, "%s",
                 feed->consoles[i].name);
        page->consoles[i].terminal = feed->consoles[i].terminal;
    }
}

/* Moves *next past `count` strings, and lists them. NULL if they are not there. */
static char **list_strings(char **next, const char *end, size_t count)
{
    char **list = (char **)calloc(count + 1, sizeof *list);
    for (size_t i = 0; list && i < count; i++) {
        char *last = memchr(*next, '\0', (size_t)(end - *next));
        if (!last) {
            free((void *)list);
            return NULL;
        }
        list[i] = *next;
        *next = last + 1;
    }
    return list;
}

bool fl_task_memory_map(struct fl_task_memory *memory, int file)
{
    struct stat status;
    size_t offset = ring_offset(FL_MAX_CONSOLES);
    if (fstat(file, &status) || (size_t)status.st_size <= offset)
        return false;
    size_t size = (size_t)status.st_size;
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (start == MAP_FAILED)
        return false;
    *memory = (struct fl_task_memory){ .page = (struct fl_task_page *)start, .size = size };
    char *next = start + offset;
    memory->arguments = list_strings(&next, start + size, memory->page->argument_count);
    memory->environment = list_strings(&next, start + size, memory->page->variable_count);
    if (memory->arguments && memory->environment && memory->page->console_count <= FL_MAX_CONSOLES)
        return true;
    fl_task_memory_unmap(memory);
    return false;
}

void fl_task_memory_unmap(struct fl_task_memory *memory)
{
    if (memory->page)
        munmap(memory->page, memory->size);
    free((void *)memory->arguments);
    free((void *)memory->environment);
    *memory = (struct fl_task_memory){ 0 };
}
