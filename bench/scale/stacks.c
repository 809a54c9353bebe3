/* Importing torch leaves some 900 heap sites in a process, at the ends of 10,000 distinct stacks.
 */
#include <stdio.h>

#include "cluster.h"

enum {
    IMPORT_PATHS = 6000,
    IMPORT_SITES = 900,
    PYTHON_FRAMES = 3000,
    NATIVE_FRAMES = 2000,
    OWN_PYTHON = 6, /* a path adds so many frames to those of an earlier one */
    OWN_NATIVE = 4,
};

static uint32_t python_frame(struct fl_writer *writer, int64_t number)
{
    char function[32], file[96];
    snprintf(function, sizeof function, "function_%d", (int)number % 700);
    snprintf(file, sizeof file, "/opt/venv/lib/python3.12/site-packages/torch/module_%d.py",
             (int)number % 900);
    return fl_writer_python_frame(writer, &(struct fl_location){ function, file, number % 997 });
}

static uint32_t user_frame(struct fl_writer *writer, const char *function, uint32_t line)
{
    return fl_writer_python_frame(writer, &(struct fl_location){ function, "/job/train.py", line });
}

static uint32_t native_frame(struct fl_writer *writer, int64_t number)
{
    static const struct fl_module library = {
        "/opt/venv/lib/python3.12/site-packages/torch/lib/libtorch_cpu.so", "5f1c0de5"
    };
    char function[64];
    snprintf(function, sizeof function, "c10::impl::registration_%d(c10::Library&)", (int)number);
    uint32_t frame = fl_writer_native_frame(writer, &library, 0x100000 + 52 * (uint64_t)number);
    fl_writer_symbols(writer, frame, &(struct fl_location){ function, "", 0 }, 1);
    return frame;
}

static uint32_t import_stack(struct fl_writer *writer, int64_t path)
{
    static const struct fl_location importer = { "_find_and_load", "<frozen importlib._bootstrap>",
                                                 1360 };
    uint32_t frames[FL_MAX_STACK_DEPTH];
    size_t count = 0;
    uint64_t state = (uint64_t)path * 7919;
    while (count < OWN_NATIVE)
        frames[count++] = native_frame(writer, draw(&state, NATIVE_FRAMES));
    for (int64_t at = path; at; at /= 3) {
        state = (uint64_t)at * 104729;
        for (int i = 1; i < OWN_PYTHON; i++)
            frames[count++] = python_frame(writer, draw(&state, PYTHON_FRAMES));
        frames[count++] = fl_writer_python_frame(writer, &importer);
    }
    frames[count++] = user_frame(writer, "<module>", 3);
    return fl_writer_stack(writer, frames, count);
}

void write_imports(struct recorder *recorder, const struct process *process, int64_t time)
{
    enum {
        TICKS = 30
    };
    if (!recorder->plan->imports || time > TICKS * TICK)
        return;
    struct fl_site_update updates[IMPORT_SITES / TICKS];
    for (size_t i = 0; i < IMPORT_SITES / TICKS; i++) {
        int64_t path = draw(&recorder->random, 1 + draw(&recorder->random, IMPORT_PATHS));
        int64_t bytes = (1 + draw(&recorder->random, 2)) * 256 * FL_KIB;
        updates[i] = (struct fl_site_update){ import_stack(recorder->writer, path),
                                              FL_NO_SCOPE,
                                              FL_HEAP_MALLOC,
                                              { bytes, 0, bytes / 96 } };
    }
    fl_writer_heap(recorder->writer, process->track, time, updates, IMPORT_SITES / TICKS);
}

void name_busy_stacks(struct recorder *recorder)
{
    struct fl_writer *writer = recorder->writer;
    for (uint32_t i = 0; i < BUSY_STACKS; i++) {
        uint32_t frames[14];
        for (size_t depth = 0; depth < 12; depth++)
            frames[depth] = python_frame(writer, i / (depth + 1) * 12 + (int64_t)depth);
        frames[12] = user_frame(writer, "step", 60 + i % 8);
        frames[13] = user_frame(writer, "<module>", 120);
        recorder->busy_stacks[i] = fl_writer_stack(writer, frames, 14);
    }
    uint32_t frames[] = { user_frame(writer, "remember", 41), user_frame(writer, "<module>", 120) };
    recorder->leak_stack = fl_writer_stack(writer, frames, 2);
}

void write_heap_and_samples(struct recorder *recorder, const struct process *process, int64_t time)
{
    struct fl_writer *writer = recorder->writer;
    uint64_t *random = &recorder->random;
    /* In sparse times every tick has samples, and every third a heap. */
    bool sparse = is_sparse(recorder->plan, time);
    int64_t tick = sparse ? time / SPARSE_TICK * 20 : time / TICK + process->pid;
    /* The main thread, and in a rank the thread of the backward pass. */
    for (int thread = 0; tick % 5 == 0 && thread <= (process->rank >= 0); thread++) {
        bool runs = process->rank >= 0 && draw(random, 4);
        struct fl_sample sample = {
            time + draw(random, 3) * FL_MILLISECOND,   process->pid + 1000 * thread,
            sparse ? SPARSE_TICK : 5 * TICK,           runs ? draw(random, 200) : 0,
            runs ? FL_STATE_RUNNING : FL_STATE_LOCKED, FL_SAMPLE_PERIODIC
        };
        size_t stack = process->rank >= 0 ? (size_t)draw(random, BUSY_STACKS) : 0;
        fl_writer_sample(writer, process->track, &sample, recorder->busy_stacks[stack]);
    }
    if (process->rank < 0 || tick % 12)
        return;
    /* All sites are there from the first reading, or their lines would grow as they turned up. */
    struct fl_site_update updates[BUSY_SITES + 1];
    size_t count = time <= 12 * TICK ? BUSY_SITES : 2, share = BUSY_SITES / count;
    for (size_t i = 0; i < count; i++) {
        size_t site = i * share + (size_t)draw(random, (int64_t)share);
        int64_t blocks = 3 + draw(random, 2);
        updates[i] = (struct fl_site_update){ recorder->busy_stacks[site],
                                              recorder->phases[site % PHASES],
                                              FL_HEAP_MALLOC,
                                              { blocks * 700 * FL_KIB, 0, blocks } };
    }
    updates[count] = (struct fl_site_update){ recorder->leak_stack,
                                              recorder->phases[0],
                                              FL_HEAP_MALLOC,
                                              { process->leaked, 0, process->leaked / FL_MIB } };
    fl_writer_heap(writer, process->track, time, updates, count + (process->leaked > 0));
    int64_t python = 200 * FL_MIB,
            blocks = 300 * FL_MIB + draw(random, 9000) * 4096 + process->leaked;
    fl_writer_row(writer, process->track, &fl_heap_layout, time,
                  (int64_t[]){ blocks + python, blocks, 0, python, python / 2, 0, 60 * FL_MIB });
}
