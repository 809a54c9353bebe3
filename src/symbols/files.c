#include "symbols/files.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

#define DEBUG_FOLDER "/usr/lib/debug"

/* zlib's own, declared here because its header need not be installed. */
unsigned long crc32(unsigned long crc, const unsigned char *bytes, unsigned len);

__attribute__((format(printf, 2, 3))) static bool open_at(struct fl_elf_file *file,
                                                          const char *format, ...)
{
    char path[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    return fl_elf_open(file, path);
}

static bool keep_if(bool right, struct fl_elf_file *file)
{
    if (!right)
        fl_elf_close(file);
    return right;
}

enum mapping {
    UNSEEN, /* the process has gone, or has let go of the module */
    SAME_FILE,
    OTHER_FILE
};

static enum mapping compare_with_mapping(const struct fl_naming_request *request, ino_t inode)
{
    char path[48], *line = NULL;
    size_t size = 0, len = strlen(request->path);
    snprintf(path, sizeof path, "/proc/%d/maps", request->pid);
    FILE *maps = fopen(path, "re");
    enum mapping found = UNSEEN;
    while (maps && found == UNSEEN && getline(&line, &size, maps) > 0) {
        int at_inode = 0;
        sscanf(line, "%*s %*s %*s %*s %n", &at_inode);
        const char *name = strchr(line, '/');
        if (!name || strncmp(name, request->path, len) != 0)
            continue;
        if (strtoull(line + at_inode, NULL, 10) == inode)
            found = SAME_FILE;
        else if (strcmp(name + len, " (deleted)\n") == 0)
            found = OTHER_FILE;
    }
    free(line);
    if (maps)
        fclose(maps);
    return found;
}

/* Without a build id, it must be the file that the process has mapped, or failing that one that
 * has not changed since the process was seen with it. */
static bool is_module(const struct fl_naming_request *request, const struct fl_elf_file *file,
                      bool by_its_path)
{
    struct stat status;
    if (strcmp(file->build_id, request->build_id) != 0 || fstat(file->fd, &status))
        return false;
    if (*request->build_id)
        return true;
    enum mapping mapping = compare_with_mapping(request, status.st_ino);
    int64_t changed = status.st_ctim.tv_sec * FL_SECOND + status.st_ctim.tv_nsec;
    return mapping == SAME_FILE || (mapping == UNSEEN && by_its_path && changed < request->seen_at);
}

/* The process may see other mounts than we do, and its program can be read even once deleted. */
static bool open_module(const struct fl_naming_request *request, struct fl_elf_file *file)
{
    return (open_at(file, "/proc/%d/root%s", request->pid, request->path) &&
            keep_if(is_module(request, file, true), file)) ||
           (open_at(file, "%s", request->path) && keep_if(is_module(request, file, true), file)) ||
           (open_at(file, "/proc/%d/exe", request->pid) &&
            keep_if(is_module(request, file, false), file));
}

static bool has_crc(const struct fl_elf_file *file, uint32_t expected)
{
    unsigned char bytes[1 << 16];
    unsigned long crc = 0;
    off_t at = 0;
    for (ssize_t len; (len = pread(file->fd, bytes, sizeof bytes, at)) > 0; at += len)
        crc = crc32(crc, bytes, (unsigned)len);
    return crc == expected;
}

static bool is_linked(const struct fl_elf_file *module, const struct fl_elf_file *debug)
{
    return debug->has_lines && (*module->build_id ? strcmp(module->build_id, debug->build_id) == 0
                                                  : has_crc(debug, module->debug_link_crc));
}

static bool open_debug_file(const struct fl_naming_request *request, const char *root,
                            const struct fl_elf_file *module, struct fl_elf_file *debug)
{
    const char *id = request->build_id, *path = request->path, *link = module->debug_link;
    if (strlen(id) > 2 &&
        open_at(debug, "%s" DEBUG_FOLDER "/.build-id/%.2s/%s.debug", root, id, id + 2) &&
        keep_if(strcmp(debug->build_id, id) == 0, debug))
        return true;
    const char *slash = strrchr(path, '/');
    int folder = slash ? (int)(slash - path) : 0;
    static const struct {
        const char *before, *after;
    } places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_FOLDER, "" } };
    for (size_t i = 0; i < sizeof places / sizeof *places && *link; i++)
        if (open_at(debug, "%s%s%.*s%s/%s", root, places[i].before, folder, path, places[i].after,
                    link) &&
            keep_if(is_linked(module, debug), debug))
            return true;
    return false;
}

void fl_find_module_files(const struct fl_naming_request *request, struct fl_elf_file *module,
                          struct fl_elf_file *debug)
{
    char root[48];
    snprintf(root, sizeof root, "/proc/%d/root", request->pid);
    *debug = (struct fl_elf_file){ .fd = -1 };
    if (!(open_module(request, module) && module->has_lines) &&
        !open_debug_file(request, root, module, debug))
        open_debug_file(request, "", module, debug);
}
