#include "base/secret_patterns.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"

static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* A run of letters, digits and "_-." within a line. */
struct word {
    struct fl_slice line;
    size_t start, end;
};

/* Tokens that announce themselves. `run` letters and digits in a row must follow the prefix, which
 * tells them from names such as hf_hub_download; 0 leaves it to the length. */
static const struct shape {
    const char *prefix;
    size_t min_len, run;
} shapes[] = {
    { "hf_", 23, 20 },     { "ghp_", 24, 20 },     { "gho_", 24, 20 },       { "ghu_", 24, 20 },
    { "ghs_", 24, 20 },    { "ghr_", 24, 20 },     { "github_pat_", 31, 0 }, { "glpat-", 26, 0 },
    { "sk-", 23, 16 },     { "sk-ant-", 30, 0 },   { "sk-proj-", 30, 0 },    { "sk_live_", 24, 16 },
    { "AKIA", 20, 16 },    { "ASIA", 20, 16 },     { "AIza", 35, 0 },        { "xoxa-", 20, 0 },
    { "xoxb-", 20, 0 },    { "xoxp-", 20, 0 },     { "xoxr-", 20, 0 },       { "xoxs-", 20, 0 },
    { "xoxc-", 20, 0 },    { "xoxe-", 20, 0 },     { "xoxo-", 20, 0 },       { "eyJ", 30, 0 },
    { "pypi-AgE", 40, 0 }, { "wandb_v1_", 40, 0 }, { "npm_", 40, 36 },       { "ya29.", 30, 0 },
};
enum {
    SHORTEST_SHAPE = 20,
    SHAPE_WINDOW = 64, /* enough to tell a shape, and a bound on the work for endless words */
};

static bool is_word_byte(char byte)
{
    return (unsigned)((byte | 0x20) - 'a') < 26 || (unsigned)(byte - '0') < 10 || byte == '_' ||
           byte == '-' || byte == '.';
}

static bool is_one_of(char byte, const char *set)
{
    for (; *set; set++)
        if (*set == byte)
            return true;
    return false;
}

/* NUL outside the line, on either side. */
static char byte_at(struct fl_slice line, size_t at)
{
    return (char)(at < line.len ? line.text[at] : 0);
}

static struct fl_slice part(struct fl_slice line, size_t start, size_t end)
{
    return (struct fl_slice){ line.text + start, end - start };
}

static bool has_at(struct fl_slice line, size_t at, const char *text)
{
    for (; *text; text++, at++)
        if (byte_at(line, at) != *text)
            return false;
    return true;
}

static size_t skip_all(struct fl_slice line, size_t at, const char *set)
{
    while (at < line.len && is_one_of(line.text[at], set))
        at++;
    return at;
}

static size_t skip_until(struct fl_slice line, size_t at, const char *set)
{
    while (at < line.len && !is_one_of(line.text[at], set))
        at++;
    return at;
}

static size_t word_end(struct fl_slice line, size_t at)
{
    while (at < line.len && is_word_byte(line.text[at]))
        at++;
    return at;
}

/* Tells generated text from an ordinary word. */
static bool looks_generated(struct fl_slice value)
{
    return value.len >= 16 || (value.len >= 6 && skip_until(value, 0, "0123456789") < value.len);
}

static bool has_run(struct fl_slice text, size_t wanted)
{
    size_t run = 0;
    for (size_t i = 0; i < text.len && run < wanted; i++)
        run = isalnum((unsigned char)text.text[i]) ? run + 1 : 0;
    return run >= wanted;
}

static bool has_shape(struct fl_slice token)
{
    for (size_t i = 0; i < FL_COUNT(shapes); i++) {
        const struct shape *shape = &shapes[i];
        if (token.len >= shape->min_len && has_at(token, 0, shape->prefix) &&
            has_run(part(token, strlen(shape->prefix), token.len), shape->run))
            return true;
    }
    return false;
}

static bool match_shape(struct word word, struct fl_secret_match *match)
{
    const char *text = word.line.text;
    for (size_t at = word.start; at + SHORTEST_SHAPE <= word.end; at++) {
        bool starts_part = at == word.start || is_one_of(text[at - 1], "_-.");
        if (starts_part && has_shape(part(word.line, at, fl_min(word.end, at + SHAPE_WINDOW)))) {
            match->start = at;
            match->end = word.end;
            return true;
        }
    }
    return false;
}

