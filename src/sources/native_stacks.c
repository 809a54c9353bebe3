#include "sources/native_stacks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "recording/dictionary.h"
#include "sources/caller_search.h"
#include "sources/thread_copy.h"
#include "unwind/unwinder.h"

enum {
    CACHE_BITS = 9,
    LONGEST_WALK = 16384,
    BLOCK = 1024,
    BLOCKS = 16
};

struct fl_native_stacks {
    struct fl_code_map map;
    struct fl_cached_step cache[1 << CACHE_BITS];
    uint64_t mpi_digest;
};

/* One read. What lies outside the copy is fetched in blocks: code does not change, and the outer
 * frames of so deep a stack seldom do. */
struct walk {
    struct fl_code_map *map;
    struct fl_thread_copy copy;
    const struct fl_module *mpi; /* the innermost of MPI's libraries, which a binding may wrap */
    uint64_t mpi_entry;          /* the stack pointer of the outermost frame in it */
    uint64_t block_starts[BLOCKS];
    uint8_t blocks[BLOCKS][BLOCK];
};

struct fl_native_stacks *fl_native_stacks_open(pid_t pid, const struct fl_space *space)
{
    struct fl_native_stacks *stacks = calloc(1, sizeof *stacks);
    if (stacks)
        stacks->map = (struct fl_code_map){ .pid = pid, .space = space };
    return stacks;
}

void fl_native_stacks_close(struct fl_native_stacks *stacks)
{
    if (stacks)
        fl_code_map_free(&stacks->map);
    free(stacks);
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    struct walk *walk = context;
    const struct fl_space *space = walk->map->space;
    uint64_t offset = address - walk->copy.start;
    if (offset < walk->copy.size && size <= walk->copy.size - offset) {
        memcpy(out, walk->copy.stack + offset, size);
        return true;
    }
    uint64_t start = address - address % BLOCK, place = address / BLOCK % BLOCKS;
    if (!start || address % BLOCK + size > BLOCK)
        return space->read(space->context, address, out, size);
    if (walk->block_starts[place] != start)
        walk->block_starts[place] =
            space->read(space->context, start, walk->blocks[place], BLOCK) ? start : 0;
    if (!walk->block_starts[place])
        return false;
    memcpy(out, walk->blocks[place] + address % BLOCK, size);
    return true;
}

static uint64_t find_frame_table(void *context, uint64_t address)
{
    const struct fl_code_range *range = fl_code_map_find(((struct walk *)context)->map, address);
    return range ? range->frame_table : 0;
}

static struct fl_native_call describe(struct fl_code_map *map, uint64_t address)
{
    static const struct fl_module no_file = { FL_ANONYMOUS_CODE, "" };
    const struct fl_code_range *range = fl_code_map_find(map, address);
    if (!range || !range->module)
        return (struct fl_native_call){ .module = &no_file };
    return (struct fl_native_call){
        .module = range->module,
        .offset = address - range->bias,
        .is_python_loop = address - range->python_loop.address < range->python_loop.size,
    };
}

static bool step(const struct fl_unwinder *unwinder, struct fl_code_map *map,
                 struct fl_registers *registers)
{
    if (fl_register_is_known(registers, FL_FP))
        return fl_unwind_step(unwinder, registers);
    struct fl_registers before = *registers;
    if (fl_unwind_step(unwinder, registers))
        return true;
    *registers = before;
    return !fl_is_outermost(unwinder, registers) && fl_search_for_caller(unwinder, map, registers);
}

static void note_mpi_frame(struct walk *walk, const struct fl_code_range *range)
{
    if (!range || !range->module)
        return;
    if (!walk->mpi && strstr(range->module->path, "/libmpi"))
        walk->mpi = range->module;
    if (range->module == walk->mpi)
        walk->mpi_entry = walk->copy.registers.values[FL_SP];
}

static uint64_t digest_from(const struct fl_thread_copy *copy, uint64_t address)
{
    uint64_t digest = 1, word;
    if (address - copy->start >= copy->size)
        return 0;
    for (size_t at = address - copy->start; at + sizeof word <= copy->size; at += sizeof word) {
        memcpy(&word, copy->stack + at, sizeof word);
        digest = fl_hash_step(digest, word);
    }
    return digest | 1;
}

static int unwind(struct fl_native_stacks *stacks, struct walk *walk, struct fl_native_call *calls)
{
    struct fl_unwinder unwinder = { .space = { read_memory, walk },
                                    .find_frame_table = find_frame_table,
                                    .cache = stacks->cache,
                                    .cache_bits = CACHE_BITS };
    struct fl_registers *registers = &walk->copy.registers;
    uint64_t addresses[FL_MAX_STACK_DEPTH];
    size_t depth = 0;
    do {
        uint64_t address = fl_frame_address(registers);
        const struct fl_code_range *range = fl_code_map_find(walk->map, address);
        if (!range && !registers->interrupted)
            break;
        note_mpi_frame(walk, range);
        addresses[fl_place_of_frame(depth++)] = address;
        unwinder.generation = walk->map->generation;
    } while (depth < LONGEST_WALK && step(&unwinder, walk->map, registers));
    size_t count = fl_settle_frames(addresses, depth);
    for (size_t i = 0; i < count; i++)
        calls[i] = describe(walk->map, addresses[i]);
    return (int)count;
}

int fl_native_stacks_read(struct fl_native_stacks *stacks, pid_t tid, bool may_pause,
                          struct fl_native_call calls[static FL_MAX_STACK_DEPTH])
{
    struct fl_code_map *map = &stacks->map;
    struct walk *walk = malloc(sizeof *walk);
    stacks->mpi_digest = 0;
    if (!walk)
        return -ENOMEM;
    walk->map = map;
    walk->mpi = NULL;
    memset(walk->block_starts, 0, sizeof walk->block_starts);
    int result = fl_copy_waiting_thread(map->pid, tid, map->space, &walk->copy);
    if (result == -EBUSY && may_pause)
        result = fl_copy_running_thread(tid, map->space, &walk->copy);
    if (!result) {
        fl_code_map_begin(map, tid);
        result = unwind(stacks, walk, calls);
        stacks->mpi_digest = walk->mpi ? digest_from(&walk->copy, walk->mpi_entry) : 0;
    }
    free(walk);
    return result;
}

uint64_t fl_native_stacks_mpi_digest(const struct fl_native_stacks *stacks)
{
    return stacks->mpi_digest;
}
