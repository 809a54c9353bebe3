/* Keeps users' text from acting as anything but text. */
#ifndef FL_TEXT_H
#define FL_TEXT_H
#include <stdint.h>
#include <string.h>

#include "base/buffer.h"

/* Decodes one character of a string. Its length in bytes, or 0 if it is not valid UTF-8. */
size_t fl_utf8_next(const char *text, uint32_t *code_point);

/* Appends `text` with control characters, direction overrides and invalid bytes spelled out,
 * cut to `max_columns` with "...". Returns the columns used. */
size_t fl_text_for_terminal(struct fl_buffer *out, const char *text, size_t max_columns);

/* Appends a command, safe for a terminal. If it is too long, the folders of its paths go first. */
void fl_short_command(struct fl_buffer *out, const char *command, size_t columns);

/* Appends a quoted JSON string. Invalid bytes become U+FFFD. */
void fl_text_for_json(struct fl_buffer *out, const char *text);

/* Appends one word, quoted if a shell would not read it as it is. */
void fl_text_for_shell(struct fl_buffer *out, const char *word);

static inline bool fl_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline const char *fl_text_or_null(const char *text)
{
    return text && *text ? text : NULL;
}

static inline bool fl_ends_with(const char *text, const char *end)
{
    size_t len = strlen(text), end_len = strlen(end);
    return len >= end_len && strcmp(text + len - end_len, end) == 0;
}

/* What follows the last slash; all of a path without one. */
static inline const char *fl_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
#endif
