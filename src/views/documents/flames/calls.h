/* The tree of all calls that the flame graphs of one answer share. A call is a frame beneath its
 * caller. Calls that read the same are one, whichever process made them. */
#ifndef FL_CALLS_H
#define FL_CALLS_H
#include "analysis/analysis.h"
#include "base/json.h"
#include "recording/dictionary.h"

enum {
    FL_ROOT_CALL = 0,
    FL_UNWRITTEN = -1,
};

struct fl_call_frame {
    bool is_users;
    int finding; /* the first that blames it, or -1 */
    int written; /* its number in the answer */
};

struct fl_call {
    uint32_t caller, frame;
    int written;
};

/* Running out of memory sets `failed`, and gives the root in place of a new call. */
struct fl_calls {
    const struct fl_analysis *analysis;
    struct fl_call *items;
    size_t count, capacity;
    struct fl_dictionary pairs; /* of a caller and a frame */
    struct fl_dictionary texts; /* of frames, each as a scope whose stage is the module */
    struct fl_call_frame *frames;
    size_t frame_capacity;
    uint32_t *by_stack; /* its call, or 0 */
    uint32_t *by_frame; /* of the run: the id of its outermost location, plus 1 */
    uint32_t *written;  /* the calls that the answer has, in its order */
    size_t written_count, written_capacity;
    bool failed;
};

void fl_calls_begin(struct fl_calls *calls, const struct fl_analysis *analysis);
void fl_calls_free(struct fl_calls *calls);

/* Accepts NULL. */
uint32_t fl_call_of_stack(struct fl_calls *calls, const struct fl_stack *stack);
uint32_t fl_frame_of_scope(struct fl_calls *calls, const struct fl_scope *scope);
uint32_t fl_call_beneath(struct fl_calls *calls, uint32_t caller, uint32_t frame);

/* Gives a call its number in the answer, once its caller has one. */
void fl_calls_number(struct fl_calls *calls, uint32_t call);
/* The keys `calls` and `frames`, of all that have numbers. The numbers are then forgotten. */
void fl_calls_write(struct fl_calls *calls, struct fl_json *json);
#endif
