/* A growing run of bytes. Start with `{ 0 }`. Running out of memory sets `failed` and makes
 * later appends do nothing, so callers check once at the end. */
#ifndef FL_BUFFER_H
#define FL_BUFFER_H
#include <stdbool.h>
#include <stddef.h>

struct fl_buffer {
    char *data; /* a NUL always follows the last byte */
    size_t len, capacity;
    bool failed;
};

/* Room for `len` more bytes, or NULL. Fill some, then call fl_buffer_advance. */
char *fl_buffer_room(struct fl_buffer *buffer, size_t len);
void fl_buffer_advance(struct fl_buffer *buffer, size_t len);

void fl_buffer_append(struct fl_buffer *buffer, const void *bytes, size_t len);
void fl_buffer_byte(struct fl_buffer *buffer, char byte);
void fl_buffer_puts(struct fl_buffer *buffer, const char *text);
__attribute__((format(printf, 2, 3))) void fl_buffer_printf(struct fl_buffer *buffer,
                                                            const char *format, ...);

/* The contents as a string; never NULL. */
const char *fl_buffer_text(const struct fl_buffer *buffer);
/* Empties the buffer and forgets a failure, keeping its memory. */
void fl_buffer_clear(struct fl_buffer *buffer);
void fl_buffer_free(struct fl_buffer *buffer);
#endif
