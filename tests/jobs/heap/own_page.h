/* Lets a job read what the sampler knows of it. Each case works in a scope of its own. */
#include <stdio.h>
#include <stdlib.h>

#include "probe/probe.h"
#include "recording/heap_page.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))

static inline struct fl_heap_page *own_page(void)
{
    struct fl_heap_page *page = floodline_probe()->heap_page();
    CHECK(page);
    return page;
}

/* Ends the last one that this thread began. */
static inline uint32_t enter(const char *name)
{
    static _Thread_local fl_token token;
    const struct fl_probe *probe = floodline_probe();
    uint32_t scope = probe->define(&(struct fl_scope){ .name = name });
    probe->end(token);
    token = probe->begin(scope);
    return scope;
}

static inline size_t held(uint32_t scope, enum fl_heap_kind kind)
{
    const struct fl_heap_page *page = own_page();
    int64_t sum = 0;
    for (uint32_t i = 1; i <= page->site_count; i++)
        if (page->sites[i].scope == scope && page->sites[i].kind == kind)
            sum += page->sites[i].bytes;
    return (size_t)sum;
}

static inline bool is_near(size_t estimate, size_t truth, double share)
{
    return estimate > truth * (1 - share) && estimate < truth * (1 + share);
}
