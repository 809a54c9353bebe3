#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

static void new_line(struct fl_json *json)
{
    if (!json->compact)
        fl_buffer_printf(json->out, "\n%*s", 2 * json->depth, "");
}

static void begin_value(struct fl_json *json, const char *key)
{
    if (json->follows_value)
        fl_buffer_byte(json->out, ',');
    if (json->depth)
        new_line(json);
    if (key) {
        fl_text_for_json(json->out, key);
        fl_buffer_puts(json->out, json->compact ? ":" : ": ");
    }
    json->follows_value = true;
}

void fl_json_open(struct fl_json *json, const char *key, char bracket)
{
    begin_value(json, key);
    fl_buffer_byte(json->out, bracket);
    json->depth++;
    json->follows_value = false;
}

void fl_json_close(struct fl_json *json, char bracket)
{
    json->depth--;
    if (json->follows_value)
        new_line(json);
    fl_buffer_byte(json->out, bracket);
    json->follows_value = true;
}

void fl_json_text(struct fl_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        fl_text_for_json(json->out, text);
    else
        fl_buffer_puts(json->out, "null");
}

/* With zeros in front up to `width`. A page has millions, for which printf is too slow. */
static void put_digits(struct fl_buffer *out, int64_t size, int width)
{
    char digits[20], *end = digits + sizeof digits, *at = end;
    for (; size || end - at < width; size /= 10)
        *--at = (char)('0' + size % 10);
    fl_buffer_append(out, at, (size_t)(end - at));
}

/* Returns its size. */
static int64_t put_sign(struct fl_buffer *out, int64_t value)
{
    if (value < 0)
        fl_buffer_byte(out, '-');
    return value < 0 ? -value : value;
}

void fl_json_integer(struct fl_json *json, const char *key, int64_t value)
{
    begin_value(json, key);
    if (value == FL_UNKNOWN)
        fl_buffer_puts(json->out, "null");
    else
        put_digits(json->out, put_sign(json->out, value), 1);
}

void fl_json_seconds(struct fl_json *json, const char *key, int64_t nanoseconds)
{
    begin_value(json, key);
    if (nanoseconds == FL_UNKNOWN) {
        fl_buffer_puts(json->out, "null");
        return;
    }
    int64_t size = put_sign(json->out, nanoseconds);
    bool fine = size % FL_MICROSECOND != 0;
    put_digits(json->out, size / FL_SECOND, 1);
    fl_buffer_byte(json->out, '.');
    put_digits(json->out, size % FL_SECOND / (fine ? 1 : FL_MICROSECOND), fine ? 9 : 6);
}

void fl_json_real(struct fl_json *json, const char *key, double value)
{
    char text[32] = "null";
    for (int digits = 15; isfinite(value) && digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    for (char *comma; (comma = strchr(text, ','));) /* the locale's decimal point */
        *comma = '.';
    begin_value(json, key);
    fl_buffer_puts(json->out, text);
}

void fl_json_flag(struct fl_json *json, const char *key, bool value)
{
    begin_value(json, key);
    fl_buffer_puts(json->out, value ? "true" : "false");
}
