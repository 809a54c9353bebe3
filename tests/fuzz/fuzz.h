/* What the targets share. docs/fuzzing.md says how they are run, and seeds.py makes their inputs.
 */
#ifndef FUZZ_H
#define FUZZ_H
#include "recording/wire.h"

struct target {
    const char *name;
    void (*run)(struct fl_cursor input);
};

/* In an input, a block is its magic, this, and its payload. */
struct loose_header {
    int64_t first, last;
    uint32_t events;
    uint16_t batch;
    uint8_t kind;
    uint8_t compressed : 1, skips_one : 1;
};

void fuzz_recording(struct fl_cursor input);
void fuzz_pack(struct fl_cursor input);
void fuzz_import(struct fl_cursor input);
void fuzz_rings(struct fl_cursor input);
void fuzz_text(struct fl_cursor input);
void fuzz_http(struct fl_cursor input);
void fuzz_remote(struct fl_cursor input);

/* Aborts if there is none. */
const struct target *find_target(const char *name);
/* Runs one input in an empty folder, and aborts if that takes too much CPU time. */
void try_input(const struct target *target, const void *bytes, size_t len);

/* The input never runs out: past its end, these give zeros or less than was asked for. */
struct fl_cursor take_bytes(struct fl_cursor *input, size_t len);
void take_into(struct fl_cursor *input, void *to, size_t size);
uint64_t take_number(struct fl_cursor *input, size_t size);
/* All before the next `divider`, which is skipped. */
struct fl_cursor take_until(struct fl_cursor *input, const char *divider, size_t len);
#define TAKE_UNTIL(input, literal) take_until(input, literal, sizeof(literal) - 1)
/* As a string, in a block of just that size, so that ASan sees any read beyond it. */
char *copy_text(struct fl_cursor text);

void require(bool truth);
void save(const char *path, const void *bytes, size_t len);
void empty_folder(const char *path);

/* Runs one of the reading commands, on all of the run or a part. View 0 only opens it. */
void look_at(const char *path, size_t view, size_t selection);
#endif
