#include "base/secret_names.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static const char *const key_kinds[] = {
    "api",     "access", "private", "secret", "auth",  "license",      "signing", "encryption",
    "account", "master", "client",  "app",    "wandb", "subscription", "openai",  NULL,
};

/* Words that make "token" a piece of a model's text. */
static const char *const vocabulary[] = {
    "eos",   "bos",    "eot",   "eod",   "pad",       "padding", "unk",   "sep",    "cls",
    "mask",  "per",    "next",  "first", "last",      "start",   "end",   "stop",   "special",
    "image", "video",  "audio", "max",   "min",       "num",     "blank", "prefix", "suffix",
    "input", "output", "new",   "class", "delimiter", NULL,
};

/* Last words of variables that only say something about a credential. */
static const char *const descriptions[] = {
    "file",   "path",  "dir",     "id",    "ids",   "name",     "url",
    "uri",    "type",  "user",    "host",  "mode",  "size",     "len",
    "length", "limit", "timeout", "count", "store", "endpoint", NULL,
};

bool fl_word_among(struct fl_slice word, const char *const *list)
{
    if (word.len == 0)
        return false;
    int first = tolower((unsigned char)word.text[0]);
    for (; *list; list++)
        if (**list == first && strlen(*list) == word.len &&
            !strncasecmp(*list, word.text, word.len))
            return true;
    return false;
}

static bool ends_with(struct fl_slice word, const char *suffix)
{
    size_t len = strlen(suffix);
    return word.len >= len && !strncasecmp(word.text + word.len - len, suffix, len);
}

/* Takes the last word off *name. Words end at anything but a letter, and at camelCase humps. */
static struct fl_slice take_last_word(struct fl_slice *name)
{
    const unsigned char *text = (const unsigned char *)name->text;
    size_t end = name->len;
    while (end > 0 && !isalpha(text[end - 1]))
        end--;
    size_t start = end;
    while (start > 0 && islower(text[start - 1]))
        start--;
    if (start == end) {
        while (start > 0 && isupper(text[start - 1]))
            start--;
    } else if (start > 0 && isupper(text[start - 1])) {
        start--;
    }
    name->len = start;
    return (struct fl_slice){ name->text + start, end - start };
}

static enum fl_credential password_if(bool condition)
{
    return condition ? FL_CREDENTIAL_PASSWORD : FL_CREDENTIAL_NONE;
}

enum fl_credential fl_credential_named(struct fl_slice name)
{
    struct fl_slice last = take_last_word(&name);
    if (last.len < 3)
        return FL_CREDENTIAL_NONE;
    struct fl_slice before = take_last_word(&name);
    /* Capitals mark a variable, where DB_PASS is a password; forward_pass is not. */
    bool variable = before.len > 0 && isupper((unsigned char)last.text[1]);

    /* This runs for every NAME=VALUE that a job prints, so most names must leave at once. */
    switch (tolower((unsigned char)last.text[last.len - 1])) {
    case 'd':
        return password_if(ends_with(last, "password") || ends_with(last, "passwd") ||
                           (fl_word_among(last, FL_WORDS("pwd")) &&
                            (before.len > 0 || islower((unsigned char)last.text[0]))));
    case 'e':
        if (fl_word_among(last, FL_WORDS("cookie")))
            return FL_CREDENTIAL_COOKIE;
        return password_if(ends_with(last, "passphrase"));
    case 'h':
        return password_if(fl_word_among(last, FL_WORDS("auth")));
    case 'l':
    case 's':
        return password_if(fl_word_among(last, FL_WORDS("credential", "credentials")) ||
                           (fl_word_among(last, FL_WORDS("pass")) &&
                            (variable || fl_word_among(before, FL_WORDS("db", "user", "admin")))));
    case 'n':
        if (ends_with(last, "token") && !fl_word_among(before, vocabulary))
            return FL_CREDENTIAL_TOKEN;
        return ends_with(last, "authorization") ? FL_CREDENTIAL_AUTHORIZATION : FL_CREDENTIAL_NONE;
    case 't':
        return password_if(ends_with(last, "secret") ||
                           (variable && fl_word_among(last, FL_WORDS("pat"))));
    case 'y':
        if (fl_word_among(last, FL_WORDS("key")))
            return password_if(variable || fl_word_among(before, key_kinds));
        return password_if(ends_with(last, "key") &&
                           fl_word_among((struct fl_slice){ last.text, last.len - 3 }, key_kinds));
    default:
        return FL_CREDENTIAL_NONE;
    }
}

enum fl_credential fl_credential_variable(struct fl_slice name)
{
    struct fl_slice rest = name;
    struct fl_slice last = take_last_word(&rest);
    if (fl_word_among(last, descriptions))
        return FL_CREDENTIAL_NONE;
    if (fl_word_among(last, FL_WORDS("key")))
        return FL_CREDENTIAL_PASSWORD;
    enum fl_credential kind = fl_credential_named(name);
    while (!kind && rest.len > 0) {
        struct fl_slice start = rest;
        /* These two end a credential's name, but are common inside others: SSH_AUTH_SOCK. */
        if (!fl_word_among(take_last_word(&rest), FL_WORDS("auth", "pass")))
            kind = fl_credential_named(start);
    }
    return kind;
}

static size_t count_leading(struct fl_slice value, const char *allowed)
{
    size_t len = 0;
    while (len < value.len && value.text[len] && strchr(allowed, value.text[len]))
        len++;
    return len;
}

/* Such as 512 or 3.1ms. */
static bool is_measurement(struct fl_slice value)
{
    size_t digits = count_leading(value, "0123456789.,-");
    struct fl_slice unit = { value.text + digits, value.len - digits };
    return digits > 0 && digits < 12 &&
           (unit.len == 0 || fl_word_among(unit, FL_WORDS("s", "ms", "us", "ns", "k", "m", "%")));
}

bool fl_credential_value(enum fl_credential kind, struct fl_slice value)
{
    if (!kind || count_leading(value, "*") == value.len ||
        fl_word_among(value, FL_WORDS("true", "false", "none", "null", "yes", "no", "on", "off")))
        return false;
    if (value.text[0] == '$' && count_leading(value, "${}_ABCDEFGHIJKLMNOPQRSTUVWXYZ") == value.len)
        return false;
    return kind != FL_CREDENTIAL_TOKEN ||
           !(value.text[0] == '<' || value.text[0] == '[' || is_measurement(value));
}
