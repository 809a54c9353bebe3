#include "base/error.h"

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
    fl_write_all(STDERR_FILENO, line.data, line.len);
    fl_buffer_free(&line);
}
