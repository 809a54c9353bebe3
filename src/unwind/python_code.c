#include "unwind/python_code.h"

enum {
    CODE_HEAD = 200, /* enough for the fields that we read, in every version */
    TEXT_HEAD = 40,
    PIECE = 256,
    LONGEST_LINE_TABLE = 1 << 26,
    MOST_CHARACTERS = sizeof((struct fl_python_location *)0)->file,
};

bool fl_python_read_code(struct fl_python_view view, uint64_t address, struct fl_python_code *code)
{
    const struct fl_python_layout *layout = view.layout;
    unsigned char copy[CODE_HEAD];
    int traceable = layout->code.first_traceable;
    if (!fl_python_read(view, address, 0, copy, fl_max(layout->code.lines, traceable) + 8))
        return false;
    *code = (struct fl_python_code){
        .type = fl_python_word(copy, FL_TYPE_OFFSET),
        .name = fl_python_word(copy, layout->code.name),
        .file = fl_python_word(copy, layout->code.file),
        .lines = fl_python_word(copy, layout->code.lines),
        .first_line = fl_python_int(copy, layout->code.first_line),
        .serial = (uint32_t)fl_python_int(copy, layout->code.serial),
        .prelude_end = traceable < 0 ? -1 : 2 * (int64_t)fl_python_int(copy, traceable),
    };
    return true;
}

/* The contents of a str or bytes, read a piece at a time. */
struct contents {
    const struct fl_space *space;
    uint64_t next, end;
    size_t width; /* of a character */
    size_t at, filled;
    bool failed;
    unsigned char piece[PIECE];
};

static void open_contents(struct contents *contents, struct fl_python_view view, uint64_t start,
                          uint64_t size, size_t width)
{
    contents->space = view.space;
    contents->next = start;
    contents->end = start + size;
    contents->width = width;
    contents->at = contents->filled = 0;
    contents->failed = false;
}

static bool next_piece(struct contents *contents)
{
    size_t size = fl_min(PIECE, (int64_t)(contents->end - contents->next));
    if (!size || contents->failed)
        return false;
    contents->failed =
        !contents->space->read(contents->space->context, contents->next, contents->piece, size);
    contents->next += size;
    contents->at = 0;
    contents->filled = contents->failed ? 0 : size;
    return !contents->failed;
}

static bool has_more(struct contents *contents)
{
    return contents->at < contents->filled || next_piece(contents);
}

static uint32_t next_byte(struct contents *contents)
{
    return has_more(contents) ? contents->piece[contents->at++] : 0;
}

static bool open_text(struct contents *text, struct fl_python_view view, uint64_t address)
{
    unsigned char head[TEXT_HEAD];
    if (!fl_python_read(view, address, 0, head, sizeof head))
        return false;
    uint64_t length = fl_python_word(head, FL_LENGTH_OFFSET);
    unsigned state = head[FL_TEXT_STATE_OFFSET], width = state >> FL_TEXT_WIDTH_SHIFT & 7;
    if (length > INT32_MAX || (width != 1 && width != 2 && width != 4))
        return false;
    uint64_t start =
        address + (state & FL_TEXT_ASCII ? view.layout->text.ascii : view.layout->text.other);
    if (!(state & FL_TEXT_COMPACT) &&
        !fl_python_read(view, address, view.layout->text.other, &start, sizeof start))
        return false;
    uint64_t kept = fl_min((int64_t)length, MOST_CHARACTERS);
    open_contents(text, view, start + (length - kept) * width, kept * width, width);
    return true;
}

static bool open_lines(struct contents *table, struct fl_python_view view, uint64_t address,
                       uint32_t limit)
{
    int64_t size;
    if (!fl_python_read(view, address, FL_LENGTH_OFFSET, &size, sizeof size) || size < 0 ||
        size > LONGEST_LINE_TABLE)
        return false;
    open_contents(table, view, address + FL_BYTES_OFFSET, fl_min(size, limit), 1);
    return true;
}

static size_t encode(uint32_t character, char out[static 4])
{
    /* This is how Python holds the bytes of a path that are not UTF-8. */
    bool escaped = character >= 0xdc80 && character <= 0xdcff;
    if (character < 0x80 || escaped) {
        out[0] = (char)(character ? character : '?');
        return 1;
    }
    size_t size = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, character >>= 6)
        out[i] = (char)(0x80 | (character & 0x3f));
    out[0] = (char)(0xff00 >> size | character);
    return size;
}

