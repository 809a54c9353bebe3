#include "sources/python_locations.h"

#include <errno.h>
#include <stdlib.h>

#include "unwind/python_code.h"

enum {
    MOST_KNOWN = 256, /* beyond those of one stack */
    BUCKET_BITS = 7,
    PROBATION = 8,
    RECHECK_EVERY = 16,
};

struct known {
    struct known *next;
    uint64_t address;
    struct fl_python_code code;
    uint64_t fingerprint;
    int32_t instruction;
    uint32_t line, lines_used;
    uint32_t uses;
    uint64_t round; /* when it was last found to be true */
    const char *file;
    char function[];
};

struct fl_python_locations {
    struct fl_python_view view;
    uint64_t code_type;
    uint64_t round;
    bool suspicious; /* in this round, an address has turned out to be reused */
    size_t count;
    struct known *buckets[1 << BUCKET_BITS];
};

struct fl_python_locations *fl_python_locations_open(struct fl_python_view view)
{
    struct fl_python_locations *locations = calloc(1, sizeof *locations);
    if (locations)
        locations->view = view;
    return locations;
}

static void forget_before(struct fl_python_locations *locations, uint64_t round)
{
    for (size_t i = 0; i < FL_COUNT(locations->buckets); i++)
        for (struct known **link = &locations->buckets[i], *known; (known = *link);) {
            if (known->round >= round) {
                link = &known->next;
                continue;
            }
            *link = known->next;
            free(known);
            locations->count--;
        }
}

void fl_python_locations_close(struct fl_python_locations *locations)
{
    forget_before(locations, UINT64_MAX);
    free(locations);
}

static bool read_code(struct fl_python_locations *locations, uint64_t address,
                      struct fl_python_code *code)
{
    struct fl_python_view view = locations->view;
    if (!fl_python_read_code(view, address, code))
        return false;
    uint64_t name;
    char text[sizeof "code"];
    if (!locations->code_type &&
        fl_python_read(view, code->type, FL_TYPE_NAME_OFFSET, &name, sizeof name) &&
        view.space->read(view.space->context, name, text, sizeof text) &&
        memcmp(text, "code", sizeof text) == 0)
        locations->code_type = code->type;
    return code->type && code->type == locations->code_type;
}

/* Before 3.12, a new code object may have the address of an old one, and so may its names. Only
 * their text tells, which takes six reads: so code that has proved to last is asked seldom. */
static bool still_holds(struct fl_python_locations *locations, struct known *known,
                        const struct fl_python_code *code, bool innermost)
{
    if (memcmp(&known->code, code, sizeof *code) != 0)
        return false;
    known->uses++;
    bool trusted = !innermost && !locations->suspicious && known->uses > PROBATION &&
                   known->uses % RECHECK_EVERY != 0;
    return code->serial || trusted ||
           known->fingerprint == fl_python_fingerprint(locations->view, code, known->lines_used);
}

static int learn(struct fl_python_locations *locations, const struct fl_python_frame *frame,
                 const struct fl_python_code *code, struct known **bucket)
{
    struct fl_python_view view = locations->view;
    struct fl_python_location location;
    struct fl_python_code after;
    if (!fl_python_locate(view, code, frame->instruction, &location))
        return -EAGAIN;
    uint64_t fingerprint =
        code->serial ? 0 : fl_python_fingerprint(view, code, location.lines_used);
    if (!fl_python_read_code(view, frame->code, &after) || memcmp(&after, code, sizeof after) != 0)
        return -EAGAIN;
    size_t function_size = strlen(location.function) + 1, file_size = strlen(location.file) + 1;
    struct known *known = malloc(sizeof *known + function_size + file_size);
    if (!known)
        return -ENOMEM;
    *known = (struct known){ .next = *bucket,
                             .address = frame->code,
                             .code = *code,
                             .fingerprint = fingerprint,
                             .instruction = frame->instruction,
                             .line = location.line,
                             .lines_used = location.lines_used };
    memcpy(known->function, location.function, function_size);
    known->file = memcpy(known->function + function_size, location.file, file_size);
    *bucket = known;
    locations->count++;
    return 0;
}

/* 1, or 0 if the frame has not begun, or -errno. */
static int find(struct fl_python_locations *locations, const struct fl_python_frame *frame,
                bool innermost, struct known **out)
{
    uint64_t hash = (frame->code + (uint64_t)frame->instruction) * UINT64_C(0x9e3779b97f4a7c15);
    struct known **bucket = &locations->buckets[hash >> (64 - BUCKET_BITS)], **link = bucket;
    while (*link && ((*link)->address != frame->code || (*link)->instruction != frame->instruction))
        link = &(*link)->next;
    struct known *known = *out = *link;
    if (known && known->round == locations->round)
        return 1;
    struct fl_python_code code;
    if (!read_code(locations, frame->code, &code))
        return -EAGAIN;
    if (!fl_python_has_begun(frame, &code))
        return 0;
    if (known && still_holds(locations, known, &code, innermost))
        return 1;
    if (known) {
        locations->suspicious = true;
        locations->count--;
        *link = known->next;
        free(known);
    }
    int result = learn(locations, frame, &code, bucket);
    *out = *bucket;
    return result < 0 ? result : 1;
}

int fl_python_locations_find(struct fl_python_locations *locations,
                             const struct fl_python_frame *frames, size_t count,
                             struct fl_location *calls)
{
    for (uint64_t age = 64; age && locations->count > MOST_KNOWN; age /= 4)
        if (age <= locations->round + 1)
            forget_before(locations, locations->round + 1 - age);
    locations->round++;
    locations->suspicious = false;
    int stored = 0;
    for (size_t i = 0; i < count; i++) {
        struct known *known;
        int result = find(locations, &frames[i], stored == 0, &known);
        if (result < 0)
            return result;
        if (result == 0)
            continue;
        known->round = locations->round;
        calls[stored++] = (struct fl_location){ known->function, known->file, known->line };
    }
    return stored;
}