/* scheme://user:password@host. A password may hold a bare "@", so the last one counts. */
static bool match_url(struct word scheme, struct fl_secret_match *match)
{
    size_t start = scheme.end + strlen("://");
    size_t end = skip_until(scheme.line, start, "/ \t\n\"");
    const char *at_sign = memrchr(scheme.line.text + start, '@', end - start);
    if (!at_sign)
        return false;
    match->end = (size_t)(at_sign - scheme.line.text);
    size_t colon = skip_until(scheme.line, start, ":@");
    bool has_password = byte_at(scheme.line, colon) == ':';
    match->start = has_password ? colon + 1 : start;
    return has_password ? match->start < match->end : match->end - start >= SHORTEST_SHAPE;
}

/* Sets the match to the value at `at`: what is in quotes, or else up to one of `stops`. */
static struct fl_slice take_value(struct fl_slice line, size_t at, const char *stops,
                                  struct fl_secret_match *match)
{
    bool escaped = byte_at(line, at) == '\\';
    size_t quote_at = at + (escaped || byte_at(line, at) == 'b');
    char quote = byte_at(line, quote_at);
    size_t end;
    if (is_one_of(quote, "\"'")) {
        at = quote_at + 1;
        for (end = at; end < line.len && line.text[end] != quote; end++)
            if (!escaped && line.text[end] == '\\' && end + 1 < line.len)
                end++;
        if (escaped && end > at && line.text[end - 1] == '\\')
            end--;
    } else {
        end = skip_until(line, at, stops);
        while (end > at && is_one_of(line.text[end - 1], ",;)]}\\"))
            end--;
    }
    match->start = at;
    match->end = end;
    return part(line, at, end);
}

static bool match_value(struct fl_slice line, size_t at, enum fl_credential kind, const char *stops,
                        struct fl_secret_match *match)
{
    struct fl_slice value = take_value(line, at, stops, match);
    if (kind == FL_CREDENTIAL_AUTHORIZATION) {
        size_t scheme_end = word_end(line, match->start);
        if (byte_at(line, scheme_end) == ' ' &&
            fl_word_among(part(line, match->start, scheme_end),
                          FL_WORDS("bearer", "basic", "token", "apikey", "negotiate")))
            value = take_value(line, skip_all(line, scheme_end, " "), stops, match);
    }
    return fl_credential_value(kind, value);
}

#define VALUE_STOPS " \t\n\"'"

static bool match_query_parameter(struct word name, struct fl_secret_match *match)
{
    struct fl_slice text = part(name.line, name.start, name.end);
    bool signs = fl_word_among(
        text, FL_WORDS("key", "sig", "signature", "x-amz-signature", "x-goog-signature", "auth"));
    return match_value(name.line, name.end + 1,
                       signs ? FL_CREDENTIAL_PASSWORD : fl_credential_named(text), VALUE_STOPS "&#",
                       match);
}

/* NAME=VALUE, NAME: VALUE, "NAME": "VALUE" and the like. */
static bool match_assignment(struct word name, size_t sign_at, struct fl_secret_match *match)
{
    struct fl_slice line = name.line;
    char sign = line.text[sign_at];
    struct fl_slice text = part(line, name.start, name.end);
    enum fl_credential kind = fl_credential_named(text);
    if (!kind || byte_at(line, sign_at + 1) == sign) /* a comparison, or a C++ name */
        return false;
    if (kind == FL_CREDENTIAL_TOKEN && name.start >= 4 && has_at(line, name.start - 4, "per "))
        return false;
    bool tight = sign == '=' && sign_at == name.end; /* in a shell, "TOKEN= cmd" has no value */
    size_t at = tight ? sign_at + 1 : skip_all(line, sign_at + 1, " \t");
    bool header = kind == FL_CREDENTIAL_COOKIE && sign == ':';
    if (!match_value(line, at, kind, header ? "\n\"'" : VALUE_STOPS, match))
        return false;
    struct fl_slice value = part(line, match->start, match->end);
    if (sign == '=' && !tight && match->start == at && byte_at(line, word_end(line, at)) == '(')
        return false; /* a call, in a traceback's line of source */
    return sign == '=' || !fl_word_among(text, FL_WORDS("token")) || looks_generated(value);
}

/* --NAME VALUE, also as Python prints a list of arguments. */
static bool match_option(struct word option, struct fl_secret_match *match)
{
    struct fl_slice line = option.line;
    size_t at = option.end;
    if (is_one_of(byte_at(line, at), "\"'") && byte_at(line, at + 1) == ',')
        at += 2;
    at = skip_all(line, at, " \t");
    return at > option.end && byte_at(line, at) != '-' &&
           match_value(line, at, fl_credential_named(part(line, option.start, option.end)),
                       VALUE_STOPS, match);
}

