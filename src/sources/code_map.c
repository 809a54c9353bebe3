#include "sources/code_map.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "unwind/eh_frame.h"

enum {
    MOST_RANGES = 16384,
    MOST_MODULES = 2048
};

struct mapping {
    uint64_t start, end, offset, inode;
    bool executable;
    const char *path;
};

static bool parse_mapping(char *line, struct mapping *mapping)
{
    static const char deleted[] = " (deleted)";
    char *at;
    mapping->start = strtoull(line, &at, 16);
    if (*at != '-')
        return false;
    mapping->end = strtoull(at + 1, &at, 16);
    if (strlen(at) < sizeof " r-xp ")
        return false;
    mapping->executable = at[3] == 'x';
    mapping->offset = strtoull(at + 5, &at, 16);
    if (!*at || !(at = strchr(at + 1, ' ')))
        return false;
    mapping->inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    size_t length = strcspn(at, "\n");
    if (length > strlen(deleted) &&
        !strncmp(at + length - strlen(deleted), deleted, strlen(deleted)))
        length -= strlen(deleted);
    at[length] = 0;
    mapping->path = at;
    return true;
}

static void add_range(struct fl_code_map *map, const struct mapping *mapping, uint64_t header)
{
    size_t path = map->paths.len;
    fl_buffer_append(&map->paths, mapping->path, strlen(mapping->path) + 1);
    if (!map->paths.failed && FL_RESERVE(map->ranges, map->range_capacity, map->range_count + 1))
        map->ranges[map->range_count++] = (struct fl_code_range){
            .start = mapping->start, .end = mapping->end, .header = header, .path = path
        };
}

static bool starts_file(const struct fl_code_map *map, const struct mapping *mapping,
                        const struct mapping *first)
{
    if (mapping->offset || (!mapping->inode && strcmp(mapping->path, "[vdso]")))
        return false;
    /* Some linkers let several segments begin in a file's first page. */
    struct fl_image image;
    return mapping->inode != first->inode || !fl_read_image(map->space, first->start, &image) ||
           mapping->start >= image.end;
}

static bool is_old(const struct fl_code_map *map)
{
    return map->began_at - map->read_at > FL_SECOND;
}

/* False if it has been read in this round already. */
static bool read_again(struct fl_code_map *map)
{
    if (map->read_in == map->round)
        return false;
    map->read_in = map->round;
    map->read_at = map->began_at;
    map->generation++;
    map->range_count = 0;
    fl_buffer_clear(&map->paths);
    char path[64], *line = NULL;
    /* The process's own is empty once its first thread has ended. */
    snprintf(path, sizeof path, "/proc/%d/task/%d/maps", map->pid, map->tid);
    FILE *file = fopen(path, "re");
    if (!file)
        return true;
    struct mapping mapping, first = { 0 };
    for (size_t size = 0; map->range_count < MOST_RANGES && getline(&line, &size, file) > 0;) {
        if (!parse_mapping(line, &mapping))
            continue;
        if (starts_file(map, &mapping, &first))
            first = mapping;
        bool in_file =
            mapping.start == first.start || (first.inode && mapping.inode == first.inode);
        if (mapping.executable)
            add_range(map, &mapping, in_file ? first.start : 0);
    }
    free(line);
    fclose(file);
    return true;
}

static struct fl_code_range *search(const struct fl_code_map *map, uint64_t address)
{
    for (size_t low = 0, high = map->range_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (address < map->ranges[middle].start)
            high = middle;
        else if (address >= map->ranges[middle].end)
            low = middle + 1;
        else
            return &map->ranges[middle];
    }
    return NULL;
}

static const struct fl_module *keep_module(struct fl_code_map *map, const char *path,
                                           const char *build_id)
{
    for (size_t i = 0; i < map->module_count; i++)
        if (!strcmp(map->modules[i]->path, path) && !strcmp(map->modules[i]->build_id, build_id))
            return map->modules[i];
    if (map->module_count == MOST_MODULES ||
        !FL_RESERVE(map->modules, map->module_capacity, map->module_count + 1))
        return NULL;
    struct fl_module *module = malloc(sizeof *module + strlen(path) + strlen(build_id) + 2);
    if (!module)
        return NULL;
    char *first = (char *)(module + 1), *second = stpcpy(first, path) + 1;
    stpcpy(second, build_id);
    *module = (struct fl_module){ first, second };
    return map->modules[map->module_count++] = module;
}

static bool read_section(int fd, const Elf64_Ehdr *file, unsigned index, Elf64_Shdr *section)
{
    return pread(fd, section, sizeof *section, file->e_shoff + index * sizeof *section) ==
           sizeof *section;
}

/* A static program has no .eh_frame_hdr, and only its file says where its .eh_frame is. */
static uint64_t find_unindexed_frames(const struct fl_code_map *map, const struct fl_image *image)
{
    char path[64], name[sizeof ".eh_frame"];
    snprintf(path, sizeof path, "/proc/%d/task/%d/exe", map->pid, map->tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    Elf64_Ehdr file;
    Elf64_Shdr names, section;
    uint64_t found = 0;
    if (fd >= 0 && pread(fd, &file, sizeof file, 0) == sizeof file && file.e_type == ET_EXEC &&
        file.e_entry >= image->start && file.e_entry < image->end &&
        read_section(fd, &file, file.e_shstrndx, &names)) {
        for (unsigned i = 0; !found && i < file.e_shnum && read_section(fd, &file, i, &section);
             i++)
            if (pread(fd, name, sizeof name, names.sh_offset + section.sh_name) == sizeof name &&
                !memcmp(name, ".eh_frame", sizeof name))
                found = section.sh_addr + FL_UNINDEXED;
    }
    fl_close(&fd);
    return found;
}

/* False if something else has been loaded in its place. */
static bool check(struct fl_code_map *map, struct fl_code_range *range)
{
    if (range->checked_in == map->round || !range->header)
        return true;
    struct fl_image image;
    char build_id[FL_BUILD_ID_TEXT];
    if (!fl_read_image(map->space, range->header, &image)) {
        range->header = 0;
        return map->read_in == map->round;
    }
    fl_read_build_id(map->space, &image, build_id);
    range->checked_in = map->round;
    if (range->module)
        return range->image_end == image.end && !strcmp(range->module->build_id, build_id);
    /* An old map may name a file that was there before. */
    if (map->read_in != map->round && is_old(map))
        return false;
    range->module = keep_module(map, map->paths.data + range->path, build_id);
    range->bias = image.bias;
    range->image_end = image.end;
    range->frame_table = image.frame_table ? image.frame_table : find_unindexed_frames(map, &image);
    struct fl_exports exports;
    if (fl_exports_open(map->space, range->header, &exports))
        range->python_loop = fl_exports_find(map->space, &exports, "_PyEval_EvalFrameDefault");
    return true;
}

void fl_code_map_begin(struct fl_code_map *map, pid_t tid)
{
    map->tid = tid;
    map->round++;
    map->began_at = fl_now();
}

const struct fl_code_range *fl_code_map_find(struct fl_code_map *map, uint64_t address)
{
    struct fl_code_range *range;
    do {
        if ((range = search(map, address)) && check(map, range))
            return range;
    } while (read_again(map));
    return NULL;
}

bool fl_code_map_holds(struct fl_code_map *map, uint64_t address)
{
    if (!search(map, address) && is_old(map))
        read_again(map);
    return search(map, address);
}

void fl_code_map_free(struct fl_code_map *map)
{
    for (size_t i = 0; i < map->module_count; i++)
        free(map->modules[i]);
    free(map->modules);
    free(map->ranges);
    fl_buffer_free(&map->paths);
}
