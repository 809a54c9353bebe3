/* Every time that a process of the job was refused memory or killed for it, in one list. */
#ifndef FL_SHORTAGES_H
#define FL_SHORTAGES_H
#include "analysis/gpu_ooms.h"

struct fl_shortage {
    enum fl_shortage_kind {
        FL_SHORTAGE_GPU,     /* whether or not the job caught it */
        FL_SHORTAGE_REFUSED, /* an allocation on the host: a large one, or one that was fatal */
        FL_SHORTAGE_KILL,
    } kind;
    int64_t time;
    const struct fl_process_facts *process; /* NULL if a kill's victim was never seen */
    const char *exception;                  /* its type; or NULL */
    const char *message;
    const char *scope; /* or NULL */
    /* Of a GPU. Either number may be FL_UNKNOWN. */
    enum fl_gpu_asker asker;
    int64_t ordinal, total;
    bool proven;     /* of a kill */
    bool superseded; /* by a later one of its process, of which the findings tell */
};

struct fl_shortages {
    struct fl_shortage *items; /* oldest first */
    size_t count, capacity;
};

/* From a finished analysis, in whose memory the texts are. The caller frees `items`, even after a
 * failure. 0 or -ENOMEM. */
int fl_list_shortages(struct fl_analysis *analysis, struct fl_shortages *shortages);

/* The words in `text`, in lower case, that say that an allocation failed; or NULL. */
const char *fl_words_of_refusal(const char *text);
#endif
