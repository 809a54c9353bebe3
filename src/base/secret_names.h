/* Decides from a name, such as --api-key, HF_TOKEN or dbPassword, whether it holds a credential. */
#ifndef FL_SECRET_NAMES_H
#define FL_SECRET_NAMES_H
#include <stdbool.h>
#include <stddef.h>

/* Borrowed text, with no NUL after it. */
struct fl_slice {
    const char *text;
    size_t len;
};

/* Whether `word` is in the NULL-terminated, lower-case `list`, in any case. */
bool fl_word_among(struct fl_slice word, const char *const *list);
#define FL_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum fl_credential {
    FL_CREDENTIAL_NONE,
    FL_CREDENTIAL_PASSWORD,
    FL_CREDENTIAL_TOKEN,         /* may also be a piece of a language model's text */
    FL_CREDENTIAL_AUTHORIZATION, /* the name of a scheme may come first */
    FL_CREDENTIAL_COOKIE,        /* a header's value holds spaces */
};

/* Goes by the name's last word, so that token_file and pad_token_id are no credentials. */
enum fl_credential fl_credential_named(struct fl_slice name);
/* Wider, for the environment: any word counts, as in SECRET_KEY_BASE, and so does any *_KEY. */
enum fl_credential fl_credential_variable(struct fl_slice name);

/* False for what is plainly no secret under such a name: True, $TOKEN, or for a token </s>. */
bool fl_credential_value(enum fl_credential kind, struct fl_slice value);
#endif
