#include "nvtx/names.h"

#include <stdatomic.h>
#include <string.h>

#include "base/hash.h"
#include "nvtx/domains.h"
#include "nvtx/messages.h"
#include "recording/ring.h"

enum {
    BUCKET_BITS = 14,
    BYTES_PER_NAME = 128, /* on average */
    MOST_NAMES = FL_NVTX_EXACT_NAMES + FL_NVTX_FOLDED_NAMES,
};

/* Once it is in a bucket, only `scope` changes. Its address is a registered string's handle. */
struct name {
    const char *text;
    struct name *next;
    _Atomic uint32_t scope; /* 0 until a range has this name */
    uint16_t length, domain;
};

static struct name *_Atomic buckets[1 << BUCKET_BITS];
static struct name names[MOST_NAMES];
static char texts[MOST_NAMES * BYTES_PER_NAME];
static _Atomic uint64_t used; /* of `names` in the upper half, and of `texts` in the lower */
static struct name other = { .text = "(other NVTX ranges)" };

static size_t bucket_of(unsigned domain, const char *text, size_t length)
{
    uint64_t hash = domain, word;
    for (; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = fl_hash_step(hash, word);
    }
    for (word = 0; length > 0; length--)
        word = word << 8 | (unsigned char)text[length - 1];
    return fl_hash_step(hash, word << 8) >> (64 - BUCKET_BITS);
}

/* NULL if that would make more than `limit` names, or take more text than is their share. */
static struct name *new_name(unsigned domain, const char *text, size_t length, uint32_t limit)
{
    uint64_t before = atomic_load(&used), after;
    do {
        after = before + ((uint64_t)1 << 32) + length + 1;
        if (after >> 32 > limit || (uint32_t)after > limit * BYTES_PER_NAME)
            return NULL;
    } while (!atomic_compare_exchange_weak(&used, &before, after));
    struct name *name = &names[before >> 32];
    name->text = memcpy(&texts[(uint32_t)before], text, length);
    name->length = (uint16_t)length;
    name->domain = (uint16_t)domain;
    return name;
}

/* Threads that race may each add the same name. The probe gives both the same scope. */
static struct name *find_or_add(unsigned domain, const char *text, size_t length, uint32_t limit)
{
    struct name *_Atomic *bucket = &buckets[bucket_of(domain, text, length)];
    struct name *first = atomic_load_explicit(bucket, memory_order_acquire);
    for (struct name *name = first; name; name = name->next) {
        if (name->length == length && name->domain == domain &&
            memcmp(name->text, text, length) == 0)
            return name;
    }
    struct name *added = new_name(domain, text, length, limit);
    if (!added)
        return NULL;
    do
        added->next = first;
    while (!atomic_compare_exchange_weak(bucket, &first, added));
    return added;
}

static struct name *name_of(unsigned domain, const char *text, size_t length)
{
    struct name *name = find_or_add(domain, text, length, FL_NVTX_EXACT_NAMES);
    if (name)
        return name;
    char folded[FL_MAX_NAME];
    name = find_or_add(domain, folded, fl_nvtx_fold_numbers(folded, text, length), MOST_NAMES);
    return name ? name : &other;
}

static const char *or_unnamed(const char *text)
{
    return text && *text ? text : FL_NVTX_UNNAMED;
}

static uint32_t scope_of(const struct fl_probe *probe, struct name *name)
{
    uint32_t scope = atomic_load_explicit(&name->scope, memory_order_acquire);
    if (!scope) {
        scope = probe->define(&(struct fl_scope){
            .name = name->text,
            .stage = fl_nvtx_domain_name(name->domain),
            .origin = FL_ORIGIN_NVTX,
        });
        atomic_store_explicit(&name->scope, scope, memory_order_release);
    }
    return scope;
}

uint32_t fl_nvtx_scope_of_text(const struct fl_probe *probe, unsigned domain, const char *text)
{
    text = or_unnamed(text);
    size_t length = fl_nvtx_plain_length(text, fl_nvtx_fitting_length(text));
    return scope_of(probe, name_of(domain, text, length));
}

void *fl_nvtx_register(unsigned domain, const char *text)
{
    text = or_unnamed(text);
    return name_of(domain, text, fl_nvtx_fitting_length(text));
}

static struct name *registered(const void *handle)
{
    uintptr_t index = ((uintptr_t)handle - (uintptr_t)names) / sizeof *names;
    if (index < MOST_NAMES)
        return &names[index];
    return handle == &other ? &other : NULL;
}

const char *fl_nvtx_text_of_handle(const void *handle)
{
    const struct name *name = registered(handle);
    return name ? name->text : NULL;
}

uint32_t fl_nvtx_scope_of_handle(const struct fl_probe *probe, unsigned domain, const void *handle)
{
    struct name *name = registered(handle);
    if (name == &other)
        return scope_of(probe, name);
    if (!name || name->domain != domain)
        return fl_nvtx_scope_of_text(probe, domain, fl_nvtx_text_of_handle(handle));
    uint32_t scope = atomic_load_explicit(&name->scope, memory_order_acquire);
    if (!scope) {
        scope = fl_nvtx_scope_of_text(probe, domain, name->text);
        atomic_store_explicit(&name->scope, scope, memory_order_release);
    }
    return scope;
}
