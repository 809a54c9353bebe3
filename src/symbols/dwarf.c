/* Walks each compilation unit that holds a frame once, for all its frames together. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "symbols/lines.h"

/* From the DWARF standard. */
enum {
    TAG_CLASS = 0x02,
    TAG_LEXICAL_BLOCK = 0x0b,
    TAG_STRUCTURE = 0x13,
    TAG_UNION = 0x17,
    TAG_INLINED_SUBROUTINE = 0x1d,
    TAG_MODULE = 0x1e,
    TAG_SUBPROGRAM = 0x2e,
    TAG_NAMESPACE = 0x39,
    AT_NAME = 0x03,
    AT_COMP_DIR = 0x1b,
    AT_CALL_FILE = 0x58,
    AT_CALL_LINE = 0x59,
    AT_LINKAGE_NAME = 0x6e,
    AT_MIPS_LINKAGE_NAME = 0x2007,
    UNIT_SKELETON = 0x04,
};

enum {
    READ_ONLY = 0,
    DEEPEST_NESTING = 256,
    LONGEST_CHAIN = 128,
};

/* The function that holds a frame, and then each that was inlined into the one before. */
struct chain {
    struct fl_die *functions;
    size_t count;
    bool in_unit;
};

struct search {
    const struct fl_libdw *dw;
    struct fl_frame_names *names;
    struct chain *chains; /* one for each name */
    struct fl_die unit;
};

static void extend(struct chain *chain, const struct fl_die *function, bool inlined)
{
    if (!chain->functions)
        chain->functions = malloc(LONGEST_CHAIN * sizeof *chain->functions);
    if (!inlined)
        chain->count = 0;
    if (chain->functions && chain->count < LONGEST_CHAIN)
        chain->functions[chain->count++] = *function;
}

/* Notes the frames in a unit's or a function's ranges, and says whether there were any. */
static bool claim(struct search *search, struct fl_die *die, int tag)
{
    const struct fl_frame_names *names = search->names;
    bool any = false;
    uint64_t base, start, end;
    for (ptrdiff_t next = 0; (next = search->dw->ranges(die, next, &base, &start, &end)) > 0;) {
        /* Linkers leave the functions that they discarded at address 0 or 1. */
        for (size_t i = start > 1 ? fl_frame_names_from(names, start) : names->count;
             i < names->count && names->items[i].offset < end; i++) {
            struct chain *chain = &search->chains[i];
            if (!tag)
                chain->in_unit = !names->items[i].count;
            else if (chain->in_unit)
                extend(chain, die, tag == TAG_INLINED_SUBROUTINE);
            any |= chain->in_unit;
        }
    }
    return any;
}

/* A lambda's or an OpenMP region's function lies inside another whose ranges don't hold it. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST_NESTING
static void walk(struct search *search, struct fl_die *parent, int depth)
{
    struct fl_die die;
    if (depth == DEEPEST_NESTING || search->dw->child(parent, &die))
        return;
    do {
        int tag = search->dw->tag(&die);
        bool holds =
            (tag == TAG_SUBPROGRAM || tag == TAG_INLINED_SUBROUTINE) && claim(search, &die, tag);
        if (holds || tag == TAG_SUBPROGRAM || tag == TAG_LEXICAL_BLOCK || tag == TAG_NAMESPACE ||
            tag == TAG_MODULE || tag == TAG_CLASS || tag == TAG_STRUCTURE || tag == TAG_UNION)
            walk(search, &die, depth + 1);
    } while (search->dw->siblingof(&die, &die) == 0);
}

static const char *text_of(const struct search *search, struct fl_die *die, unsigned name)
{
    struct fl_die_attribute attribute;
    return search->dw->formstring(search->dw->attr_integrate(die, name, &attribute));
}

/* UINT64_MAX if it has none. */
static uint64_t number_of(const struct search *search, struct fl_die *die, unsigned name)
{
    struct fl_die_attribute attribute;
    uint64_t value;
    return search->dw->formudata(search->dw->attr_integrate(die, name, &attribute), &value)
               ? UINT64_MAX
               : value;
}

/* A mangled name is preferred, since only it has the class and namespace. */
static const char *function_name(const struct search *search, struct fl_die *die,
                                 const char *symbol)
{
    const char *linkage = text_of(search, die, AT_LINKAGE_NAME);
    const char *plain = text_of(search, die, AT_NAME);
    linkage = linkage ? linkage : text_of(search, die, AT_MIPS_LINKAGE_NAME);
    linkage = linkage ? linkage : symbol;
    return linkage && (!plain || fl_starts_with(linkage, "_Z")) ? linkage : plain;
}

static void add_location(struct search *search, struct fl_frame_name *name, const char *function,
                         const char *file, uint64_t line)
{
    char whole[2 * PATH_MAX];
    const char *folder = text_of(search, &search->unit, AT_COMP_DIR);
    if (file && *file != '/' && folder && *folder == '/') {
        snprintf(whole, sizeof whole, "%s/%s", folder, file + (fl_starts_with(file, "./") ? 2 : 0));
        file = whole;
    }
    fl_frame_name_add(name, function, file, line <= INT32_MAX ? (uint32_t)line : 0);
}

static void describe(struct search *search, struct fl_frame_name *name, const struct chain *chain)
{
    const struct fl_libdw *dw = search->dw;
    void *row = dw->getsrc_die(&search->unit, name->offset), *files = NULL;
    size_t file_count = 0;
    int number = 0;
    const char *file = row && dw->lineno(row, &number) == 0 ? dw->linesrc(row, NULL, NULL) : NULL;
    uint64_t line = (uint64_t)number;
    if (!chain->count && file)
        add_location(search, name, name->symbol, file, line);
    if (chain->count > 1 && dw->getsrcfiles(&search->unit, &files, &file_count))
        file_count = 0;
    for (size_t i = chain->count; i--;) {
        struct fl_die *die = &chain->functions[i];
        add_location(search, name, function_name(search, die, i ? NULL : name->symbol), file, line);
        uint64_t index = number_of(search, die, AT_CALL_FILE);
        file = index < file_count ? dw->filesrc(files, index, NULL, NULL) : NULL;
        line = number_of(search, die, AT_CALL_LINE);
    }
}

static void search_unit(struct search *search, struct fl_die *contents)
{
    if (!claim(search, &search->unit, 0))
        return;
    walk(search, contents, 0);
    for (size_t i = 0; i < search->names->count; i++) {
        struct chain *chain = &search->chains[i];
        if (chain->in_unit)
            describe(search, &search->names->items[i], chain);
        free(chain->functions);
        *chain = (struct chain){ 0 };
    }
}

bool fl_lines_by_libdw(const struct fl_libdw *libdw, int fd, struct fl_frame_names *names)
{
    struct search search = { libdw, names, calloc(names->count, sizeof *search.chains), { { 0 } } };
    void *dwarf = search.chains ? libdw->begin(fd, READ_ONLY) : NULL, *unit = NULL;
    struct fl_die split;
    uint8_t type;
    while (dwarf && libdw->get_units(dwarf, unit, &unit, NULL, &type, &search.unit, &split) == 0)
        if (search.unit.opaque[0])
            search_unit(&search, type == UNIT_SKELETON && split.opaque[0] ? &split : &search.unit);
    free(search.chains);
    if (dwarf)
        libdw->end(dwarf);
    return unit != NULL;
}
