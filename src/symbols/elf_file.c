#include "symbols/elf_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/text.h"

enum {
    MOST_SECTIONS = 4096,
    LONGEST_SYMBOL = 4096,
    SYMBOLS_PER_READ = 2048,
    OLD_COMPRESSION_RATIO = 5,
};

static bool read_at(const struct fl_elf_file *file, void *bytes, size_t size, uint64_t offset)
{
    return pread(file->fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

/* Cut to fit, and empty if it can't be read. */
static void read_text(const struct fl_elf_file *file, const Elf64_Shdr *section, uint64_t offset,
                      char *text, size_t size)
{
    ssize_t len = offset < section->sh_size
                      ? pread(file->fd, text, size - 1, (off_t)(section->sh_offset + offset))
                      : 0;
    text[len > 0 ? len : 0] = '\0';
}

static uint64_t aligned(uint64_t size, uint64_t to)
{
    return (size + to - 1) / to * to;
}

static void read_build_id(struct fl_elf_file *file, const Elf64_Shdr *section)
{
    uint64_t padding = section->sh_addralign == 8 ? 8 : 4;
    struct {
        Elf64_Nhdr header;
        char owner[4];
    } note;
    for (uint64_t at = 0;
         at < section->sh_size && read_at(file, &note, sizeof note, section->sh_offset + at);) {
        uint8_t id[FL_BUILD_ID_SIZE / 2];
        uint64_t body = at + aligned(sizeof note.header + note.header.n_namesz, padding);
        size_t size = note.header.n_descsz;
        if (note.header.n_type == NT_GNU_BUILD_ID && memcmp(note.owner, "GNU", 4) == 0 &&
            size <= sizeof id && read_at(file, id, size, section->sh_offset + body))
            for (size_t i = 0; i < size; i++)
                snprintf(file->build_id + 2 * i, 3, "%02x", id[i]);
        at = body + aligned(size, padding);
    }
}

static void read_debug_link(struct fl_elf_file *file, const Elf64_Shdr *section)
{
    read_text(file, section, 0, file->debug_link, sizeof file->debug_link);
    uint64_t crc = section->sh_offset + aligned(strlen(file->debug_link) + 1, 4);
    if (!read_at(file, &file->debug_link_crc, sizeof file->debug_link_crc, crc))
        file->debug_link[0] = '\0';
}

static void note_debug_section(struct fl_elf_file *file, const Elf64_Shdr *section,
                               const char *name)
{
    uint64_t size = name[1] == 'z' ? section->sh_size * OLD_COMPRESSION_RATIO : 0;
    Elf64_Chdr header;
    if (section->sh_flags & SHF_COMPRESSED &&
        read_at(file, &header, sizeof header, section->sh_offset))
        size = header.ch_size;
    file->compressed += (int64_t)(size < UINT32_MAX ? size : UINT32_MAX);
    file->has_lines |= strcmp(strchr(name, '_'), "_line") == 0;
}

static bool read_section(const struct fl_elf_file *file, const Elf64_Ehdr *header, uint64_t index,
                         Elf64_Shdr *section)
{
    return index < header->e_shnum &&
           read_at(file, section, sizeof *section, header->e_shoff + index * sizeof *section);
}

static void read_sections(struct fl_elf_file *file, const Elf64_Ehdr *header)
{
    Elf64_Shdr names, section;
    if (!read_section(file, header, header->e_shstrndx, &names))
        return;
    for (size_t i = 0; i < MOST_SECTIONS && read_section(file, header, i, &section); i++) {
        char name[32] = "";
        read_text(file, &names, section.sh_name, name, sizeof name);
        struct fl_symbol_table *table =
            section.sh_type == SHT_SYMTAB ? &file->full : &file->dynamic;
        if (section.sh_type == SHT_NOBITS)
            continue;
        if (section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM) {
            if (read_section(file, header, section.sh_link, &table->texts))
                table->symbols = section;
        } else if (section.sh_type == SHT_NOTE && !*file->build_id) {
            read_build_id(file, &section);
        } else if (strcmp(name, ".gnu_debuglink") == 0) {
            read_debug_link(file, &section);
        } else if (fl_starts_with(name, ".debug_") || fl_starts_with(name, ".zdebug_")) {
            note_debug_section(file, &section, name);
        }
    }
}

bool fl_elf_open(struct fl_elf_file *file, const char *path)
{
    struct stat status;
    Elf64_Ehdr header;
    *file = (struct fl_elf_file){ .fd = -1 };
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file->fd < 0 || !read_at(file, &header, sizeof header, 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
        fl_elf_close(file);
        return false;
    }
    read_sections(file, &header);
    return true;
}

void fl_elf_close(struct fl_elf_file *file)
{
    fl_close(&file->fd);
    *file = (struct fl_elf_file){ .fd = -1 };
}

/* The innermost function, and of its aliases the one that programs call it by. */
static bool is_better(const Elf64_Sym *symbol, const Elf64_Sym *than)
{
    if (!than->st_size || symbol->st_value != than->st_value)
        return !than->st_size || symbol->st_value > than->st_value;
    return ELF64_ST_BIND(than->st_info) == STB_LOCAL && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;
}

static void offer(const Elf64_Sym *symbol, const struct fl_frame_names *names, Elf64_Sym *best)
{
    int type = ELF64_ST_TYPE(symbol->st_info);
    if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_shndx == SHN_UNDEF)
        return;
    for (size_t i = fl_frame_names_from(names, symbol->st_value);
         i < names->count && names->items[i].offset - symbol->st_value < symbol->st_size; i++)
        if (is_better(symbol, &best[i]))
            best[i] = *symbol;
}

void fl_elf_find_symbols(const struct fl_elf_file *file, struct fl_frame_names *names)
{
    const struct fl_symbol_table *table = file->full.symbols.sh_size ? &file->full : &file->dynamic;
    Elf64_Sym *best = calloc(names->count + SYMBOLS_PER_READ, sizeof *best);
    if (!best)
        return;
    Elf64_Sym *symbols = best + names->count;
    uint64_t total = table->symbols.sh_size / sizeof *symbols;
    for (uint64_t first = 0; first < total; first += SYMBOLS_PER_READ) {
        size_t count = (size_t)fl_min((int64_t)(total - first), SYMBOLS_PER_READ);
        if (!read_at(file, symbols, count * sizeof *symbols,
                     table->symbols.sh_offset + first * sizeof *symbols))
            break;
        for (size_t i = 0; i < count; i++)
            offer(&symbols[i], names, best);
    }
    for (size_t i = 0; i < names->count; i++) {
        char text[LONGEST_SYMBOL];
        if (!best[i].st_size || names->items[i].symbol)
            continue;
        read_text(file, &table->texts, best[i].st_name, text, sizeof text);
        names->items[i].symbol = *text ? strdup(text) : NULL;
    }
    free(best);
}
