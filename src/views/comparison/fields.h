/* The fields by which runs, and their parts, can be grouped. */
#ifndef FL_FIELDS_H
#define FL_FIELDS_H
#include "recording/dictionary.h"
#include "recording/reader.h"

/* Different texts. Start with `{ 0 }`. */
struct fl_words {
    struct fl_dictionary all;
    bool failed; /* for lack of memory */
};
void fl_words_add(struct fl_words *words, const char *word);
/* Valid until the next addition. */
const char *fl_words_at(const struct fl_words *words, size_t index);
/* All of them, with numbers in their order, and then NULL. Free the list. NULL without memory. */
const char **fl_words_sorted(const struct fl_words *words);
void fl_words_free(struct fl_words *words);

/* Adds each value that a filter's key has in the run. `of_job` takes a field that both the job and
 * its processes have, such as the command, from the job. */
void fl_field_values(struct fl_words *values, const struct fl_run_info *run, const char *key,
                     bool of_job);
/* Adds the keys that have any. */
void fl_field_names(struct fl_words *names, const struct fl_run_info *run);
#endif
