#include "sources/preload.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"

#define NEW_LIBRARY "libfloodline-new.so"
#define SEPARATORS ": "

enum {
    LONGEST_PATH = 1024,
    MOST_SEGMENTS = 24,
    MOST_DYNAMIC_ENTRIES = 512,
    MOST_INTERPRETERS = 3,
    LEAST_ADDRESS_SPACE = 128 << 20,
};

struct program {
    int fd;
    size_t segment_count;
    ElfW(Phdr) segments[MOST_SEGMENTS];
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

/* Unlike pread, it never cancels the thread. What is not read is zero, as is the last byte. */
static void read_at(int fd, uint64_t offset, void *out, size_t size)
{
    memset(out, 0, size);
    syscall(SYS_pread64, fd, out, size - 1, offset);
}

static const char *base_name(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length);
    return slash ? slash + 1 : path;
}

static bool begins_with_any(const char *name, const char *const *beginnings)
{
    for (; *beginnings; beginnings++)
        if (strncmp(name, *beginnings, strlen(*beginnings)) == 0)
            return true;
    return false;
}

static void leave_out(struct fl_preload_plan *plan, enum fl_heap_excuse excuse)
{
    plan->excuse = excuse;
    plan->leaves_out = true;
}

static void note_library(struct fl_preload_plan *plan, const char *name)
{
    static const char *const sanitizers[] = { "libasan.",     "libhwasan.", "liblsan.", "libtsan.",
                                              "libclang_rt.", "vgpreload_", NULL };
    static const char *const allocators[] = { "libjemalloc", "libtcmalloc", "libmimalloc", NULL };
    if (begins_with_any(name, sanitizers))
        leave_out(plan, FL_NO_HEAP_SANITIZER);
    plan->has_allocator |= begins_with_any(name, allocators);
}

static const ElfW(Phdr) * find_segment(const struct program *program, uint32_t type)
{
    for (size_t i = 0; i < program->segment_count; i++)
        if (program->segments[i].p_type == type)
            return &program->segments[i];
    return NULL;
}

static uint64_t file_offset(const struct program *program, uint64_t address)
{
    for (size_t i = 0; i < program->segment_count; i++) {
        const ElfW(Phdr) *segment = &program->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return address - segment->p_vaddr + segment->p_offset;
    }
    return 0;
}

/* True if it has a name of its own, as a loader has that is run as a program. */
static bool note_libraries(struct fl_preload_plan *plan, const struct program *program)
{
    const ElfW(Phdr) *dynamic = find_segment(program, PT_DYNAMIC);
    ElfW(Dyn) entries[64];
    uint32_t needed[128];
    size_t count = 0;
    uint64_t strings = 0;
    bool has_name = false;
    for (size_t i = 0; dynamic && i < MOST_DYNAMIC_ENTRIES; i++) {
        if (i % FL_COUNT(entries) == 0)
            read_at(program->fd, dynamic->p_offset + i * sizeof *entries, entries, sizeof entries);
        const ElfW(Dyn) *entry = &entries[i % FL_COUNT(entries)];
        if (entry->d_tag == DT_NULL)
            break;
        if (entry->d_tag == DT_NEEDED && count < FL_COUNT(needed))
            needed[count++] = (uint32_t)entry->d_un.d_val;
        if (entry->d_tag == DT_STRTAB)
            strings = file_offset(program, entry->d_un.d_ptr);
        has_name |= entry->d_tag == DT_SONAME;
    }
    for (size_t i = 0; strings && i < count; i++) {
        char name[16];
        read_at(program->fd, strings + needed[i], name, sizeof name);
        note_library(plan, name);
    }
    return has_name;
}

/* The program that is running has the library, or is floodline itself. */
static const char *own_loader(void)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const ElfW(Phdr) *segments = (const void *)getauxval(AT_PHDR);
    uintptr_t bias = 0;
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        if (segments[i].p_type == PT_PHDR)
            bias = (uintptr_t)segments - segments[i].p_vaddr;
        if (segments[i].p_type == PT_INTERP)
            return (const char *)(bias + segments[i].p_vaddr); // NOLINT(performance-no-int-to-ptr)
    }
    return "";
}

/* Under musl, or a glibc older than ours, the program would not even start. */
static bool is_our_loader(const char *loader)
{
    if (strcmp(loader, own_loader()) == 0 || (__GLIBC_MINOR__ <= 28 && strstr(loader, "/ld-linux")))
        return true;
    struct stat ours, its;
    return stat(own_loader(), &ours) == 0 && stat(loader, &its) == 0 && ours.st_dev == its.st_dev &&
           ours.st_ino == its.st_ino;
}

static bool changes_user(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && ((file.st_mode & S_ISUID && file.st_uid != getuid()) ||
                                     (file.st_mode & S_ISGID && file.st_gid != getgid()));
}

