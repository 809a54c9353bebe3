/* Each stream is copied to a scratch file first, since its entry begins with its size and checksum.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "base/json.h"
#include "formats/pack/pack.h"
#include "formats/pack/zip.h"
#include "recording/codec.h"
#include "recording/dictionary.h"
#include "recording/names.h"

#define CHOOSE_A_PART "choose a part of the run with --last or --host"
#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

enum {
    CHUNK = 256 << 10,
    LONGEST_RUN = 63,
    LONGEST_STREAM = 127,
};

struct packing {
    struct fl_export *export;
    const struct fl_pack_request *request;
    struct fl_buffer *out;
    struct fl_zip zip;
    struct fl_dictionary names; /* of the streams so far */
    struct fl_copy_counts counts;
    struct fl_error *error;
};

int fl_pack_scratch(void)
{
    const char *folder = getenv("TMPDIR");
    int fd = open(folder && *folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    fd = fd < 0 ? memfd_create("floodline-pack", MFD_CLOEXEC) : fd;
    return fd < 0 ? -errno : fd;
}

static void ignore_line(void *context, const struct fl_line *line)
{
    (void)context, (void)line;
}

int fl_pack_check_size(const struct fl_reader *reader, bool no_output, int64_t limit,
                       struct fl_error *error)
{
    int64_t size = fl_reader_extent(reader, NULL);
    if (no_output)
        size -= fl_reader_extent(reader, &(struct fl_visitor){ .line = ignore_line });
    /* The size of a part shows only as it is written. */
    if (size <= limit || fl_is_selected(fl_reader_info(reader)))
        return 0;
    return fl_fail(error, -EFBIG, "the run takes %s, and a pack holds at most %s; " CHOOSE_A_PART,
                   fl_size(size).text, fl_size(limit).text);
}

static int begin_entry(struct packing *packing, const struct fl_zip_entry *entry)
{
    if (fl_zip_add(&packing->zip, entry, packing->out))
        return 0;
    return fl_fail(packing->error, -EFBIG,
                   "a pack holds at most 4 GiB and %d files; " CHOOSE_A_PART, FL_ZIP_MAX_ENTRIES);
}

static int add_text(struct packing *packing, const char *name, const struct fl_buffer *text)
{
    struct fl_zip_entry entry = { .size = (int64_t)text->len,
                                  .checksum = fl_checksum(fl_buffer_text(text), text->len) };
    snprintf(entry.name, sizeof entry.name, "%s", name);
    int result = text->failed ? -ENOMEM : begin_entry(packing, &entry);
    fl_buffer_append(packing->out, fl_buffer_text(text), text->len);
    return result;
}

static int add_manifest(struct packing *packing)
{
    const struct fl_provenance *provenance = &packing->export->facts->run->provenance;
    struct fl_buffer text = { 0 };
    struct fl_json json = { .out = &text };
    fl_json_open(&json, NULL, '{');
    fl_json_integer(&json, "version", FL_PACK_VERSION);
    fl_json_text(&json, "written_by", "floodline " FLOODLINE_VERSION);
    fl_json_open(&json, "inputs", '[');
    for (size_t i = 0; i < provenance->input_count; i++) {
        fl_json_open(&json, NULL, '{');
        fl_json_text(&json, "format", provenance->inputs[i].format);
        fl_json_text(&json, "title", provenance->inputs[i].title);
        fl_json_text(&json, "run", provenance->inputs[i].run_id);
        fl_json_open(&json, "sessions", '[');
        for (size_t at = 0; at < provenance->inputs[i].session_count; at++)
            fl_json_text(&json, NULL, provenance->inputs[i].session_ids[at]);
        fl_json_close(&json, ']');
        fl_json_close(&json, '}');
    }
    fl_json_close(&json, ']');
    fl_json_close(&json, '}');
    int result = add_text(packing, FL_PACK_MANIFEST, &text);
    fl_buffer_free(&text);
    return result;
}

static bool is_plain(const char *name, size_t longest)
{
    return *name && strlen(name) <= longest && !name[strspn(name, PLAIN_CHARACTERS)];
}

/* Its own name, unless that is taken or cannot be a file's. */
static bool name_stream(struct packing *packing, size_t stream, struct fl_file_id *id)
{
    const char *own = packing->export->facts->run->streams[stream].name;
    snprintf(id->stream, sizeof id->stream, "%s", is_plain(own, LONGEST_STREAM) ? own : "stream");
    for (size_t number = stream + 1;; number++) {
        uint32_t found = fl_dictionary_id(&packing->names, id->stream, strlen(id->stream), true);
        if (found >= stream)
            return found != FL_NO_ID;
        snprintf(id->stream, sizeof id->stream, "stream-%zu", number);
    }
}

static int pass_on(struct packing *packing, int scratch, int64_t size)
{
    for (int64_t done = 0; done < size && fl_export_drain(packing->export);) {
        char *room = fl_buffer_room(packing->out, CHUNK);
        ssize_t got = room ? pread(scratch, room, CHUNK, done) : 0;
        if (got <= 0)
            return room ? -EIO : -ENOMEM;
        fl_buffer_advance(packing->out, (size_t)got);
        done += got;
    }
    return 0;
}

static int add_stream(struct packing *packing, size_t stream)
{
    const struct fl_facts *facts = packing->export->facts;
    struct fl_file_id id;
    if (!name_stream(packing, stream, &id))
        return -ENOMEM;
    struct fl_zip_entry entry = { 0 };
    snprintf(entry.name, sizeof entry.name, "%.63s/%s",
             is_plain(facts->run->id, LONGEST_RUN) ? facts->run->id : "run",
             fl_file_name(id.stream, FL_FILE_SEGMENT, 1).text);
    struct fl_copy_options options = { fl_pack_scratch(), id.stream, packing->request->no_output,
                                       packing->export->progress };
    int result = options.fd < 0 ? options.fd
                                : fl_reader_copy(facts->reader, stream, &options, &packing->counts);
    if (!result) {
        entry.size = lseek(options.fd, 0, SEEK_CUR);
        result = fl_zip_checksum(options.fd, &entry, NULL, &entry.checksum);
    }
    if (!result && begin_entry(packing, &entry))
        result = -EFBIG;
    else if ((result || (result = pass_on(packing, options.fd, entry.size))) && result != -ENOMEM)
        fl_fail(packing->error, result, "cannot write a scratch file in TMPDIR or /tmp: %s",
                strerror(-result));
    if (options.fd >= 0)
        close(options.fd);
    return result;
}

static int write_pack(struct fl_export *export, struct fl_error *error)
{
    const struct fl_run_info *run = export->facts->run;
    if (!run->track_count)
        return fl_fail(error, -ENODATA, "nothing of '%s' can be read", run->path);
    const struct fl_pack_request *request = (const struct fl_pack_request *)export->request;
    struct packing packing = { .export = export,
                               .request = request,
                               .out = fl_export_file(export, "pack", "a pack of the run"),
                               .error = error };
    export->progress->task = "packing";
    int result = add_manifest(&packing);
    for (size_t i = 0; i < run->stream_count && !result && fl_export_drain(export); i++)
        result = add_stream(&packing, i);
    fl_pack_list(export->facts, &packing.counts, request->no_output, request->contents);
    if (!result)
        result = add_text(&packing, "contents.txt", request->contents);
    fl_zip_end(&packing.zip, packing.out);
    fl_dictionary_free(&packing.names);
    return result;
}

const struct fl_format fl_pack_format = {
    .name = "a pack",
    .extension = ".zip",
    .binary = true,
    .write = write_pack,
};
