#include "symbols/namer.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/oom_score.h"
#include "base/shortage.h"
#include "base/units.h"
#include "symbols/demangle.h"
#include "symbols/files.h"
#include "symbols/lines.h"

/* Beside a request's room: what the process has before it reads any lines. */
#define OWN_DATA (4 * FL_MIB)

enum {
    LONGEST_FUNCTION = 200,
    LONGEST_FILE = 1000,
};

struct namer {
    int socket;
    const char *package;
    const struct fl_libdw *libdw;
    bool sought_libdw;
};

/* Past it, allocations fail: libdw then gives up or ends the process, and the job loses nothing. */
static void limit_memory(rlim_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_DATA, &limit))
        return;
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_DATA, &limit);
}

static enum fl_naming_outcome find_lines(struct namer *namer, const struct fl_elf_file *file,
                                         int64_t room, struct fl_frame_names *names)
{
    if (!room || file->compressed > room - room / 4)
        return FL_NO_ROOM;
    if (!namer->sought_libdw)
        namer->libdw = fl_libdw_load(namer->package);
    namer->sought_libdw = true;
    /* While we hold much, a kernel that runs out of memory should take us and not the job. */
    char adjustment[16];
    bool heavy = file->compressed > OWN_DATA &&
                 fl_read_small(AT_FDCWD, FL_OOM_SCORE_FILE, adjustment, sizeof adjustment) > 0;
    if (heavy)
        fl_adjust_oom_score(FL_OOM_FIRST);
    limit_memory((rlim_t)(OWN_DATA + room));
    enum fl_naming_outcome outcome = FL_NO_READER;
    if (namer->libdw && fl_lines_by_libdw(namer->libdw, file->fd, names))
        outcome = FL_NAMED;
    else if (fl_lines_by_addr2line(file->fd, names))
        outcome = namer->libdw ? FL_NAMED : FL_NAMED_BY_ADDR2LINE;
    else if (namer->libdw || fl_has_addr2line())
        outcome = FL_NO_ROOM;
    limit_memory(RLIM_INFINITY);
    malloc_trim(0);
    if (heavy)
        fl_adjust_oom_score(adjustment);
    return outcome;
}

static void append_text(struct fl_buffer *texts, const char *text, size_t longest)
{
    fl_buffer_append(texts, text, strnlen(text, longest));
    fl_buffer_byte(texts, '\0');
}

static void send_name(const struct namer *namer, size_t index, const struct fl_frame_name *name)
{
    static struct fl_naming_answer answer;
    struct fl_buffer texts = { 0 }, function = { 0 };
    answer.index = (uint32_t)index;
    answer.count = 0;
    for (size_t i = 0; i < name->count; i++) {
        const struct fl_location *location = &name->locations[i];
        /* The outermost matter most, so inner ones are left out if there is no room for all. */
        size_t most = LONGEST_FUNCTION + 1 + strnlen(location->file, LONGEST_FILE) + 1;
        if (texts.len + most > sizeof answer.texts) {
            fl_buffer_clear(&texts);
            answer.count = 0;
        }
        fl_buffer_clear(&function);
        fl_demangle(&function, location->function);
        append_text(&texts, fl_buffer_text(&function), LONGEST_FUNCTION);
        append_text(&texts, location->file, LONGEST_FILE);
        answer.lines[answer.count++] = location->line;
    }
    if (answer.count && !texts.failed) {
        memcpy(answer.texts, texts.data, texts.len);
        send(namer->socket, &answer, offsetof(struct fl_naming_answer, texts) + texts.len,
             MSG_NOSIGNAL);
    }
    fl_buffer_free(&texts);
    fl_buffer_free(&function);
}

static enum fl_naming_outcome name_frames(struct namer *namer,
                                          const struct fl_naming_request *request,
                                          struct fl_frame_names *names)
{
    struct fl_elf_file module, debug;
    fl_find_module_files(request, &module, &debug);
    if (module.fd < 0 && debug.fd < 0)
        return FL_MODULE_GONE;
    /* The module's own table comes first, as it has the names that its functions are called by. */
    if (module.fd >= 0)
        fl_elf_find_symbols(&module, names);
    if (debug.fd >= 0)
        fl_elf_find_symbols(&debug, names);
    const struct fl_elf_file *lines = debug.has_lines ? &debug : &module;
    enum fl_naming_outcome outcome =
        lines->has_lines ? find_lines(namer, lines, request->room, names) : FL_NAMED;
    fl_elf_close(&module);
    fl_elf_close(&debug);
    return outcome;
}

static void answer(struct namer *namer, const struct fl_naming_request *request)
{
    uint64_t shortages = fl_shortages();
    struct fl_frame_names names = { calloc(request->count, sizeof *names.items), request->count };
    if (!names.items)
        names.count = 0;
    for (size_t i = 0; i < names.count; i++)
        names.items[i].offset = request->offsets[i];
    uint32_t end[offsetof(struct fl_naming_answer, lines) / sizeof(uint32_t)] = {
        names.count ? name_frames(namer, request, &names) : FL_NO_ROOM
    };
    for (size_t i = 0; i < names.count; i++) {
        struct fl_frame_name *name = &names.items[i];
        if (!name->count && name->symbol)
            fl_frame_name_add(name, name->symbol, NULL, 0);
        send_name(namer, i, name);
    }
    if (fl_shortages() != shortages)
        end[0] = FL_NO_ROOM;
    send(namer->socket, end, sizeof end, MSG_NOSIGNAL);
    fl_frame_names_free(&names);
}

void fl_namer_serve(int socket, const char *package)
{
    static struct fl_naming_request request;
    struct namer namer = { .socket = socket, .package = package };
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    while (recv(socket, &request, sizeof request, 0) == sizeof request &&
           request.count <= FL_MOST_ASKED) {
        request.path[sizeof request.path - 1] = '\0';
        request.build_id[sizeof request.build_id - 1] = '\0';
        answer(&namer, &request);
    }
}
