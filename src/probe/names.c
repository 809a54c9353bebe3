#include "probe/names.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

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

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static uint64_t hash_text(uint64_t hash, const char *text, size_t length)
{
    uint64_t word = 0;
    if (length < sizeof word) {
        for (size_t i = 0; i < length; i++)
            word = word << 8 | (unsigned char)text[i];
        return mix(hash, word);
    }
    for (size_t i = 0; i + sizeof word < length; i += sizeof word) {
        memcpy(&word, text + i, sizeof word);
        hash = mix(hash, word);
    }
    memcpy(&word, text + length - sizeof word, sizeof word);
    return mix(hash + length, word);
}

static void make_key(struct key *key, const struct fl_scope *scope)
{
    key->parts[NAME] = scope->name ? scope->name : UNNAMED;
    key->parts[STAGE] = scope->stage;
    key->parts[FILE_NAME] = scope->file;
    key->line = scope->line;
    key->origin = scope->origin;
    uint64_t hash = (uint64_t)key->line << 8 | key->origin;
    for (int i = 0; i < PARTS; i++) {
        key->lengths[i] = key->parts[i] ? fl_cut_length(key->parts[i], FL_MAX_NAME - 1) : 0;
        if (key->lengths[i])
            hash = hash_text(hash * 31, key->parts[i], key->lengths[i]);
    }
    key->hash = (uint32_t)mix(hash, 0);
}

static bool matches(const struct definition *definition, const struct key *key)
{
    if (definition->hash != key->hash || definition->line != key->line ||
        definition->origin != key->origin)
        return false;
    const char *text = definition->text;
    for (int i = 0; i < PARTS; i++) {
        size_t length = key->lengths[i];
        if (definition->lengths[i] != length || (length && memcmp(text, key->parts[i], length)))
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

static __attribute__((noinline)) uint32_t define_new(const struct key *key)
{
    struct fl_lock lock;
    fl_lock(&lock);
    uint32_t slot, id = find(key, &slot);
    if (!id && !others) {
        id = add(key);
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
    return overflow ? overflow : define_new(&key);
}

struct fl_scope fl_defined(uint32_t id)
{
    const struct definition *definition = &definitions[id];
    const char *stage = definition->text + definition->lengths[NAME] + 1;
    return (struct fl_scope){ definition->text, stage, stage + definition->lengths[STAGE] + 1,
                              definition->line, definition->origin };
}

void fl_publish_scopes(struct fl_probe_page *page)
{
    for (uint32_t id = page->scope_count + 1; id <= count; id++) {
        const struct definition *definition = &definitions[id];
        memcpy(page->texts + definition->offset, definition->text, text_size(definition));
        page->scopes[id] =
            (struct fl_page_scope){ definition->offset, definition->line, definition->origin };
    }
    page->scope_count = count;
}
