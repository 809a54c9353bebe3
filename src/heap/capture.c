#include "heap/capture.h"

#include <string.h>

#include "base/array.h"
#include "heap/own_space.h"
#include "heap/tables.h"
#include "unwind/unwinder.h"

enum {
    STEP_CACHE_BITS = 12,
    FRAME_CACHE_BITS = 12,
    DEEPEST_HANDLER = 16,
    LONGEST_WALK = 1024,
    LONGEST_LAST_WALK = 1 << 20, /* to the far end of a stack that has overflowed */
};

/* The linker's names for the bounds of this library's code. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _etext[] __attribute__((visibility("hidden")));

static uint64_t find_frame_table(void *own, uint64_t address)
{
    struct fl_own_module module;
    return fl_find_own_module(own, address, &module) ? module.image.frame_table : 0;
}

static struct fl_unwinder open_unwinder(struct fl_own_space *own)
{
    static struct fl_cached_step cache[1 << STEP_CACHE_BITS];
    fl_own_space_open(own);
    return (struct fl_unwinder){ .space = { fl_own_read, own },
                                 .find_frame_table = find_frame_table,
                                 .cache = cache,
                                 .cache_bits = STEP_CACHE_BITS,
                                 .generation = fl_own_generation() };
}

const void *fl_find_signal_context(const void *context)
{
    struct fl_own_space own;
    const struct fl_unwinder unwinder = open_unwinder(&own);
    struct fl_registers registers;
    bool going = fl_read_context(&unwinder.space, (uint64_t)context, &registers);
    for (int i = 0; going && i < DEEPEST_HANDLER; i++) {
        uint64_t sp = registers.values[FL_SP];
        going = fl_unwind_step(&unwinder, &registers);
        if (going && registers.interrupted)
            return (const void *)fl_signal_context(sp); // NOLINT(performance-no-int-to-ptr)
    }
    return NULL;
}

void fl_capture_native(struct fl_capture *capture, const void *context)
{
    struct fl_own_space own;
    const struct fl_unwinder unwinder = open_unwinder(&own);
    struct fl_registers registers;
    if (!context || !fl_read_context(&unwinder.space, (uint64_t)context, &registers))
        fl_own_registers(&registers);
    size_t depth = 0, steps_left = context ? LONGEST_LAST_WALK : LONGEST_WALK;
    do {
        uint64_t address = fl_frame_address(&registers);
        if (capture->python_count && fl_is_python_loop(address))
            break;
        if (address < (uint64_t)__ehdr_start || address >= (uint64_t)_etext)
            capture->native[fl_place_of_frame(depth++)] = address;
    } while (--steps_left && fl_unwind_step(&unwinder, &registers));
    capture->native_count = fl_settle_frames(capture->native, depth);
}

/* What addresses stood for in `generation`. */
static struct {
    uint32_t generation;
    bool in_use;
    unsigned module_count;
    struct known_module {
        uint64_t start, end, bias;
        uint32_t id;
    } modules[32];
    struct known_frame {
        uint64_t address;
        uint32_t id;
    } frames[1 << FRAME_CACHE_BITS];
} known;

/* Each takes a site, and those run out before the tables do. */
static uint32_t whole_stack_count;

static void forget_addresses(void)
{
    if (known.in_use)
        memset(&known, 0, sizeof known);
    known.generation = fl_own_generation();
}

void fl_forget_stacks(void)
{
    forget_addresses();
    fl_forget_tables();
    fl_forget_python_calls();
    whole_stack_count = 0;
}

/* NULL for code that was made at run time. */
static const struct known_module *find_module(struct fl_stack_tables *tables, uint64_t address)
{
    for (size_t i = 0; i < known.module_count && i < FL_COUNT(known.modules); i++)
        if (address >= known.modules[i].start && address < known.modules[i].end)
            return &known.modules[i];
    static char path[PATH_MAX], build_id[FL_BUILD_ID_TEXT];
    struct fl_own_space own;
    struct fl_own_module module;
    fl_own_space_open(&own);
    if (!fl_find_own_module(&own, address, &module))
        return NULL;
    fl_python_notice(module.image.start);
    fl_own_module_path(&module, path);
    fl_read_build_id(&(struct fl_space){ fl_own_read, &own }, &module.image, build_id);
    struct known_module *entry = &known.modules[known.module_count++ % FL_COUNT(known.modules)];
    *entry =
        (struct known_module){ module.image.start, module.image.end, module.image.bias,
                               fl_intern_module(tables, &(struct fl_module){ path, build_id }) };
    return entry;
}

