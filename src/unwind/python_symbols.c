#include "unwind/python_symbols.h"

#include <elf.h>
#include <string.h>

enum {
    MOST_SEGMENTS = 64,
    MOST_TAGS = 1024,
    LONGEST_CHAIN = 4096,
    LONGEST_NAME = 64,
};

#define READ(address, out) space->read(space->context, (address), (out), sizeof *(out))

static bool find_dynamic(const struct fl_space *space, uint64_t header, uint64_t *bias,
                         uint64_t *dynamic)
{
    Elf64_Ehdr elf;
    if (!READ(header, &elf) || memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 ||
        elf.e_ident[EI_CLASS] != ELFCLASS64 || elf.e_phnum > MOST_SEGMENTS)
        return false;
    bool placed = false;
    *dynamic = 0;
    for (size_t i = 0; i < elf.e_phnum && !(placed && *dynamic); i++) {
        Elf64_Phdr segment;
        if (!READ(header + elf.e_phoff + i * sizeof segment, &segment))
            return false;
        if (segment.p_type == PT_DYNAMIC)
            *dynamic = segment.p_vaddr;
        if (segment.p_type == PT_LOAD && !placed) {
            *bias = header - (segment.p_vaddr - segment.p_offset);
            placed = true;
        }
    }
    return placed && *dynamic;
}

bool fl_exports_open(const struct fl_space *space, uint64_t header, struct fl_exports *exports)
{
    *exports = (struct fl_exports){ 0 };
    uint64_t dynamic;
    if (!find_dynamic(space, header, &exports->bias, &dynamic))
        return false;
    for (size_t i = 0; i < MOST_TAGS; i++) {
        Elf64_Dyn tag;
        if (!READ(exports->bias + dynamic + i * sizeof tag, &tag))
            return false;
        if (tag.d_tag == DT_NULL)
            break;
        /* The loader adds the bias in place, if it has come so far and may write there. */
        uint64_t address = tag.d_un.d_ptr + (tag.d_un.d_ptr < exports->bias ? exports->bias : 0);
        if (tag.d_tag == DT_SYMTAB)
            exports->symbols = address;
        else if (tag.d_tag == DT_STRTAB)
            exports->names = address;
        else if (tag.d_tag == DT_GNU_HASH)
            exports->gnu_hash = address;
        else if (tag.d_tag == DT_HASH)
            exports->sysv_hash = address;
    }
    return exports->symbols && exports->names && (exports->gnu_hash || exports->sysv_hash);
}

static struct fl_export if_named(const struct fl_space *space, const struct fl_exports *exports,
                                 uint64_t index, const char *name)
{
    Elf64_Sym symbol;
    char text[LONGEST_NAME];
    size_t size = strlen(name) + 1;
    if (size > sizeof text || !READ(exports->symbols + index * sizeof symbol, &symbol) ||
        symbol.st_shndx == SHN_UNDEF ||
        !space->read(space->context, exports->names + symbol.st_name, text, size) ||
        memcmp(text, name, size) != 0)
        return (struct fl_export){ 0 };
    return (struct fl_export){ exports->bias + symbol.st_value, symbol.st_size };
}

static struct fl_export find_gnu(const struct fl_space *space, const struct fl_exports *exports,
                                 const char *name)
{
    uint32_t hash = 5381, index, link = 0;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    struct fl_export found = { 0 };
    struct {
        uint32_t buckets, first, filter_words, shift;
    } table;
    if (!READ(exports->gnu_hash, &table) || !table.buckets)
        return found;
    uint64_t buckets = exports->gnu_hash + sizeof table + table.filter_words * sizeof(uint64_t);
    uint64_t chains = buckets + table.buckets * sizeof index;
    if (!READ(buckets + hash % table.buckets * sizeof index, &index) || !index ||
        index < table.first)
        return found;
    for (int i = 0; i < LONGEST_CHAIN && !found.address && !(link & 1); i++, index++) {
        if (!READ(chains + (index - table.first) * sizeof link, &link))
            break;
        if ((link | 1) == (hash | 1))
            found = if_named(space, exports, index, name);
    }
    return found;
}

static struct fl_export find_sysv(const struct fl_space *space, const struct fl_exports *exports,
                                  const char *name)
{
    uint32_t hash = 0, count, index;
    for (const char *c = name; *c; c++) {
        hash = (hash << 4) + (unsigned char)*c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    struct fl_export found = { 0 };
    if (!READ(exports->sysv_hash, &count) || !count)
        return found;
    uint64_t buckets = exports->sysv_hash + 2 * sizeof index;
    uint64_t next = buckets + hash % count * sizeof index;
    for (int i = 0; i < LONGEST_CHAIN && !found.address && READ(next, &index) && index; i++) {
        found = if_named(space, exports, index, name);
        next = buckets + ((uint64_t)count + index) * sizeof index;
    }
    return found;
}

struct fl_export fl_exports_find(const struct fl_space *space, const struct fl_exports *exports,
                                 const char *name)
{
    return exports->gnu_hash ? find_gnu(space, exports, name) : find_sysv(space, exports, name);
}
