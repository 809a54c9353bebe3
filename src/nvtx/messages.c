#include "nvtx/messages.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/text.h"
#include "recording/ring.h"

enum {
    REPLACEMENT_CHARACTER = 0xFFFD,
    LONGEST_CHARACTER = 4,
};

/* By hand, as wcstombs follows the job's locale. */
const char *fl_nvtx_from_wide(char *out, size_t size, const wchar_t *wide)
{
    static const unsigned char leads[LONGEST_CHARACTER + 1] = { 0, 0, 0xC0, 0xE0, 0xF0 };
    size_t used = 0;
    for (; wide && *wide; wide++) {
        uint32_t point = (uint32_t)*wide;
        if (point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF))
            point = REPLACEMENT_CHARACTER;
        size_t length = 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        if (used + length >= size)
            break;
        for (size_t i = length - 1; i > 0; i--, point >>= 6)
            out[used + i] = (char)(0x80 | (point & 0x3F));
        out[used] = (char)(leads[length] | point);
        used += length;
    }
    out[used] = '\0';
    return out;
}

size_t fl_nvtx_fitting_length(const char *text)
{
    size_t longest = FL_MAX_NAME - 1;
    size_t length = strnlen(text, longest);
    while (length > longest - (LONGEST_CHARACTER - 1) && (text[length] & 0xC0) == 0x80)
        length--;
    return length;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_annotation(const char *text)
{
    static const char *const numbered[] = { ", seq = ", ", op_id = " };
    for (size_t i = 0; i < sizeof numbered / sizeof *numbered; i++) {
        if (fl_starts_with(text, numbered[i]) && is_digit(text[strlen(numbered[i])]))
            return true;
    }
    return fl_starts_with(text, ", sizes = [");
}

size_t fl_nvtx_plain_length(const char *text, size_t length)
{
    const char *end = text + length;
    for (const char *at = text; (at = memchr(at, ',', (size_t)(end - at))); at++) {
        if (at > text && is_annotation(at))
            return (size_t)(at - text);
    }
    return length;
}

size_t fl_nvtx_fold_numbers(char *out, const char *text, size_t length)
{
    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        if (!is_digit(text[i]))
            out[used++] = text[i];
        else if (i == 0 || !is_digit(text[i - 1]))
            out[used++] = '#';
    }
    return used;
}
