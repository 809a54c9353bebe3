/* The part of elfutils' libdw that we use, from version 0.171 on. It is loaded at run time, so
 * building needs neither the library nor its headers. None of it reaches for a network. */
#ifndef FL_LIBDW_H
#define FL_LIBDW_H
#include <stddef.h>
#include <stdint.h>

#define FL_LIBDW_VARIABLE "FLOODLINE_LIBDW"

/* The caller makes room for these two, and leaves their contents to the library. */
struct fl_die {
    void *opaque[4];
};
struct fl_die_attribute {
    void *opaque[3];
};

struct fl_libdw {
    void *(*begin)(int fd, int command);
    int (*end)(void *dwarf);
    int (*get_units)(void *dwarf, void *unit, void **next, uint16_t *version, uint8_t *type,
                     struct fl_die *die, struct fl_die *split);
    ptrdiff_t (*ranges)(struct fl_die *die, ptrdiff_t offset, uint64_t *base, uint64_t *start,
                        uint64_t *end);
    int (*child)(struct fl_die *die, struct fl_die *child);
    int (*siblingof)(struct fl_die *die, struct fl_die *sibling);
    int (*tag)(struct fl_die *die);
    struct fl_die_attribute *(*attr_integrate)(struct fl_die *die, unsigned name,
                                               struct fl_die_attribute *attribute);
    const char *(*formstring)(struct fl_die_attribute *attribute);
    int (*formudata)(struct fl_die_attribute *attribute, uint64_t *value);
    void *(*getsrc_die)(struct fl_die *unit, uint64_t address);
    int (*lineno)(void *line, int *number);
    const char *(*linesrc)(void *line, uint64_t *time, uint64_t *length);
    int (*getsrcfiles)(struct fl_die *unit, void **files, size_t *count);
    const char *(*filesrc)(void *files, size_t index, uint64_t *time, uint64_t *length);
};

/* The one that FL_LIBDW_VARIABLE names if it is set; otherwise the one in the `package` folder,
 * which may be "", or the system's. NULL if there is none that will do. */
const struct fl_libdw *fl_libdw_load(const char *package);
#endif
