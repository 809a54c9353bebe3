/* Names a recorder's process well enough for a reader to tell whether it still lives. */
#ifndef FL_IDENTITY_H
#define FL_IDENTITY_H
#include <stdbool.h>
#include <stdint.h>

struct fl_identity {
    uint64_t pid, start_ticks, pid_namespace; /* 0 if unknown */
    char boot_id[40];
    uint32_t shipped_every_s; /* if the tail may be a copy that changes only so often; else 0 */
};

void fl_identity_of_self(struct fl_identity *identity);

/* Whether `recorder` is still writing the file `tail`. May watch the file for 600 ms. */
bool fl_identity_writing(const struct fl_identity *recorder, int folder, const char *tail);
#endif
