/* Reads what naming needs of a 64-bit ELF file, in little memory however large the file is. */
#ifndef FL_ELF_FILE_H
#define FL_ELF_FILE_H
#include <elf.h>
#include <stdbool.h>

#include "symbols/names.h"
#include "symbols/protocol.h"

struct fl_elf_file {
    int fd;
    char build_id[FL_BUILD_ID_SIZE];
    char debug_link[NAME_MAX + 1]; /* the name of its separate debug file, or "" */
    uint32_t debug_link_crc;
    bool has_lines;
    int64_t compressed; /* what its debug information takes once decompressed; 0 if it is plain */
    struct fl_symbol_table {
        Elf64_Shdr symbols, texts;
    } full, dynamic;
};

/* False for anything but a regular ELF file; `fd` is then -1. */
bool fl_elf_open(struct fl_elf_file *file, const char *path);
void fl_elf_close(struct fl_elf_file *file);
/* Gives each frame that has no `symbol` yet the function that holds it, if there is one. */
void fl_elf_find_symbols(const struct fl_elf_file *file, struct fl_frame_names *names);
#endif
