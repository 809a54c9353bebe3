#include "sources/descriptor_targets.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    LOOKS = 16,
    TARGET_BYTES = 256
};

/* Files are alike if they are in one folder, or in folders whose names differ only in digits. */
static bool alike(const char *a, const char *b)
{
    const char *a_end = strrchr(a, '/'), *b_end = strrchr(b, '/');
    if (!a_end || !b_end)
        return strcmp(a, b) == 0;
    for (;; a++, b++) {
        a += strspn(a, "0123456789");
        b += strspn(b, "0123456789");
        if (a == a_end || b == b_end || *a != *b)
            return a == a_end && b == b_end;
    }
}

void fl_typical_descriptor(int folder, int64_t count, struct fl_buffer *out)
{
    char targets[LOOKS][TARGET_BYTES] = { 0 };
    for (int i = 0; i < LOOKS; i++) {
        /* The kernel gives out the lowest free number, so nearly all are below the count. */
        char name[32];
        snprintf(name, sizeof name, "fd/%" PRId64, count - 1 - count * i / LOOKS);
        char *inode = readlinkat(folder, name, targets[i], TARGET_BYTES - 1) > 0 &&
                              !strchr(targets[i], '/') && !strchr(targets[i], '_')
                          ? strchr(targets[i], ':')
                          : NULL;
        if (inode)
            *inode = '\0'; /* of "socket:[123]", but not "anon_inode:[eventfd]" */
    }
    for (int i = 0; i < LOOKS; i++) {
        int votes = 0;
        for (int other = 0; other < LOOKS; other++)
            votes += alike(targets[i], targets[other]);
        if (votes >= LOOKS / 2) {
            fl_buffer_puts(out, targets[i]);
            return;
        }
    }
}
