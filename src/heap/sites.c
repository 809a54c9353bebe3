/* Finds the site of a sample. Unwinding is most of a sample's cost, so a loop that only churns is
 * spared it: a route, which is all that is cheap to know of a request, remembers where it led. */
#include "heap/blocks.h"

enum {
    AGREEMENTS_NEEDED = 4,
    DISTRUST = -256,
    USES_BETWEEN_CHECKS = 61, /* a prime, so as not to keep step with a loop */
    LONGEST_TURN = 256,       /* samples within which a route that churns holds nothing again */
    SHORTEST_TURN = 8,        /* likewise, for one that leads to several sites */
    ALWAYS_UNWOUND = 16 << 20,
};

static uint64_t route_key(const struct fl_capture *capture, struct fl_origin origin, uint64_t size,
                          uint64_t scope_and_kind)
{
    uint64_t key =
        fl_mix(fl_mix(scope_and_kind, (uintptr_t)origin.caller), (uintptr_t)origin.frame);
    key = fl_mix(key, (uint64_t)__builtin_clzll(size | FL_LARGE_BLOCK));
    for (size_t i = 0; i < capture->python_count; i++)
        key = fl_mix(key ^ (uint64_t)capture->python[i].stamp << 24,
                     capture->python[i].code + ((uint64_t)capture->python[i].instruction << 40));
    return key | 1;
}

static struct fl_route *route_of(struct fl_heap *heap, uint32_t key)
{
    return &heap->ledger.routes[(key >> 1) % FL_ROUTES];
}

void fl_count_on_route(struct fl_heap *heap, uint32_t key, int change)
{
    struct fl_route *route = route_of(heap, key);
    if (!key || (uint32_t)route->key != key || (change < 0 && !route->live))
        return;
    route->live += change;
    route->since_empty = route->live ? route->since_empty + (change > 0) : 0;
    if (route->live > route->most_live)
        route->most_live = route->live;
}

/* Two stacks can share a route. One that grows, or keeps anything for long, is always unwound.
 * Below one line of Python, as in a backward pass, temporaries may go to either stack. */
static bool is_trusted(struct fl_route *route, bool in_python)
{
    bool certain = route->agreements >= AGREEMENTS_NEEDED && route->since_empty < LONGEST_TURN;
    bool close_enough = in_python && route->agreements < 0 && route->since_empty < SHORTEST_TURN;
    return (certain || close_enough) && route->live < route->most_live &&
           ++route->uses % USES_BETWEEN_CHECKS;
}

static void learn_route(struct fl_route *route, uint64_t key, uint32_t site)
{
    if (route->key != key)
        *route = (struct fl_route){ .key = key };
    else if (route->site != site)
        route->agreements = DISTRUST;
    else if (route->agreements < AGREEMENTS_NEEDED)
        route->agreements++;
    route->site = site;
}

/* The last places are kept for a site of each kind that has no stack. 0 if there is no room. */
static uint16_t find_site(struct fl_heap *heap, uint32_t stack, uint32_t scope, uint32_t kind)
{
    struct fl_ledger *ledger = &heap->ledger;
    for (uint64_t at = fl_mix(stack, (uint64_t)scope << 32 | (uint64_t)kind << 28) >> 32;; at++) {
        uint16_t *id = &ledger->site_index[at % (2 * (size_t)FL_PAGE_SITES)];
        if (!*id) {
            if (ledger->site_count + 1 >= FL_PAGE_SITES - (stack || scope ? FL_HEAP_KINDS : 0))
                return 0;
            *id = (uint16_t)++ledger->site_count;
            heap->page->sites[*id] =
                (struct fl_page_site){ .stack = stack, .scope = scope, .kind = kind };
            heap->page->site_count = *id;
            return *id;
        }
        const struct fl_page_site *site = &heap->page->sites[*id];
        if (site->stack == stack && site->scope == scope && site->kind == kind)
            return *id;
    }
}

static uint16_t site_of_capture(struct fl_heap *heap, const struct fl_capture *capture,
                                uint32_t scope, enum fl_heap_kind kind)
{
    uint32_t stack = fl_intern_capture(&heap->page->tables, capture);
    uint16_t site = find_site(heap, stack, scope, kind);
    if (site)
        return site;
    heap->page->dropped++;
    return find_site(heap, 0, 0, kind);
}

static bool lock_with_stack(struct fl_heap *heap, struct fl_block *block, enum fl_heap_kind kind,
                            struct fl_origin origin, struct fl_capture *capture)
{
    uint32_t scope = fl_innermost_scope();
    fl_capture_python(capture);
    uint64_t key = route_key(capture, origin, block->size, (uint64_t)scope << 8 | kind);
    struct fl_route *route = route_of(heap, block->route = (uint32_t)key);
    if (!fl_lock_heap(heap))
        return false;
    if (route->key == key && block->size < ALWAYS_UNWOUND &&
        is_trusted(route, capture->python_count)) {
        block->site = (uint16_t)route->site;
        return true;
    }
    fl_unlock_heap(heap);
    fl_capture_native(capture, NULL);
    if (!fl_lock_heap(heap))
        return false;
    block->site = site_of_capture(heap, capture, scope, kind);
    learn_route(route, key, block->site);
    return true;
}

bool fl_lock_with_site(struct fl_heap *heap, struct fl_block *block, enum fl_heap_kind kind,
                       struct fl_origin origin)
{
    /* A capture is too large for the smallest of threads' stacks. */
    for (int i = 0; kind != FL_HEAP_ARENA && i < FL_CAPTURES; i++) {
        if (heap->capturing[i] || atomic_exchange(&heap->capturing[i], true))
            continue;
        bool locked = lock_with_stack(heap, block, kind, origin, &heap->captures[i]);
        atomic_store_explicit(&heap->capturing[i], false, memory_order_release);
        return locked;
    }
    if (!fl_lock_heap(heap))
        return false;
    block->site = find_site(heap, 0, 0, kind);
    return true;
}
