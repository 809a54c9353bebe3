#include "views/top/frame.h"

#include <langinfo.h>
#include <locale.h>
#include <wchar.h>

#include "base/text.h"

enum {
    LONGEST_TEXT = 4 * FL_WIDEST
};

static bool has_utf8(const char *locale)
{
    return setlocale(LC_CTYPE, locale) && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

bool fl_use_unicode(const struct fl_screen *screen)
{
    return screen->unicode && (has_utf8("") || has_utf8("C.UTF-8") || has_utf8("en_US.UTF-8"));
}

/* Of escaped text. Returns the bytes of one character; -1 columns if the screen can't show it. */
static size_t next_character(const struct fl_frame_text *frame, const char *text, int *columns)
{
    uint32_t c;
    size_t len = fl_utf8_next(text, &c);
    *columns = c < 0x80 ? 1 : frame->screen.unicode ? wcwidth((wchar_t)c) : -1;
    return len ? len : 1;
}

/* How many bytes of escaped text fit in *columns, which become those that they take. */
static size_t fitting(const struct fl_frame_text *frame, const char *text, size_t *columns)
{
    size_t bytes = 0, used = 0;
    while (text[bytes]) {
        int width;
        size_t len = next_character(frame, text + bytes, &width);
        size_t taken = width < 0 ? 1 : (size_t)width;
        if (used + taken > *columns)
            break;
        used += taken;
        bytes += len;
    }
    *columns = used;
    return bytes;
}

size_t fl_frame_measure(const struct fl_frame_text *frame, const char *text)
{
    struct fl_buffer safe = { 0 };
    size_t columns = SIZE_MAX;
    fl_text_for_terminal(&safe, text, LONGEST_TEXT);
    fitting(frame, fl_buffer_text(&safe), &columns);
    fl_buffer_free(&safe);
    return columns;
}

static void put_safe(struct fl_frame_text *frame, enum fl_style style, const char *text,
                     size_t most)
{
    size_t room = frame->screen.width - frame->column;
    most = most < room ? most : room;
    if (frame->line >= frame->screen.height || !most || !*text)
        return;
    size_t columns = most, bytes = fitting(frame, text, &columns);
    bool cut = text[bytes] != '\0';
    if (cut) {
        columns = most - 1;
        bytes = fitting(frame, text, &columns);
    }
    fl_buffer_byte(&frame->text, (char)style);
    for (size_t at = 0, len; at < bytes; at += len) {
        int width;
        len = next_character(frame, text + at, &width);
        fl_buffer_append(&frame->text, width < 0 ? "?" : text + at, width < 0 ? 1 : len);
    }
    fl_buffer_puts(&frame->text, !cut ? "" : frame->screen.unicode ? "…" : "~");
    frame->column += columns + cut;
}

void fl_frame_put(struct fl_frame_text *frame, enum fl_style style, const char *text, size_t most)
{
    struct fl_buffer safe = { 0 };
    fl_text_for_terminal(&safe, text, LONGEST_TEXT);
    put_safe(frame, style, fl_buffer_text(&safe), most);
    frame->text.failed |= safe.failed;
    fl_buffer_free(&safe);
}

void fl_frame_wrap(struct fl_frame_text *frame, enum fl_style style, const char *text, size_t lines)
{
    struct fl_buffer safe = { 0 };
    fl_text_for_terminal(&safe, text, LONGEST_TEXT);
    size_t indent = frame->column;
    for (char *rest = safe.data; rest; lines--) {
        size_t columns = frame->screen.width - frame->column;
        size_t bytes = fitting(frame, rest, &columns);
        char *space = lines > 1 && rest[bytes] ? memrchr(rest, ' ', bytes + 1) : NULL;
        if (space)
            *space = '\0';
        put_safe(frame, style, rest, SIZE_MAX);
        rest = space ? space + 1 : NULL;
        if (rest) {
            fl_frame_end_line(frame);
            fl_frame_pad(frame, FL_STYLE_PLAIN, indent);
        }
    }
    fl_frame_end_line(frame);
    frame->text.failed |= safe.failed;
    fl_buffer_free(&safe);
}

void fl_frame_pad(struct fl_frame_text *frame, enum fl_style style, size_t column)
{
    column = column < frame->screen.width ? column : frame->screen.width;
    if (frame->line >= frame->screen.height || column <= frame->column)
        return;
    fl_buffer_printf(&frame->text, "%c%*s", style, (int)(column - frame->column), "");
    frame->column = column;
}

void fl_frame_end_line(struct fl_frame_text *frame)
{
    if (frame->line++ < frame->screen.height)
        fl_buffer_byte(&frame->text, '\n');
    frame->column = 0;
}

void fl_frame_print(const struct fl_frame_text *frame, struct fl_buffer *out)
{
    static const char *const codes[FL_STYLES] = {
        [FL_STYLE_PLAIN] = "",       [FL_STYLE_STRONG] = ";1",  [FL_STYLE_FAINT] = ";2",
        [FL_STYLE_BAR] = ";1",       [FL_STYLE_GOOD] = ";32",   [FL_STYLE_WARNING] = ";33",
        [FL_STYLE_DANGER] = ";1;31", [FL_STYLE_ACCENT] = ";36",
    };
    size_t spaces = 0, style = FL_STYLE_PLAIN, shown = FL_STYLE_PLAIN;
    for (const char *at = fl_buffer_text(&frame->text); *at; at++) {
        unsigned char byte = (unsigned char)*at;
        style = byte < FL_STYLES ? byte : byte == '\n' ? FL_STYLE_PLAIN : style;
        spaces = byte == '\n' ? 0 : spaces + (byte == ' ');
        if (byte < FL_STYLES || byte == ' ')
            continue;
        fl_buffer_printf(out, "%*s", (int)spaces, "");
        if (frame->screen.color && style != shown)
            fl_buffer_printf(out, "\033[0%sm", codes[style]);
        fl_buffer_byte(out, *at);
        spaces = 0;
        shown = style;
    }
    out->failed |= frame->text.failed;
}
