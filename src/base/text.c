#include "base/text.h"

#include <stdio.h>

#include "base/array.h"

size_t fl_utf8_next(const char *text, uint32_t *code_point)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const unsigned char *bytes = (const unsigned char *)text;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t len = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    uint32_t value = bytes[0] & (0x7fU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[len] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return len;
}

static bool acts_on_terminal(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

/* How one character is shown. Returns the bytes of `text` that it took. */
static size_t spell(const char *text, char shown[static 12], size_t *columns)
{
    uint32_t c;
    size_t len = fl_utf8_next(text, &c);
    if (len && (c == '\t' || !acts_on_terminal(c))) {
        *(char *)mempcpy(shown, c == '\t' ? " " : text, len) = 0;
        *columns = 1;
    } else if (c == '\n') {
        *columns = (size_t)snprintf(shown, 12, "\\n");
    } else {
        *columns = (size_t)snprintf(shown, 12, len > 1 ? "\\u%04x" : "\\x%02x", c);
    }
    return len ? len : 1;
}

size_t fl_text_for_terminal(struct fl_buffer *out, const char *text, size_t max_columns)
{
    char shown[12];
    size_t columns, needed = 0, used = 0;
    for (const char *at = text; *at && needed <= max_columns; needed += columns)
        at += spell(at, shown, &columns);
    size_t dots = needed > max_columns && max_columns >= 3 ? 3 : 0;
    while (*text) {
        text += spell(text, shown, &columns);
        if (used + columns + dots > max_columns)
            break;
        fl_buffer_puts(out, shown);
        used += columns;
    }
    fl_buffer_append(out, "...", dots);
    return used + dots;
}

void fl_text_for_json(struct fl_buffer *out, const char *text)
{
    fl_buffer_byte(out, '"');
    while (*text) {
        size_t len = 0;
        while (text[len] >= ' ' && text[len] <= '~' && text[len] != '"' && text[len] != '\\')
            len++;
        uint32_t c = ' ';
        len = len ? len : fl_utf8_next(text, &c);
        if (!len)
            fl_buffer_puts(out, "\\ufffd");
        else if (c == '"' || c == '\\')
            fl_buffer_printf(out, "\\%c", (char)c);
        else if (acts_on_terminal(c))
            fl_buffer_printf(out, "\\u%04x", c);
        else
            fl_buffer_append(out, text, len);
        text += len ? len : 1;
    }
    fl_buffer_byte(out, '"');
}

void fl_text_for_shell(struct fl_buffer *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "_@%+=:,./-";
    if (*word && !word[strspn(word, plain)]) {
        fl_buffer_puts(out, word);
        return;
    }
    fl_buffer_byte(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            fl_buffer_puts(out, "'\\''");
        else
            fl_buffer_byte(out, *word);
    }
    fl_buffer_byte(out, '\'');
}

/* The first source file among a compiler's arguments, or NULL. */
static const char *find_source(const char *command)
{
    static const char *const endings[] = {
        ".c", ".cc", ".cpp", ".cxx", ".cu", ".f", ".f90", ".rs"
    };
    for (const char *word = strchr(command, ' '); word; word = strchr(word, ' ')) {
        size_t len = strcspn(++word, " ");
        const char *dot = *word == '-' ? NULL : memrchr(word, '.', len);
        for (size_t i = 0; dot && i < FL_COUNT(endings); i++)
            if (dot + strlen(endings[i]) == word + len &&
                strncasecmp(dot, endings[i], strlen(endings[i])) == 0)
                return word;
    }
    return NULL;
}

/* All compilers of a build begin alike, and the file that tells them apart would be cut off. */
static void keep_source(struct fl_buffer *command, size_t columns)
{
    const char *text = fl_buffer_text(command), *source = find_source(text);
    const char *end = source ? source + strcspn(source, " ") : text;
    if (command->len <= columns || (size_t)(end - text) + strlen("...") <= columns || !source)
        return;
    const char *slash = memrchr(source, '/', (size_t)(end - source));
    source = slash ? slash + 1 : source;
    struct fl_buffer kept = { 0 };
    fl_buffer_printf(&kept, "%.*s ... %.*s", (int)strcspn(text, " "), text, (int)(end - source),
                     source);
    fl_buffer_free(command);
    *command = kept;
}

void fl_short_command(struct fl_buffer *out, const char *command, size_t columns)
{
    struct fl_buffer shortened = { 0 };
    bool fits = strlen(command) <= columns;
    for (const char *word = command; *word;) {
        size_t len = strcspn(word, " ");
        const char *slash = !fits && word[0] == '/' ? memrchr(word, '/', len - 1) : NULL;
        const char *from = slash ? slash + 1 : word;
        word += len + (word[len] == ' ');
        fl_buffer_append(&shortened, from, (size_t)(word - from));
    }
    keep_source(&shortened, columns);
    fl_text_for_terminal(out, fl_buffer_text(&shortened), columns);
    fl_buffer_free(&shortened);
}