/* `path` is room to work in. */
static void examine_elf(struct fl_preload_plan *plan, int fd, const ElfW(Ehdr) * header,
                        char path[static LONGEST_PATH])
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != __ehdr_start.e_machine) {
        leave_out(plan, FL_NO_HEAP_FOREIGN);
        return;
    }
    struct program program = { fd, (size_t)fl_min(header->e_phnum, MOST_SEGMENTS), { { 0 } } };
    read_at(fd, header->e_phoff, program.segments, sizeof program.segments);
    bool is_loader = note_libraries(plan, &program);
    const ElfW(Phdr) *loader = find_segment(&program, PT_INTERP);
    if (loader)
        read_at(fd, loader->p_offset, path, LONGEST_PATH);
    if (changes_user(fd))
        leave_out(plan, FL_NO_HEAP_SETUID);
    else if (loader && !is_our_loader(path))
        leave_out(plan, FL_NO_HEAP_FOREIGN);
    else if (!loader && !is_loader)
        plan->excuse = FL_NO_HEAP_STATIC; /* which does no harm, and its children may use it */
}

/* True if it is a script; `path` is then its interpreter's. */
static bool examine(struct fl_preload_plan *plan, char path[static LONGEST_PATH])
{
    /* Opening anything else could have an effect. */
    struct stat file;
    if (stat(path, &file) || !S_ISREG(file.st_mode))
        return false;
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    union {
        ElfW(Ehdr) header;
        char text[256];
    } start;
    read_at(fd, 0, &start, sizeof start);
    if (memcmp(start.text, ELFMAG, SELFMAG) == 0)
        examine_elf(plan, fd, &start.header, path);
    syscall(SYS_close, fd);
    if (memcmp(start.text, "#!", 2) != 0)
        return false;
    const char *name = start.text + 2 + strspn(start.text + 2, " \t");
    *(char *)mempcpy(path, name, strcspn(name, " \t\n")) = '\0';
    return true;
}

static bool locate(const char *program, bool search, char path[static LONGEST_PATH])
{
    size_t size = strlen(program) + 1;
    if (size > LONGEST_PATH)
        return false;
    if (!search || strchr(program, '/')) {
        memcpy(path, program, size);
        return true;
    }
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        size_t length = strcspn(at, ":");
        if (length + 1 + size <= LONGEST_PATH) {
            memcpy(mempcpy(mempcpy(path, at, length), "/", length ? 1 : 0), program, size);
            struct stat status;
            if (access(path, X_OK) == 0 && stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
                return true;
        }
        at += length;
        if (!*at)
            return false;
    }
}

bool fl_is_short_of_addresses(void)
{
    struct rlimit space;
    return getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur < LEAST_ADDRESS_SPACE;
}

struct fl_preload_plan fl_plan_preload(const char *program, bool search, const char *list)
{
    /* These pass the environment on to another system's files, where we can't follow. */
    static const char *const containers[] = { "apptainer", "singularity", "enroot", "shifter",
                                              "ch-run",    "podman",      NULL };
    struct fl_preload_plan plan = { 0 };
    const char *name = base_name(program, strlen(program));
    if (fl_is_short_of_addresses())
        leave_out(&plan, FL_NO_HEAP_LIMIT);
    if (begins_with_any(name, containers))
        leave_out(&plan, FL_NO_HEAP_FOREIGN);
    if (begins_with_any(name, (const char *const[]){ "valgrind", NULL }))
        leave_out(&plan, FL_NO_HEAP_SANITIZER);
    for (size_t length; *(list += strspn(list, SEPARATORS)); list += length) {
        length = strcspn(list, SEPARATORS);
        note_library(&plan, base_name(list, length));
    }
    char path[LONGEST_PATH];
    bool more = !plan.leaves_out && locate(program, search, path);
    for (int i = 0; more && i < MOST_INTERPRETERS; i++)
        more = examine(&plan, path);
    return plan;
}

size_t fl_preload_size(const char *list, const char *library)
{
    return strlen(list) + 2 * (strlen(library) + 1) + sizeof NEW_LIBRARY;
}

void fl_compose_preload(char *out, const char *list, const char *library,
                        struct fl_preload_plan plan)
{
    static const char *const ours[] = { FL_HEAP_LIBRARY, NEW_LIBRARY, NULL };
    char *end = out;
    if (!plan.leaves_out)
        end = stpcpy(end, library);
    if (!plan.leaves_out && plan.has_allocator) {
        size_t folder = (size_t)(base_name(library, strlen(library)) - library);
        end = stpcpy(mempcpy(stpcpy(end, ":"), library, folder), NEW_LIBRARY);
    }
    for (size_t length; *(list += strspn(list, SEPARATORS)); list += length) {
        length = strcspn(list, SEPARATORS);
        if (!begins_with_any(base_name(list, length), ours))
            end = mempcpy(mempcpy(end, ":", end > out ? 1 : 0), list, length);
    }
    *end = '\0';
}
