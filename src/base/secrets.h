/* Masks credentials in text that will be stored, because recordings get shared. */
#ifndef FL_SECRETS_H
#define FL_SECRETS_H
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

enum {
    FL_MAX_SECRETS = 256
};

/* Enough to know a secret on sight, and too little to tell it: its length and 40 bits of a hash.
 * One thread or process may add to them while others read. */
struct fl_secret_prints {
    _Atomic size_t count;
    struct fl_secret_print {
        uint32_t len;
        uint64_t hash;
    } items[FL_MAX_SECRETS];
};

/* Values known to be secret, masked wherever they appear. Start with `{ 0 }`. */
struct fl_secrets {
    char **values;
    size_t count, capacity;
    bool forgot;            /* there was no memory for one, so any text may hold it */
    uint32_t openings[256]; /* by a value's first byte, a bit for its second: a quick filter */
    const struct fl_secret_prints *prints; /* of values to be learned from commands; or NULL */
    struct fl_secret_prints *published;    /* gets the print of each value; or NULL */
};

/* Remembers the value of a "NAME=VALUE" environment entry if it looks like a credential. */
void fl_secrets_learn_variable(struct fl_secrets *secrets, const char *entry);

/* Appends the NULL-terminated `argv` as one shell-quoted, masked command line, and remembers the
 * secrets in it. */
void fl_secrets_mask_command(struct fl_secrets *secrets, char *const *argv, struct fl_buffer *out);

/* Appends one line of text with every secret replaced by "***". */
void fl_secrets_mask(const struct fl_secrets *secrets, const char *text, size_t len,
                     struct fl_buffer *out);

/* How much of a line that will go on can be shown now: all but an end that may become a secret. */
size_t fl_secrets_settled(const struct fl_secrets *secrets, const char *text, size_t len);

/* The last place up to `wanted` where cutting the line parts no secret, nor one from its name.
 * 0 if there is none. */
size_t fl_secrets_safe_cut(const struct fl_secrets *secrets, const char *text, size_t len,
                           size_t wanted);

/* Unless it is there already, or they are full. */
void fl_secret_prints_add(struct fl_secret_prints *prints, struct fl_secret_print print);
/* Remembers the values in `text` that have a print. */
void fl_secrets_learn_printed(struct fl_secrets *secrets, const char *text);

void fl_secrets_free(struct fl_secrets *secrets);
#endif