static uint32_t intern_address(struct fl_stack_tables *tables, uint64_t address)
{
    static const struct fl_module no_file = { FL_ANONYMOUS_CODE, "" };
    struct known_frame *frame =
        &known.frames[address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FRAME_CACHE_BITS)];
    if (frame->address == address && frame->id)
        return frame->id;
    known.in_use = true;
    const struct known_module *module = find_module(tables, address);
    uint32_t module_id = module ? module->id : fl_intern_module(tables, &no_file);
    uint64_t offset = module ? address - module->bias : 0;
    *frame = (struct known_frame){ address,
                                   module_id ? fl_intern_offset(tables, module_id, offset) : 0 };
    return frame->id;
}

/* As the tables fill, new stacks keep fewer and fewer frames: none twice, and only the innermost
 * few of each module and each Python file. Whichever of those is the user's, its innermost frames
 * remain. A module gets more, since the templates that it uses are part of it. */
static const struct detail {
    unsigned from_percent;
    unsigned of_module, of_file;
} details[] = {
    { 25, 32, 32 }, { 45, 12, 3 }, { 65, 8, 1 }, { 85, 4, 1 }, { 95, 1, 1 },
};

static size_t reduce(const struct fl_stack_tables *tables, uint32_t *frames, size_t count,
                     const struct detail *detail)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct fl_page_frame *frame = &tables->frames[frames[i]];
        unsigned room = frame->module ? detail->of_module : detail->of_file;
        for (size_t j = 0; j < kept && room; j++) {
            const struct fl_page_frame *inner = &tables->frames[frames[j]];
            if (inner == frame)
                room = 0;
            else if (inner->module == frame->module &&
                     (frame->module || inner->file == frame->file))
                room--;
        }
        if (room)
            frames[kept++] = frames[i];
    }
    return kept;
}

static uint32_t intern_reduced(struct fl_stack_tables *tables, uint32_t *frames, size_t count)
{
    int64_t percent = fl_max(100 * (int64_t)tables->stack_count / FL_PAGE_STACKS,
                             100 * (int64_t)whole_stack_count / FL_PAGE_SITES);
    /* A stack keeps the id that it got when there was more room. */
    for (size_t level = 0;; level++) {
        uint32_t id = fl_intern_frames(tables, frames, count, false);
        if (id)
            return id;
        if (level == FL_COUNT(details) || percent < details[level].from_percent)
            break;
        count = reduce(tables, frames, count, &details[level]);
    }
    whole_stack_count++;
    return fl_intern_frames(tables, frames, count, true);
}

uint32_t fl_intern_capture(struct fl_stack_tables *tables, const struct fl_capture *capture)
{
    static uint32_t frames[2 * FL_MAX_STACK_DEPTH];
    if (known.generation != fl_own_generation())
        forget_addresses();
    /* Each half ends at a frame that finds no room: to skip it would put the blame on its caller.
     */
    size_t count = 0;
    for (size_t i = 0; i < capture->native_count; i++, count++)
        if (!(frames[count] = intern_address(tables, capture->native[i])))
            break;
    /* However deep the native half is, Python's innermost frames are not the ones left out. */
    if (count + capture->python_count > FL_MAX_STACK_DEPTH)
        count = fl_min(count, FL_INNER_FRAMES / 3);
    for (size_t i = 0; i < capture->python_count; i++, count++)
        if (!(frames[count] = fl_intern_python_call(tables, capture->python[i])))
            break;
    if (count > FL_MAX_STACK_DEPTH) {
        memmove(frames + FL_INNER_FRAMES, frames + count - FL_OUTER_FRAMES,
                FL_OUTER_FRAMES * sizeof *frames);
        count = FL_MAX_STACK_DEPTH;
    }
    return count ? intern_reduced(tables, frames, count) : 0;
}