static bool read_text(struct fl_python_view view, uint64_t address, char *out, size_t capacity)
{
    struct contents text;
    if (!open_text(&text, view, address))
        return false;
    size_t length = 0;
    while (has_more(&text)) {
        uint32_t character = 0;
        for (size_t i = 0; i < text.width; i++)
            character |= next_byte(&text) << 8 * i;
        if (length + 4 >= capacity) {
            size_t cut = capacity / 4;
            while (cut < length && (out[cut] & 0xc0) == 0x80)
                cut++;
            memmove(out, out + cut, length -= cut);
        }
        length += encode(character, out + length);
    }
    out[length] = '\0';
    return !text.failed;
}

/* Each decoder returns how far the instruction's line is from the first. An instruction that has
 * no line, such as a loop's jump back, gets that of the one before it. */

/* 3.9: pairs of how far the next line's start is, in bytes and in lines. */
static int64_t decode_starts(struct contents *table, int64_t instruction)
{
    int64_t line = 0;
    for (int64_t start = 0; has_more(table) && (start += next_byte(table)) <= instruction;)
        line += (int8_t)next_byte(table);
    return line;
}

/* 3.10: pairs of a range's length and its change of line. */
static int64_t decode_ranges(struct contents *table, int64_t instruction)
{
    int64_t line = 0;
    for (int64_t end = 0; end <= instruction && has_more(table);) {
        end += next_byte(table);
        int8_t change = (int8_t)next_byte(table);
        line += change == INT8_MIN ? 0 : change;
    }
    return line;
}

static int64_t next_signed(struct contents *table)
{
    uint64_t value = 0, byte = 64;
    for (int shift = 0; byte & 64 && shift < 36; shift += 6) {
        byte = next_byte(table);
        value |= (byte & 63) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Since 3.11: entries whose first byte alone has its top bit set, and holds a form and a length. */
static int64_t decode_locations(struct contents *table, int64_t instruction)
{
    enum {
        SAME_LINE = 10,
        NO_COLUMNS = 13,
        LONG = 14
    };
    int64_t line = 0;
    for (int64_t end = 0; end <= instruction && has_more(table);) {
        uint32_t head = next_byte(table), form = head >> 3 & 15;
        if (!(head & 128))
            continue;
        end += 2 * (int64_t)((head & 7) + 1);
        if (form == NO_COLUMNS || form == LONG)
            line += next_signed(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
    }
    return line;
}

bool fl_python_locate(struct fl_python_view view, const struct fl_python_code *code,
                      int32_t instruction, struct fl_python_location *location)
{
    struct contents table;
    if (!read_text(view, code->name, location->function, sizeof location->function) ||
        !read_text(view, code->file, location->file, sizeof location->file) ||
        !open_lines(&table, view, code->lines, UINT32_MAX))
        return false;
    int minor = view.layout->minor;
    int64_t line = code->first_line + (minor == 9    ? decode_starts(&table, instruction)
                                       : minor == 10 ? decode_ranges(&table, instruction)
                                                     : decode_locations(&table, instruction));
    /* A module begins on line 0. */
    location->line = (uint32_t)(line > 0 && line <= INT32_MAX ? line : fl_max(code->first_line, 0));
    location->lines_used = (uint32_t)(table.next - code->lines - FL_BYTES_OFFSET);
    return !table.failed;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static bool absorb(uint64_t *hash, struct contents *contents)
{
    uint64_t sum = mix(*hash, (contents->end - contents->next) * 8 + contents->width);
    while (next_piece(contents)) {
        size_t size = contents->filled, at = 0;
        for (; at + sizeof sum <= size; at += sizeof sum)
            sum = mix(sum, fl_python_word(contents->piece, (int)at));
        uint64_t rest = 0;
        for (; at < size; at++)
            rest = rest << 8 | contents->piece[at];
        sum = mix(sum, rest);
    }
    *hash = sum;
    return !contents->failed;
}

uint64_t fl_python_fingerprint(struct fl_python_view view, const struct fl_python_code *code,
                               uint32_t lines_used)
{
    struct contents contents;
    uint64_t hash = mix(0, (uint32_t)code->first_line);
    bool whole = open_text(&contents, view, code->name) && absorb(&hash, &contents) &&
                 open_text(&contents, view, code->file) && absorb(&hash, &contents) &&
                 open_lines(&contents, view, code->lines, lines_used) && absorb(&hash, &contents);
    return whole ? hash | 1 : 0;
}
