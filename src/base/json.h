/* Writes JSON. `key` is NULL for the outermost value and inside arrays. FL_UNKNOWN and
 * NULL become null. */
#ifndef FL_JSON_H
#define FL_JSON_H
#include <stdint.h>

#include "base/buffer.h"

struct fl_json {
    struct fl_buffer *out;
    int depth;
    bool follows_value;
    bool compact; /* on one line, with no spaces */
};

/* `bracket` is '{' or '[', and then '}' or ']'. */
void fl_json_open(struct fl_json *json, const char *key, char bracket);
void fl_json_close(struct fl_json *json, char bracket);

void fl_json_text(struct fl_json *json, const char *key, const char *text);
void fl_json_integer(struct fl_json *json, const char *key, int64_t value);
void fl_json_seconds(struct fl_json *json, const char *key, int64_t nanoseconds);
/* Infinities and NaN become null. */
void fl_json_real(struct fl_json *json, const char *key, double value);
void fl_json_flag(struct fl_json *json, const char *key, bool value);
#endif
