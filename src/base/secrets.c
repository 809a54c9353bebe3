#include "base/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/secret_patterns.h"

#define MASK "***"
#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

enum {
    MIN_VALUE_LEN = 6,    /* shorter ones would mask ordinary text */
    MAX_VALUE_LEN = 2048, /* longer ones are remembered in pieces */
    MIN_NUMBER_LEN = 12,
    UNPRINTED_BITS = 24,
};

static struct fl_slice slice_of(const char *text)
{
    return (struct fl_slice){ text, strlen(text) };
}

static uint32_t opening_bit(const char *text)
{
    return UINT32_C(1) << ((unsigned char)text[1] % 32);
}

/* A key in base64 may start with a slash too, but is long and mixes cases and digits. */
static bool is_path(const char *value)
{
    if (value[0] == '/')
        return strlen(value) < 32 || strpbrk(value, "._-") || !strpbrk(value, "0123456789+") ||
               !strpbrk(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return !strncmp(value, "./", 2) || !strncmp(value, "../", 3) || !strncmp(value, "~/", 2);
}

static bool worth_remembering(const struct fl_secrets *secrets, const char *value)
{
    size_t len = strlen(value);
    bool short_number = len < MIN_NUMBER_LEN && strspn(value, "0123456789.-") == len;
    /* The first and last lines of a PEM key are how other keys are recognised. */
    if (len < MIN_VALUE_LEN || short_number || is_path(value) || !strncmp(value, "-----", 5) ||
        fl_word_among(slice_of(value), FL_WORDS("enabled", "disabled", "default", "required")))
        return false;
    for (size_t i = 0; i < secrets->count; i++)
        if (!strcmp(secrets->values[i], value))
            return false;
    return true;
}

static uint64_t hash_on(uint64_t hash, char next)
{
    return (hash + (unsigned char)next) * HASH_FACTOR;
}

static struct fl_secret_print print_of(const char *value)
{
    uint64_t hash = 0;
    uint32_t len = 0;
    while (value[len])
        hash = hash_on(hash, value[len++]);
    return (struct fl_secret_print){ len, hash >> UNPRINTED_BITS };
}

void fl_secret_prints_add(struct fl_secret_prints *prints, struct fl_secret_print print)
{
    size_t count = prints->count;
    for (size_t i = 0; i < count; i++)
        if (prints->items[i].len == print.len && prints->items[i].hash == print.hash)
            return;
    if (count < FL_MAX_SECRETS) {
        prints->items[count] = print;
        prints->count = count + 1;
    }
}

static void remember_piece(struct fl_secrets *secrets, const char *text, size_t len)
{
    if (secrets->count >= FL_MAX_SECRETS)
        return;
    char *value = strndup(text, len);
    bool worth = !value || worth_remembering(secrets, value);
    if (!value || !worth || !FL_RESERVE(secrets->values, secrets->capacity, secrets->count + 1)) {
        secrets->forgot |= worth;
        free(value);
        return;
    }
    secrets->values[secrets->count++] = value;
    secrets->openings[(unsigned char)value[0]] |= opening_bit(value);
    if (secrets->published)
        fl_secret_prints_add(secrets->published, print_of(value));
}

/* Output is masked line by line, so each line of a value is remembered by itself. */
static void remember(struct fl_secrets *secrets, struct fl_slice value)
{
    size_t start = 0;
    for (size_t at = 0; at <= value.len; at++) {
        bool line_ends = at == value.len || value.text[at] == '\n' || value.text[at] == '\r';
        if (line_ends || (at - start >= MAX_VALUE_LEN && value.len - at >= MIN_NUMBER_LEN)) {
            remember_piece(secrets, value.text + start, at - start);
            start = at + line_ends;
        }
    }
}

static void remember_matches(struct fl_secrets *secrets, struct fl_slice text)
{
    struct fl_secret_match match = { 0 };
    while (fl_secret_find(text, match.end, &match))
        remember(secrets, (struct fl_slice){ text.text + match.start, match.end - match.start });
}

/* Rolls a window of the print's length over the text. */
static void remember_printed(struct fl_secrets *secrets, struct fl_secret_print print,
                             const char *text)
{
    uint64_t hash = 0, oldest_weight = 1;
    for (size_t end = 1; text[end - 1]; end++) {
        if (end <= print.len)
            oldest_weight *= HASH_FACTOR;
        else
            hash -= (unsigned char)text[end - 1 - print.len] * oldest_weight;
        hash = hash_on(hash, text[end - 1]);
        if (end >= print.len && hash >> UNPRINTED_BITS == print.hash)
            remember_piece(secrets, text + end - print.len, print.len);
    }
}

void fl_secrets_learn_printed(struct fl_secrets *secrets, const char *text)
{
    for (size_t i = 0; secrets->prints && i < secrets->prints->count; i++)
        remember_printed(secrets, secrets->prints->items[i], text);
}

void fl_secrets_learn_variable(struct fl_secrets *secrets, const char *entry)
{
    const char *equals = strchr(entry, '=');
    if (!equals)
        return;
    struct fl_slice name = { entry, (size_t)(equals - entry) };
    struct fl_slice value = slice_of(equals + 1);
    if (fl_credential_value(fl_credential_variable(name), value))
        remember(secrets, value);
    remember_matches(secrets, value);
}

/* Finds the first remembered value at or after `from`; of several there, the longest. */
static bool find_remembered(const struct fl_secrets *secrets, struct fl_slice line, size_t from,
                            struct fl_secret_match *match)
{
    for (size_t at = from; secrets->count > 0 && at + MIN_VALUE_LEN <= line.len; at++) {
        const char *text = line.text + at;
        if (!(secrets->openings[(unsigned char)text[0]] & opening_bit(text)))
            continue;
        size_t longest = 0;
        for (size_t i = 0; i < secrets->count; i++) {
            if (memcmp(secrets->values[i], text, MIN_VALUE_LEN) != 0)
                continue;
            size_t len = strlen(secrets->values[i]);
            if (len > longest && len <= line.len - at && !memcmp(secrets->values[i], text, len))
                longest = len;
        }
        if (longest) {
            *match = (struct fl_secret_match){ at, at, at + longest };
            return true;
        }
    }
    return false;
}

/* Walks both kinds of secret in a line, in the order of their starts. They may overlap. */
struct scan {
    const struct fl_secrets *secrets;
    struct fl_slice line;
    struct fl_secret_match remembered, pattern;
    bool has_remembered, has_pattern;
};

static struct scan start_scan(const struct fl_secrets *secrets, const char *text, size_t len)
{
    struct scan scan = { .secrets = secrets, .line = { text, len } };
    scan.has_remembered = find_remembered(secrets, scan.line, 0, &scan.remembered);
    scan.has_pattern = fl_secret_find(scan.line, 0, &scan.pattern);
    return scan;
}

static bool next_secret(struct scan *scan, struct fl_secret_match *match)
{
    if (scan->has_pattern &&
        (!scan->has_remembered || scan->pattern.start <= scan->remembered.start)) {
        *match = scan->pattern;
        scan->has_pattern = fl_secret_find(scan->line, match->end, &scan->pattern);
        return true;
    }
    if (!scan->has_remembered)
        return false;
    *match = scan->remembered;
    scan->has_remembered =
        find_remembered(scan->secrets, scan->line, match->start + 1, &scan->remembered);
    return true;
}

void fl_secrets_mask(const struct fl_secrets *secrets, const char *text, size_t len,
                     struct fl_buffer *out)
{
    if (secrets->forgot && len) {
        fl_buffer_puts(out, MASK);
        return;
    }
    struct scan scan = start_scan(secrets, text, len);
    struct fl_secret_match match;
    size_t done = 0;
    while (next_secret(&scan, &match)) {
        if (match.start > done || done == 0) {
            fl_buffer_append(out, text + done, match.start - done);
            fl_buffer_puts(out, MASK);
        }
        if (match.end > done)
            done = match.end;
    }
    fl_buffer_append(out, text + done, len - done);
}

size_t fl_secrets_safe_cut(const struct fl_secrets *secrets, const char *text, size_t len,
                           size_t wanted)
{
    struct scan scan = start_scan(secrets, text, len);
    struct fl_secret_match match;
    size_t start = 0; /* of a run of secrets that overlap */
    size_t end = 0;
    while (end <= wanted && next_secret(&scan, &match)) {
        if (match.clue >= end || match.clue < start)
            start = match.clue;
        if (match.end > end)
            end = match.end;
    }
    return start < wanted && wanted < end ? start : wanted;
}

size_t fl_secrets_settled(const struct fl_secrets *secrets, const char *text, size_t len)
{
    size_t settled = fl_secret_unfinished((struct fl_slice){ text, len });
    for (size_t i = 0; i < secrets->count; i++) {
        const char *value = secrets->values[i];
        size_t value_len = strlen(value);
        for (size_t at = len < value_len ? 0 : len - value_len + 1; at < settled; at++)
            if (text[at] == value[0] && !memcmp(text + at, value, len - at))
                settled = at;
    }
    return settled == len ? len : fl_secrets_safe_cut(secrets, text, len, settled);
}

static bool is_wandb_key(char *const *argv, size_t index)
{
    size_t at = index;
    while (at > 0 && argv[at - 1][0] == '-')
        at--;
    return at >= 2 && !strcmp(argv[at - 1], "login") && !strcmp(basename(argv[at - 2]), "wandb") &&
           argv[index][0] != '-' && !strstr(argv[index], "://");
}

/* The end of an argument that is a secret whatever it holds, spaces and quotes too; or NULL. */
static const char *secret_argument(char *const *argv, size_t index)
{
    const char *argument = argv[index];
    const char *before = index > 0 ? argv[index - 1] : "";
    bool after_option = before[0] == '-' && !strpbrk(before, "= ");
    if (is_wandb_key(argv, index) ||
        (after_option && strncmp(argument, "--", 2) != 0 &&
         fl_credential_value(fl_credential_named(slice_of(before)), slice_of(argument))))
        return argument;

    /* curl's `-u NAME:PASSWORD`; docker's `-u 1000:1000` is no secret. */
    const char *colon = strchr(argument, ':');
    if (colon && colon[1 + strspn(colon + 1, "0123456789")] && colon[1] != '/' &&
        fl_word_among(slice_of(before), FL_WORDS("-u", "--user")))
        return colon + 1;
    /* A bare --key more often names a column, unless what follows is long and has digits. */
    if (!strcmp(before, "--key") && strlen(argument) >= MIN_NUMBER_LEN && !is_path(argument) &&
        strpbrk(argument, "0123456789"))
        return argument;

    bool is_script = after_option && before[1] != '-' && before[strlen(before) - 1] == 'c';
    struct fl_slice name = { argument, strcspn(argument, "= /:") };
    if (is_script || argument[name.len] != '=')
        return NULL;
    const char *value = argument + name.len + 1;
    return fl_credential_value(fl_credential_named(name), slice_of(value)) ? value : NULL;
}

static void append_quoted(struct fl_buffer *out, const char *argument)
{
    bool plain = *argument;
    for (const char *at = argument; *at && plain; at++) {
        if (!strncmp(at, MASK, strlen(MASK)))
            at += strlen(MASK) - 1;
        else
            plain = isalnum((unsigned char)*at) || strchr("_-+=.,:/@%", *at);
    }
    if (plain) {
        fl_buffer_puts(out, argument);
        return;
    }
    fl_buffer_byte(out, '\'');
    for (const char *at = argument; *at; at++) {
        if (*at == '\'')
            fl_buffer_puts(out, "'\\''");
        else
            fl_buffer_byte(out, *at);
    }
    fl_buffer_byte(out, '\'');
}

void fl_secrets_mask_command(struct fl_secrets *secrets, char *const *argv, struct fl_buffer *out)
{
    /* Learn first: a secret may also appear before the argument that names it. */
    for (size_t i = 0; argv[i]; i++) {
        const char *secret = secret_argument(argv, i);
        if (secret)
            remember(secrets, slice_of(secret));
        remember_matches(secrets, slice_of(argv[i]));
        fl_secrets_learn_printed(secrets, argv[i]);
    }
    struct fl_buffer masked = { 0 };
    for (size_t i = 0; argv[i]; i++) {
        const char *secret = secret_argument(argv, i);
        fl_buffer_clear(&masked);
        fl_secrets_mask(secrets, argv[i], secret ? (size_t)(secret - argv[i]) : strlen(argv[i]),
                        &masked);
        if (secret)
            fl_buffer_puts(&masked, MASK);
        if (i > 0)
            fl_buffer_byte(out, ' ');
        append_quoted(out, fl_buffer_text(&masked));
        out->failed |= masked.failed;
    }
    fl_buffer_free(&masked);
}

void fl_secrets_free(struct fl_secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        free(secrets->values[i]);
    free((void *)secrets->values);
    *secrets = (struct fl_secrets){ 0 };
}
