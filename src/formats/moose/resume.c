#include "formats/moose/resume.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "formats/moose/parser.h"
#include "parsing/csv_rows.h"
#include "recording/dictionary.h"

struct ending {
    size_t len; /* without a torn row */
    int64_t time, total;
    struct fl_dictionary hosts;
    int64_t *memory; /* in each host's last row */
    size_t capacity;
    bool failed;
};

static void note_row(struct ending *ending, const struct fl_moose_row *row)
{
    size_t known = ending->hosts.count;
    bool room = FL_RESERVE(ending->memory, ending->capacity, known + 1);
    uint32_t id = fl_dictionary_id(&ending->hosts, row->host.data, row->host.len, room);
    ending->failed |= id == FL_NO_ID;
    if (id == FL_NO_ID)
        return;
    ending->total += row->memory - (id < known ? ending->memory[id] : 0);
    ending->memory[id] = row->memory;
    ending->time = row->time;
}

/* A row that runs out is torn only if no whole one follows it. */
static void find_ending(struct ending *ending, struct fl_bytes text)
{
    struct fl_moose_parser parser = { .delimiter = ',',
                                      .quote = '|',
                                      .numbers.commas_delimit = true };
    ending->len = text.len;
    for (size_t at = 0, len; at < text.len; at += len) {
        struct fl_bytes rest = { text.data + at, text.len - at };
        struct fl_moose_parsed parsed = fl_moose_parse(&parser, rest);
        bool whole = !parsed.failure && (!parsed.ran_out || text.data[text.len - 1] == '\n');
        len = whole ? parsed.len : fl_first_line_len(rest.data, rest.len);
        if (whole) {
            note_row(ending, &parsed.row);
            ending->len = text.len;
        } else if (parsed.ran_out && at < ending->len) {
            ending->len = at;
        }
    }
    fl_moose_parser_free(&parser);
}

static int mend(int fd, const char *path, struct ending *ending, size_t size)
{
    struct fl_buffer rows = { 0 };
    for (uint32_t id = 0; id < ending->hosts.count; id++) {
        struct fl_cursor host = fl_dictionary_entry(&ending->hosts, id);
        if (!ending->memory[id])
            continue;
        ending->total -= ending->memory[id];
        ending->time += FL_MICROSECOND;
        fl_moose_put_row(&rows, &(struct fl_moose_row){ ending->time, ending->total,
                                                        .host = { host.at, host.left } });
    }
    int result = rows.failed || ending->failed ? -ENOMEM : 0;
    if (!result && ending->len < size) {
        result = ftruncate(fd, (off_t)ending->len) ? -errno : 0;
        fl_say("%s ends within a row, whose %zu bytes are left out", path, size - ending->len);
    }
    result = result ? result : fl_write_all(fd, rows.data, rows.len);
    fl_buffer_free(&rows);
    return result;
}

int fl_moose_resume(int fd, const char *path, struct fl_error *error)
{
    struct stat status;
    if (fstat(fd, &status) || !S_ISREG(status.st_mode) || !status.st_size)
        return 0;
    struct fl_bytes text = { .len = (size_t)status.st_size };
    text.data = mmap(NULL, text.len, PROT_READ, MAP_PRIVATE, fd, 0);
    if (text.data == MAP_FAILED)
        return fl_fail(error, -errno, "cannot read %s: %s", path, strerror(errno));
    struct ending ending = { 0 };
    find_ending(&ending, text);
    munmap(text.data, text.len);
    int result = ending.hosts.count ? mend(fd, path, &ending, text.len) : -EBADMSG;
    if (result == -EBADMSG)
        fl_fail(error, result, "--recover cannot add to %s: it has no row of memory_logger", path);
    else if (result)
        fl_fail(error, result, "cannot write %s: %s", path, strerror(-result));
    fl_dictionary_free(&ending.hosts);
    free(ending.memory);
    return result;
}
