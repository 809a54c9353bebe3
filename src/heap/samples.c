#include "heap/samples.h"

#include <errno.h>

#include "heap/python_objects.h"

enum {
    MOST_RESERVATIONS = 2048
};

static void keep_part(struct fl_heap *heap, const struct fl_block *whole, uint64_t start,
                      uint64_t end)
{
    if (start >= end || (!whole->site && heap->ledger.reservation_count >= MOST_RESERVATIONS))
        return;
    struct fl_block part = *whole;
    part.address = start;
    part.size = end - start;
    if (whole->weight == whole->size)
        part.weight = part.size;
    else
        part.weight = (uint64_t)((double)whole->weight * (double)part.size / (double)whole->size);
    fl_add_block(heap, &part);
}

static struct fl_block *mapping_at(struct fl_heap *heap, uint32_t place, uint64_t before)
{
    if (place >= heap->ledger.mapping_count)
        return NULL;
    struct fl_block *block = &heap->ledger.blocks[heap->ledger.mappings[place]];
    return block->address < before ? block : NULL;
}

static void cut_out(struct fl_heap *heap, struct fl_block *block, uint64_t start, uint64_t end)
{
    struct fl_block whole = *block;
    fl_drop_block(heap, block);
    keep_part(heap, &whole, whole.address, start);
    keep_part(heap, &whole, end, whole.address + whole.size);
}

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* For memory that went without our seeing it, as by a system call of the job's own. */
static void drop_stale(struct fl_heap *heap, const struct fl_block *sample)
{
    uint64_t start = sample->address, end = start + sample->size;
    struct fl_block *stale;
    if (!sample->mapped && (stale = fl_find_block(heap, start)))
        fl_drop_block(heap, stale);
    while (sample->mapped && (stale = mapping_at(heap, fl_find_mapping(heap, start), end)))
        cut_out(heap, stale, start, end);
}

/* Without the lock: whoever has it next drops the block. */
static void leave_for_sweep(struct fl_heap *heap, struct fl_block *block, uint64_t address)
{
    block->freed = address;
    heap->has_freed = true;
}

void fl_record_sample(struct fl_block *sample, enum fl_heap_kind kind, struct fl_origin origin,
                      struct fl_block *former)
{
    int saved_errno = errno;
    fl_heap_thread.busy = true;
    if (fl_heap_thread.expects_arena)
        kind = FL_HEAP_ARENA;
    struct fl_heap *heap = fl_open_heap();
    if (heap &&
        (sample->site ? fl_lock_heap(heap) : fl_lock_with_site(heap, sample, kind, origin))) {
        if (former && former->moving && former->address)
            fl_drop_block(heap, former);
        former = NULL;
        drop_stale(heap, sample);
        sample->born = heap->page->peak.serial;
        if (fl_admit_block(heap, sample))
            fl_add_block(heap, sample);
        fl_unlock_heap(heap);
    } else if (heap) {
        heap->page->dropped++;
    }
    fl_heap_thread.busy = false;
    errno = saved_errno;
    if (former)
        fl_end_move(former);
}

void fl_note_free(uint64_t address)
{
    struct fl_heap *heap = fl_heap;
    struct fl_block *block = heap && heap->page ? fl_find_block(heap, address) : NULL;
    if (!block)
        return;
    int saved_errno = errno;
    bool is_object = block->kind == FL_HEAP_PYTHON;
    if (fl_enter_heap(heap)) {
        if (block->address == address && !block->moving && !block->mapped) { /* or was thinned */
            fl_before_release(heap, block, address, block->size, true);
            fl_drop_block(heap, block);
        }
        fl_leave_heap(heap);
    } else {
        leave_for_sweep(heap, block, address);
    }
    if (is_object)
        fl_after_object_freed();
    errno = saved_errno;
}

struct fl_block *fl_begin_move(uint64_t address, uint64_t size)
{
    struct fl_heap *heap = fl_heap;
    struct fl_block *block = heap && heap->page ? fl_find_block(heap, address) : NULL;
    if (!block)
        return NULL;
    int saved_errno = errno;
    if (fl_enter_heap(heap)) {
        block = fl_find_block(heap, address);
        if (block) {
            fl_before_release(heap, block, address, block->size, size < block->size);
            fl_detach_block(heap, block);
        }
        fl_leave_heap(heap);
    } else {
        leave_for_sweep(heap, block, address);
        block = NULL;
    }
    errno = saved_errno;
    return block;
}

void fl_end_move(struct fl_block *block)
{
    int saved_errno = errno;
    struct fl_heap *heap = fl_heap;
    if (fl_enter_heap(heap)) {
        if (block->moving && block->address)
            fl_drop_block(heap, block);
        fl_leave_heap(heap);
    } else {
        leave_for_sweep(heap, block, block->address);
    }
    errno = saved_errno;
}

void fl_note_unmap(uint64_t address, uint64_t size, bool falls, struct fl_block *first)
{
    int saved_errno = errno;
    struct fl_heap *heap = fl_heap;
    if (first)
        first->size = 0;
    if (heap && heap->ledger.mapping_count && fl_enter_heap(heap)) {
        uint64_t end = address + size;
        for (struct fl_block *block;
             (block = mapping_at(heap, fl_find_mapping(heap, address), end));) {
            if (first && !first->size)
                *first = *block;
            uint64_t from = later(address, block->address);
            fl_before_release(heap, block, from, earlier(end, block->address + block->size) - from,
                              falls);
            cut_out(heap, block, address, end);
        }
        fl_leave_heap(heap);
    }
    errno = saved_errno;
}

void fl_note_reservation(uint64_t address, uint64_t size)
{
    int saved_errno = errno;
    fl_heap_thread.busy = true;
    struct fl_heap *heap = fl_open_heap();
    if (heap && fl_lock_heap(heap)) {
        struct fl_block reservation = { .address = address, .size = size, .mapped = true };
        drop_stale(heap, &reservation);
        if (heap->ledger.reservation_count < MOST_RESERVATIONS &&
            fl_admit_block(heap, &reservation))
            fl_add_block(heap, &reservation);
        fl_unlock_heap(heap);
    }
    fl_heap_thread.busy = false;
    errno = saved_errno;
}

bool fl_take_reserved(uint64_t *address, uint64_t *size)
{
    int saved_errno = errno;
    struct fl_heap *heap = fl_heap;
    struct fl_block *block = NULL;
    if (heap && heap->ledger.mapping_count && fl_enter_heap(heap)) {
        uint64_t end = *address + *size;
        uint32_t place = fl_find_mapping(heap, *address);
        while ((block = mapping_at(heap, place, end)) && block->site)
            place++;
        if (block) {
            *address = later(*address, block->address);
            *size = earlier(end, block->address + block->size) - *address;
            cut_out(heap, block, *address, *address + *size);
        }
        fl_leave_heap(heap);
    }
    errno = saved_errno;
    return block;
}

void fl_heap_expect_object(size_t size, uint64_t weight)
{
    struct fl_heap_thread *thread = &fl_heap_thread;
    thread->object_size = size;
    thread->object_weight = weight;
    thread->beyond += thread->countdown;
    thread->countdown = 0;
}

bool fl_heap_object_came(void)
{
    bool came = !fl_heap_thread.object_size;
    fl_heap_thread.object_size = 0;
    return came;
}

int64_t fl_heap_object_bytes(void)
{
    const struct fl_heap *heap = fl_heap;
    return heap ? heap->ledger.object_bytes : 0;
}

void fl_heap_expect_arena(bool expected)
{
    fl_heap_thread.expects_arena = expected;
}
