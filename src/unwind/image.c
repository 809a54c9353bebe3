#include "unwind/image.h"

#include <elf.h>
#include <string.h>

enum {
    MOST_SEGMENTS = 256,
    MOST_NOTES = 32
};

static bool read_segment(const struct fl_space *space, const struct fl_image *image, unsigned index,
                         Elf64_Phdr *segment)
{
    return space->read(space->context, image->segments + index * sizeof *segment, segment,
                       sizeof *segment);
}

bool fl_read_image(const struct fl_space *space, uint64_t header, struct fl_image *image)
{
    Elf64_Ehdr file;
    if (!space->read(space->context, header, &file, sizeof file) ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) || file.e_ident[EI_CLASS] != ELFCLASS64 ||
        file.e_phnum > MOST_SEGMENTS)
        return false;
    *image = (struct fl_image){ .start = header,
                                .segments = header + file.e_phoff,
                                .segment_count = file.e_phnum };
    uint64_t frame_table = 0;
    for (unsigned i = 0; i < image->segment_count; i++) {
        Elf64_Phdr segment;
        if (!read_segment(space, image, i, &segment))
            return false;
        if (segment.p_type == PT_GNU_EH_FRAME)
            frame_table = segment.p_vaddr;
        if (segment.p_type != PT_LOAD)
            continue;
        if (!image->end) {
            image->bias = header - (segment.p_vaddr - segment.p_offset);
            image->first_end = image->bias + segment.p_vaddr + segment.p_filesz;
        }
        image->end = image->bias + segment.p_vaddr + segment.p_memsz;
    }
    image->frame_table = frame_table ? image->bias + frame_table : 0;
    return image->end > image->start;
}

/* The length of the build id among the notes of one segment, or 0. */
static size_t find_build_id(const struct fl_space *space, uint64_t at, const Elf64_Phdr *segment,
                            uint8_t id[static FL_BUILD_ID_BYTES])
{
    uint64_t end = at + segment->p_memsz, padding = segment->p_align == 8 ? 7 : 3;
    struct {
        Elf64_Nhdr header;
        char name[sizeof ELF_NOTE_GNU];
    } note;
    for (int i = 0; i < MOST_NOTES && at + sizeof note <= end; i++) {
        if (!space->read(space->context, at, &note, sizeof note))
            break;
        uint64_t contents = (at + sizeof note.header + note.header.n_namesz + padding) & ~padding;
        size_t size = note.header.n_descsz;
        if (note.header.n_type == NT_GNU_BUILD_ID && size <= FL_BUILD_ID_BYTES &&
            !memcmp(note.name, ELF_NOTE_GNU, sizeof note.name))
            return space->read(space->context, contents, id, size) ? size : 0;
        at = (contents + size + padding) & ~padding;
    }
    return 0;
}

void fl_read_build_id(const struct fl_space *space, const struct fl_image *image,
                      char text[static FL_BUILD_ID_TEXT])
{
    uint8_t id[FL_BUILD_ID_BYTES];
    size_t size = 0;
    Elf64_Phdr segment;
    for (unsigned i = 0; !size && i < image->segment_count; i++)
        if (read_segment(space, image, i, &segment) && segment.p_type == PT_NOTE)
            size = find_build_id(space, image->bias + segment.p_vaddr, &segment, id);
    for (size_t i = 0; i < size; i++) {
        *text++ = "0123456789abcdef"[id[i] >> 4];
        *text++ = "0123456789abcdef"[id[i] & 15];
    }
    *text = 0;
}
