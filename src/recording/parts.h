/* The pieces that stacks and sites are made of. Each has an id, refers to pieces with lower ids,
 * and is held once. Ids rise from 1 and are never used again. */
#ifndef FL_PARTS_H
#define FL_PARTS_H
#include "recording/dictionary.h"

/* docs/format.md says what each refers to, and what its data is. */
enum fl_part_type {
    FL_PART_TEXT = 1,
    FL_PART_MODULE,
    FL_PART_PYTHON_FRAME,
    FL_PART_NATIVE_FRAME,
    FL_PART_SYMBOLS,
    FL_PART_STACK,
    FL_PART_SCOPE,
    FL_PART_SITE,
    FL_PART_TYPES
};

enum {
    FL_MAX_REFS = 1 + 2 * FL_MAX_INLINED,
    FL_MAX_PART_TEXT = 1 << 10,
};

struct fl_part_body {
    enum fl_part_type type;
    uint32_t refs[FL_MAX_REFS]; /* ids; 0 is none */
    size_t ref_count;
    struct fl_cursor data;
};

struct fl_part {
    uint32_t id;
    /* For a native frame the id of its symbols, for a stack its depth, for a site its user's. */
    uint32_t link;
    uint8_t type;
    uint8_t copies; /* in the current file */
    bool in_tail, picked;
};

/* Start with `{ .limit = ... }`. */
struct fl_parts {
    struct fl_dictionary bodies;
    struct fl_part *items; /* in the order of `bodies`, and so of their ids */
    size_t capacity;
    size_t limit; /* on fl_parts_size */
    uint32_t last_id;
    uint32_t *picks; /* places in `items` */
    size_t pick_count, pick_capacity;
};
void fl_parts_free(struct fl_parts *parts);
/* About the memory that they take. */
size_t fl_parts_size(const struct fl_parts *parts);

/* Valid until the next addition. NULL if there is none with this id. */
struct fl_part *fl_parts_find(const struct fl_parts *parts, uint32_t id);
bool fl_parts_is(const struct fl_parts *parts, uint32_t id, enum fl_part_type type);
/* Its data is valid until the next addition. */
void fl_parts_body(const struct fl_parts *parts, const struct fl_part *part,
                   struct fl_part_body *body);

/* Whether the body has the shape of its type, and refers to parts that are there and fit it. */
bool fl_parts_sound(const struct fl_parts *parts, const struct fl_part_body *body);
/* Finds or adds a sound body. Its id, or 0 if there is no room. */
uint32_t fl_parts_add(struct fl_parts *parts, const struct fl_part_body *body);

/* Which parts fl_parts_pick passes over, as they need not be written. */
enum fl_pick_for {
    FL_PICK_FOR_TAIL,
    FL_PICK_FOR_FILE,
    FL_PICK_TO_KEEP, /* none */
};
/* Picks a part with all that it needs, and takes their stored size from *budget. If that is too
 * small, nothing is picked and the answer is false. Accepts 0. */
bool fl_parts_pick(struct fl_parts *parts, uint32_t id, enum fl_pick_for purpose, int64_t *budget);
/* The same whatever the size. False when out of memory. */
bool fl_parts_pick_anyway(struct fl_parts *parts, uint32_t id, enum fl_pick_for purpose);
/* Picks those that the file has only once. */
void fl_parts_pick_repeats(struct fl_parts *parts);
/* Whether the part is picked or already written. */
bool fl_parts_covered(const struct fl_parts *parts, uint32_t id, enum fl_pick_for purpose);
/* Drafts the picked parts, and notes that they are written. */
void fl_parts_draft(struct fl_parts *parts, enum fl_pick_for purpose, struct fl_buffer *drafts);
/* Notes that the tail, and with `file_too` the file, starts empty. */
void fl_parts_start_over(struct fl_parts *parts, bool file_too);
/* Forgets all but the picked parts, unless memory runs out. */
void fl_parts_keep_picked(struct fl_parts *parts);

/* Reads the next entry of a PARTS block. *id is that of the one before, or 0. */
void fl_get_part(struct fl_cursor *in, uint32_t *id, struct fl_part_body *body);
#endif
