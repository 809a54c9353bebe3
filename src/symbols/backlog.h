/* The frames that wait to be named, by module, and which of them to ask about next. */
#ifndef FL_SYMBOLS_BACKLOG_H
#define FL_SYMBOLS_BACKLOG_H
#include <sys/types.h>

#include "recording/dictionary.h"
#include "symbols/authors.h"
#include "symbols/protocol.h"

struct fl_waiting_module {
    char *path, *build_id;
    enum fl_author author;
    pid_t pid;
    int64_t seen_at;     /* as in a request */
    int64_t rests_until; /* so that a stream of new frames is named in batches */
    int64_t too_little;  /* the most room in which its lines could not be read */
    bool hopeless;
    struct fl_waiting_frame {
        uint64_t offset;
        uint32_t id;
        bool has_function; /* it waits only for room for its line */
    } * frames;
    size_t count, capacity;
    size_t nameless;
};

/* Start with `{ 0 }`. */
struct fl_backlog {
    struct fl_dictionary keys;
    struct fl_waiting_module *modules;
    size_t count, capacity;
    size_t frames;
};
void fl_backlog_free(struct fl_backlog *backlog);

/* Beyond 65,536 frames or 4,096 modules, and for code that has no file, it does nothing. */
void fl_backlog_add(struct fl_backlog *backlog, pid_t pid, const struct fl_module *module,
                    uint64_t offset, uint32_t id);

/* The user's modules first. NULL if there is none that has rested by `now`. */
struct fl_waiting_module *fl_backlog_next(const struct fl_backlog *backlog, int64_t room,
                                          int64_t now);
/* The request is about the module's first frames, which stay first until it is settled. */
void fl_backlog_request(struct fl_waiting_module *module, int64_t room,
                        struct fl_naming_request *request);
void fl_backlog_settle(struct fl_backlog *backlog, struct fl_waiting_module *module,
                       const struct fl_naming_request *request, enum fl_naming_outcome outcome);
/* The namer crashed or hung. It is next asked for less, and then no more. */
void fl_backlog_fail(struct fl_backlog *backlog, struct fl_waiting_module *module,
                     const struct fl_naming_request *request);
#endif
