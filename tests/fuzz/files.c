/* The targets that read files. An input is a view, a selection, a list of harms, and then files,
 * each after FILE_DIVIDER and a line with its name. Blocks and packs get their sizes, checksums and
 * compression here, so that a changed byte reaches the decoders; the harms are done after that. */
#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

#include "formats/pack/zip.h"
#include "fuzz.h"
#include "recording/block.h"
#include "recording/names.h"

#define FILE_DIVIDER "\n==> "

struct bundle {
    size_t view, selection;
    struct fl_cursor harms, rest;
    char name[128]; /* of the current file */
    struct fl_buffer content;
};

static struct bundle open_bundle(struct fl_cursor input)
{
    struct bundle bundle = { .view = take_number(&input, 1) };
    bundle.selection = take_number(&input, 1);
    bundle.harms = TAKE_UNTIL(&input, FILE_DIVIDER);
    bundle.rest = input;
    return bundle;
}

/* Each harm is a place, and the bits to flip there; or none, to cut the file. */
static void harm(struct fl_buffer *content, struct fl_cursor harms)
{
    while (harms.left && content->len) {
        size_t place = take_number(&harms, 2) % content->len;
        uint8_t bits = take_number(&harms, 1);
        ((uint8_t *)content->data)[place] ^= bits;
        content->len = bits ? content->len : place;
    }
}

/* A CHAPTER that begins with 0 gets the size of all since the last one, less the summaries. */
static struct fl_buffer seal(struct fl_cursor blocks)
{
    static struct fl_codec codec;
    struct fl_sealer sealer = { 0 };
    struct fl_buffer filled = { 0 };
    size_t chapter_size = 0;
    TAKE_UNTIL(&blocks, FL_BLOCK_MAGIC);
    while (blocks.left) {
        struct fl_cursor payload = TAKE_UNTIL(&blocks, FL_BLOCK_MAGIC);
        struct loose_header header;
        take_into(&payload, &header, sizeof header);
        if (header.kind == FL_BLOCK_CHAPTER && payload.left && !*payload.at) {
            fl_buffer_clear(&filled);
            fl_put_unsigned(&filled, chapter_size);
            fl_buffer_append(&filled, payload.at + 1, payload.left - 1);
            payload = fl_cursor_over(&filled);
        }
        size_t start = sealer.bytes.len;
        sealer.codec = header.compressed ? &codec : NULL;
        sealer.sequence += header.skips_one;
        sealer.batch = header.batch;
        fl_seal(&sealer,
                (struct fl_block){ .kind = header.kind,
                                   .events = header.events,
                                   .raw_size = (uint32_t)payload.left,
                                   .first = header.first,
                                   .last = header.last },
                payload.at);
        if (header.kind == FL_BLOCK_HEAD || header.kind == FL_BLOCK_CHAPTER)
            chapter_size = 0;
        else if (header.kind != FL_BLOCK_SUMMARY)
            chapter_size += sealer.bytes.len - start;
    }
    fl_buffer_free(&filled);
    return sealer.bytes;
}

/* No name leads out of the folder. */
static void take_name(struct bundle *bundle, struct fl_cursor line)
{
    snprintf(bundle->name, sizeof bundle->name, "%.*s", (int)line.left, line.at);
    for (char *at = bundle->name; *at; at++)
        if (!isalnum((unsigned char)*at) &&
            !(strchr("-./", *at) && at > bundle->name && isalnum((unsigned char)at[-1])))
            *at = '_';
}

static bool next_file(struct bundle *bundle)
{
    fl_buffer_free(&bundle->content);
    if (!bundle->rest.left)
        return false;
    struct fl_cursor file = TAKE_UNTIL(&bundle->rest, FILE_DIVIDER);
    take_name(bundle, TAKE_UNTIL(&file, "\n"));
    struct fl_file_id id;
    if (fl_parse_file_name(basename(bundle->name), &id))
        bundle->content = seal(file);
    else
        fl_buffer_append(&bundle->content, file.at, file.left);
    return true;
}

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
}

/* Returns how many there are. `path` becomes that of the last, which is the one harmed. */
static size_t save_files(struct bundle *bundle, const char *folder, char path[static PATH_MAX])
{
    size_t count = 0;
    for (; next_file(bundle); count++) {
        if (!bundle->rest.left)
            harm(&bundle->content, bundle->harms);
        snprintf(path, PATH_MAX, "%s/%s", folder, bundle->name);
        make_parents(path);
        save(path, bundle->content.data, bundle->content.len);
    }
    return count;
}

void fuzz_recording(struct fl_cursor input)
{
    struct bundle bundle = open_bundle(input);
    char path[PATH_MAX];
    save_files(&bundle, "job.flood/20270115-080000-000000", path);
    look_at("job.flood", bundle.view, bundle.selection);
}

void fuzz_import(struct fl_cursor input)
{
    struct bundle bundle = open_bundle(input);
    char path[PATH_MAX];
    look_at(save_files(&bundle, "logs", path) == 1 ? path : "logs", bundle.view, bundle.selection);
}

void fuzz_pack(struct fl_cursor input)
{
    struct bundle bundle = open_bundle(input);
    struct fl_zip zip = { 0 };
    struct fl_buffer pack = { 0 };
    while (next_file(&bundle)) {
        const struct fl_buffer *content = &bundle.content;
        struct fl_zip_entry entry = { .size = (int64_t)content->len,
                                      .checksum = fl_checksum(content->data, content->len) };
        snprintf(entry.name, sizeof entry.name, "%s", bundle.name);
        fl_zip_add(&zip, &entry, &pack);
        fl_buffer_append(&pack, fl_buffer_text(content), content->len);
    }
    fl_zip_end(&zip, &pack);
    harm(&pack, bundle.harms);
    save("job.zip", pack.data, pack.len);
    fl_buffer_free(&pack);
    look_at("job.zip", bundle.view, bundle.selection);
}
