/* What the recorder and its namer tell each other, one message to a datagram. */
#ifndef FL_SYMBOLS_PROTOCOL_H
#define FL_SYMBOLS_PROTOCOL_H
#include <limits.h>

#include "recording/stacks.h"

#define FL_NAMER_COMMAND "symbols"

enum {
    FL_MOST_ASKED = 512,
    FL_BUILD_ID_SIZE = 129,
    FL_ANSWER_TEXT_SIZE = 16384,
};

struct fl_naming_request {
    int32_t pid; /* of a process that has had the module, and may have it still */
    uint32_t count;
    int64_t seen_at; /* Unix time at which that process was known to have it */
    int64_t room;    /* the memory that lines may take; 0 asks for functions' names only */
    char path[PATH_MAX], build_id[FL_BUILD_ID_SIZE];
    uint64_t offsets[FL_MOST_ASKED]; /* ascending */
};

enum fl_naming_outcome {
    FL_NAMED,              /* as well as the module allows */
    FL_NAMED_BY_ADDR2LINE, /* likewise, but there is no libdw */
    FL_NO_READER,          /* it has lines, but nothing here can read them */
    FL_NO_ROOM,            /* it has lines, but they need more memory */
    FL_MODULE_GONE,        /* its file is missing, or is another one now */
};

/* One for each frame that has a name, and then one with no locations that has the outcome. */
struct fl_naming_answer {
    uint32_t outcome;
    uint32_t index, count; /* of the offset, and of its locations */
    uint32_t lines[FL_MAX_INLINED];
    char texts[FL_ANSWER_TEXT_SIZE]; /* each location's function and file, with NULs */
};
#endif