/* "Basic" is an ordinary word too, so its value must decode to printable "user:password". */
static bool is_basic_credential(struct fl_slice value)
{
    bool has_colon = false;
    unsigned bits = 0;
    unsigned bit_count = 0;
    for (size_t i = 0; i < value.len && value.text[i] != '='; i++) {
        const char *digit = memchr(base64, value.text[i], sizeof base64 - 1);
        if (!digit)
            return false;
        bits = (bits & 0xff) << 6 | (unsigned)(digit - base64);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            int byte = (int)(bits >> bit_count & 0xff);
            if (!isprint(byte))
                return false;
            has_colon |= byte == ':';
        }
    }
    return has_colon && value.len >= 8;
}

static bool match_wandb_login(struct fl_slice line, size_t at, struct fl_secret_match *match)
{
    if (!has_at(line, at, "login "))
        return false;
    do
        at = skip_all(line, skip_until(line, at, " "), " ");
    while (byte_at(line, at) == '-');
    return looks_generated(take_value(line, at, VALUE_STOPS "&|", match));
}

/* A private key whose body follows on the same line, as in JSON. */
static bool match_private_key(struct word begin, struct fl_secret_match *match)
{
    static const char title[] = "PRIVATE KEY";
    struct fl_slice line = begin.line;
    size_t dashes = skip_until(line, begin.end, "-");
    if (!memmem(line.text + begin.end, dashes - begin.end, title, sizeof title - 1))
        return false;
    match->start = skip_all(line, dashes, "-");
    const char *end = memmem(line.text + match->start, line.len - match->start, "-----END", 8);
    match->end = end ? (size_t)(end - line.text) : line.len;
    return match->end - match->start >= SHORTEST_SHAPE;
}

/* A word that a space and a secret follow. */
static bool match_keyword(struct word word, struct fl_secret_match *match)
{
    struct fl_slice line = word.line;
    size_t at = word.end + 1;
    switch (line.text[word.start]) {
    case 'B':
    case 'b':
        if (has_at(line, word.start + 1, "earer "))
            return looks_generated(take_value(line, at, VALUE_STOPS, match));
        return has_at(line, word.start + 1, "asic ") &&
               is_basic_credential(take_value(line, at, VALUE_STOPS, match));
    case 'w':
        return has_at(line, word.start, "wandb ") && match_wandb_login(line, at, match);
    case '-':
        return has_at(line, word.start, "-----BEGIN ") && match_private_key(word, match);
    default:
        return false;
    }
}

static bool match_after_word(struct word word, struct fl_secret_match *match)
{
    struct fl_slice line = word.line;
    char next = byte_at(line, word.end);
    if (has_at(line, word.end, "://"))
        return match_url(word, match);
    if (next == '=' && is_one_of(byte_at(line, word.start - 1), "?&"))
        return match_query_parameter(word, match);
    if (next == ' ' && match_keyword(word, match))
        return true;
    size_t sign_at = skip_all(line, skip_all(line, word.end, "\\\"']"), " \t");
    if (is_one_of(byte_at(line, sign_at), "=:"))
        return match_assignment(word, sign_at, match);
    return line.text[word.start] == '-' && match_option(word, match);
}

bool fl_secret_find(struct fl_slice line, size_t from, struct fl_secret_match *match)
{
    for (size_t at = from; at < line.len; at++) {
        if (!is_word_byte(line.text[at]))
            continue;
        struct word word = { line, at, word_end(line, at) };
        match->clue = at;
        if (word.end - at >= 2 && (match_shape(word, match) || match_after_word(word, match)))
            return true;
        at = word.end;
    }
    return false;
}

size_t fl_secret_unfinished(struct fl_slice line)
{
    size_t start = line.len;
    while (start > 0 && !is_one_of(line.text[start - 1], "/ \t\"'"))
        start--;
    if (start >= 3 && has_at(line, start - 3, "://") && skip_until(line, start, ":") < line.len)
        return start;
    for (start = line.len; start > 0 && is_word_byte(line.text[start - 1]);)
        start--;
    for (size_t i = 0; i < FL_COUNT(shapes); i++)
        if (has_at(line, start, shapes[i].prefix))
            return start;
    return line.len;
}
