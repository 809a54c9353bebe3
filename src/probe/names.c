#include "probe/names.h"

#include <string.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "probe/kernel.h"
#include "probe/process.h"

#define UNNAMED "(unnamed)"
#define OTHERS "(other scopes)\0\0"

enum {
    NAME,
    STAGE,
    FILE_NAME,
    PARTS,
    SLOTS = 2 * FL_MAX_SCOPES,
    BLOCK_BYTES = 128 << 10,
};

struct key {
    const char *parts[PARTS];
    size_t lengths[PARTS];
    uint32_t line, origin, hash;
};

struct definition {
    const char *text; /* the parts, each with a NUL */
    uint32_t offset;  /* of its copy in a page */
    uint32_t line, hash;
    uint16_t lengths[PARTS], origin;
};

uint32_t fl_stage_of[FL_MAX_SCOPES + 1];

/* Written in an order that leaves them usable in a child that is forked at any moment. */
static struct definition definitions[FL_MAX_SCOPES + 1];
static _Atomic uint32_t slots[SLOTS], count, others;
static struct block {
    size_t used;
    char bytes[BLOCK_BYTES - sizeof(size_t)];
} * block;

size_t fl_cut_length(const char *text, size_t most)
{
    size_t length = strnlen(text, most + 1);
    if (length <= most)
        return length;
    length = most;
    while (length + 3 > most && length && ((unsigned char)text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

static uint64_t load(const char *text, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, text, size);
    return word;
}

/* A text of 1 to 8 bytes as one word, which with the length tells it from any other. */
static uint64_t short_text(const char *text, size_t length)
{
    if (length >= 4)
        return load(text, 4) << 32 | load(text + length - 4, 4);
    return load(text, 1) << 16 | load(text + length / 2, 1) << 8 | load(text + length - 1, 1);
}

static bool same_text(const char *a, const char *b, size_t length)
{
    if (length <= 8)
        return !length || short_text(a, length) == short_text(b, length);
    for (size_t i = 0; i + 8 < length; i += 8)
        if (load(a + i, 8) != load(b + i, 8))
            return false;
    return load(a + length - 8, 8) == load(b + length - 8, 8);
}

static uint64_t hash_text(uint64_t hash, const char *text, size_t length)
{
    if (length <= 8)
        return fl_hash_step(hash + length, short_text(text, length));
    for (size_t i = 0; i + 8 < length; i += 8)
        hash = fl_hash_step(hash, load(text + i, 8));
    return fl_hash_step(hash + length, load(text + length - 8, 8));
}

static void make_key(struct key *key, const struct fl_scope *scope)
{
    key->parts[NAME] = scope->name ? scope->name : UNNAMED;
    key->parts[STAGE] = scope->stage;
    key->parts[FILE_NAME] = scope->file;
    key->line = scope->line;
    key->origin = scope->origin;
    uint64_t hash = (uint64_t)key->line << 8 | key->origin;
#pragma GCC unroll 3
    for (int i = 0; i < PARTS; i++) {
        key->lengths[i] = key->parts[i] ? fl_cut_length(key->parts[i], FL_MAX_NAME - 1) : 0;
        if (key->lengths[i])
            hash = hash_text(hash * 31, key->parts[i], key->lengths[i]);
    }
    key->hash = (uint32_t)fl_hash_step(hash, 0);
}

static bool matches(const struct definition *definition, const struct key *key)
{
    if (definition->hash != key->hash || definition->line != key->line ||
        definition->origin != key->origin)
        return false;
    const char *text = definition->text;
#pragma GCC unroll 3
    for (int i = 0; i < PARTS; i++) {
        size_t length = key->lengths[i];
        if (definition->lengths[i] != length || !same_text(text, key->parts[i], length))
            return false;
        text += length + 1;
    }
    return true;
}

/* Its id, or 0 and the slot that it would take. */
static uint32_t find(const struct key *key, uint32_t *slot)
{
    for (*slot = key->hash % SLOTS;; *slot = (*slot + 1) % SLOTS) {
        uint32_t id = atomic_load_explicit(&slots[*slot], memory_order_acquire);
        if (!id || matches(&definitions[id], key))
            return id;
    }
}

static size_t text_size(const struct definition *definition)
{
    const uint16_t *lengths = definition->lengths;
    return (size_t)lengths[NAME] + lengths[STAGE] + lengths[FILE_NAME] + PARTS;
}

static uint32_t next_offset(void)
{
    return count ? definitions[count].offset + (uint32_t)text_size(&definitions[count]) : 0;
}

static uint32_t append(struct definition definition, uint32_t stage)
{
    uint32_t id = count + 1;
    definition.offset = next_offset();
    definitions[id] = definition;
    fl_stage_of[id] = stage;
    count = id;
    struct fl_session *session = fl_process->session;
    if (session && session->page)
        fl_publish_scopes(session->page);
    return id;
}

static char *allocate_text(size_t size)
{
    if (!block || block->used + size > sizeof block->bytes) {
        struct block *fresh = fl_map_private(sizeof *fresh, MADV_NORMAL);
        if (!fresh)
            return NULL;
        block = fresh;
    }
    block->used += size;
    return block->bytes + block->used - size;
}

/* 0 if there is no room, but for the scope that stands for the others. */
static uint32_t add(const struct key *key)
{
    struct definition definition = { .line = key->line, .hash = key->hash, .origin = key->origin };
    for (int i = 0; i < PARTS; i++)
        definition.lengths[i] = (uint16_t)key->lengths[i];
    size_t size = text_size(&definition);
    if (count + 1 >= FL_MAX_SCOPES || next_offset() + size + sizeof OTHERS > FL_SCOPE_BYTES)
        return 0;
    char *text = allocate_text(size);
    if (!text)
        return 0;
    definition.text = text;
    for (int i = 0; i < PARTS; text += key->lengths[i++] + 1)
        if (key->lengths[i])
            memcpy(text, key->parts[i], key->lengths[i]);
    size_t staged = key->lengths[STAGE];
    return append(definition, staged ? (uint32_t)hash_text(0, key->parts[STAGE], staged) | 1 : 0);
}

static __attribute__((noinline)) uint32_t define_new(struct fl_scope scope)
{
    struct key key;
    make_key(&key, &scope);
    struct fl_lock lock;
    fl_lock(&lock);
    uint32_t slot, id = find(&key, &slot);
    if (!id && !others) {
        id = add(&key);
        if (id)
            slots[slot] = id;
        else
            others = append((struct definition){ OTHERS, .lengths = { sizeof OTHERS - PARTS } }, 0);
    }
    fl_unlock(&lock);
    return id ? id : others;
}

uint32_t fl_define(const struct fl_scope *scope)
{
    struct key key;
    make_key(&key, scope);
    uint32_t overflow = others;
    uint32_t slot, id = find(&key, &slot);
    if (id)
        return id;
    return overflow ? overflow : define_new(*scope);
}

/* Flattened, so that the parts that are absent cost nothing. */
__attribute__((flatten)) uint32_t fl_define_name(const char *name)
{
    return fl_define(&(struct fl_scope){ .name = name });
}

bool fl_is_named(uint32_t id, const char *name)
{
    return name && strcmp(definitions[id].text, name) == 0;
}

struct fl_scope fl_defined(uint32_t id)
{
    static const struct definition unknown = { UNNAMED "\0\0", .lengths = { sizeof UNNAMED - 1 } };
    const struct definition *definition = definitions[id].text ? &definitions[id] : &unknown;
    const char *stage = definition->text + definition->lengths[NAME] + 1;
    return (struct fl_scope){ definition->text, stage, stage + definition->lengths[STAGE] + 1,
                              definition->line, definition->origin };
}

void fl_publish_scopes(struct fl_probe_page *page)
{
    uint32_t published = page->scope_count;
    for (uint32_t id = published < count ? published + 1 : 1; id <= count; id++) {
        const struct definition *definition = &definitions[id];
        memcpy(page->texts + definition->offset, definition->text, text_size(definition));
        page->scopes[id] =
            (struct fl_page_scope){ definition->offset, definition->line, definition->origin };
    }
    page->scope_count = count;
}
