/* The options that choose a part of a run, for every command that reads. */
#ifndef FL_SELECTION_OPTIONS_H
#define FL_SELECTION_OPTIONS_H
#include "cli/options.h"
#include "recording/reader.h"

extern const struct fl_option fl_last_option, fl_from_option, fl_to_option, fl_rank_option,
    fl_host_option, fl_filter_option;
#define FL_SELECTION_OPTIONS                                                                       \
    &fl_last_option, &fl_from_option, &fl_to_option, &fl_rank_option, &fl_host_option,             \
        &fl_filter_option

/* What can be checked without the run. 0, or -EINVAL for bad usage. */
int fl_check_selection(const struct fl_arguments *arguments, struct fl_error *error);
/* Narrows the reader and returns it; or closes it and returns NULL, after saying why. Accepts NULL.
 */
struct fl_reader *fl_select(const struct fl_arguments *arguments, struct fl_reader *reader);
/* Likewise, and only to what has this one value. Findings in such a part are not to be shown. */
struct fl_reader *fl_select_part(const struct fl_arguments *arguments, struct fl_reader *reader,
                                 const struct fl_filter *exact);
/* The key that a word such as "node" means, or the word itself. */
const char *fl_filter_key(const char *word);
/* For a command whose output has no place to say that it is only a part. */
void fl_say_selected(const struct fl_reader *reader);
#endif
