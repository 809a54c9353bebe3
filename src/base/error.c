#include "base/error.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

int fl_fail(struct fl_error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return code;
}

/* Running out of memory is one of the things to be said. */
static void say_without_memory(const char *message)
{
    char line[PIPE_BUF];
    int len = snprintf(line, sizeof line, "floodline: %s\n", message);
    for (int i = 0; i < len - 1; i++)
        if (line[i] < ' ' || line[i] > '~')
            line[i] = '?';
    fl_write_all(STDERR_FILENO, line, (size_t)len);
}

void fl_say(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct fl_buffer line = { 0 };
    fl_buffer_puts(&line, "floodline: ");
    fl_text_for_terminal(&line, message, sizeof message);
    fl_buffer_byte(&line, '\n');
    if (line.failed)
        say_without_memory(message);
    else
        fl_write_all(STDERR_FILENO, line.data, line.len);
    fl_buffer_free(&line);
}
