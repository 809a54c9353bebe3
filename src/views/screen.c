#include "views/screen.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/array.h"
#include "base/text.h"

enum {
    USUAL_WIDTH = 80,
    USUAL_HEIGHT = 40,
    WIDEST_PROSE = 100,
};

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int64_t dimension(const char *variable, int64_t measured, int64_t usual)
{
    const char *text = setting(variable);
    int64_t stated = text ? strtoll(text, NULL, 10) : 0;
    if (stated > 0)
        return stated;
    return measured ? measured : usual;
}

/* Goes by the locale's name, since containers often name one that is not installed. */
static bool locale_is_utf8(void)
{
    static const char *const variables[] = { "LC_ALL", "LC_CTYPE", "LANG" };
    for (size_t i = 0; i < FL_COUNT(variables); i++) {
        const char *locale = setting(variables[i]);
        if (locale)
            return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
    }
    return false;
}

struct fl_screen fl_screen_of(int fd)
{
    struct winsize size = { 0 };
    ioctl(fd, TIOCGWINSZ, &size);
    int64_t width = dimension("COLUMNS", size.ws_col, USUAL_WIDTH);
    const char *type = setting("TERM");
    return (struct fl_screen){
        .width = (size_t)fl_min(fl_max(width, FL_NARROWEST), FL_WIDEST),
        .height = (size_t)dimension("LINES", size.ws_row, USUAL_HEIGHT),
        .color = isatty(fd) && !setting("NO_COLOR") && type && strcmp(type, "dumb") != 0,
        .unicode = locale_is_utf8(),
    };
}

size_t fl_prose_width(int fd)
{
    size_t width = fl_screen_of(fd).width;
    return width < WIDEST_PROSE ? width : WIDEST_PROSE;
}

void fl_wrap(struct fl_buffer *out, const char *text, size_t indent, size_t width)
{
    struct fl_buffer word = { 0 }, shown = { 0 };
    size_t column = indent;
    while (*text) {
        size_t len = strcspn(text, " \n");
        fl_buffer_clear(&word);
        fl_buffer_clear(&shown);
        fl_buffer_append(&word, text, len);
        size_t columns = fl_text_for_terminal(&shown, fl_buffer_text(&word), SIZE_MAX);
        if (column > indent && column + 1 + columns > width) {
            fl_buffer_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        fl_buffer_printf(out, "%s%s", column > indent ? " " : "", fl_buffer_text(&shown));
        out->failed |= word.failed || shown.failed;
        column += columns + (column > indent);
        text += len;
        if (*text == '\n') {
            fl_buffer_printf(out, "\n\n%*s", (int)indent, "");
            column = indent;
        }
        text += strspn(text, " \n");
    }
    fl_buffer_byte(out, '\n');
    fl_buffer_free(&word);
    fl_buffer_free(&shown);
}
