#include "recording/thin_input.h"

#include <errno.h>

#include "base/array.h"
#include "base/clock.h"
#include "recording/stack_decoder.h"
#include "recording/thin_stacks.h"

enum {
    PARTS_LIMIT = 32 << 20,
    STACKS_BUDGET = 4 << 20,
};

struct fl_file_name fl_thin_input_name(const struct fl_thinning *job, uint32_t index)
{
    bool archive = index == job->archived;
    return fl_file_name(job->head.stream, archive ? FL_FILE_ARCHIVE : FL_FILE_SEGMENT, index);
}

int fl_thin_read(const struct fl_thinning *job, struct fl_loader *loader,
                 int (*read)(void *context, const struct fl_input_block *block), void *context)
{
    for (uint32_t index = job->archived; index <= job->head.index; index++) {
        struct fl_block_file file;
        struct fl_input_block block = { .file = &file, .in_archive = index == job->archived };
        int result = fl_block_file_open(job->folder, fl_thin_input_name(job, index).text, &file);
        for (int64_t offset = 0; !result || result == -EBADMSG;) {
            result = fl_block_file_skim(&file, loader, &offset, &block.found);
            if (!result)
                result = read(context, &block);
            if (*job->cancelled)
                result = -ECANCELED;
            *job->progress = fl_now();
        }
        fl_block_file_close(&file);
        if (result != -ENODATA && result != -ENOENT)
            return result;
    }
    return 0;
}

struct stack_input {
    const struct fl_thinning *job;
    struct fl_loader *loader;
    struct fl_catalog *catalog;
    struct fl_stack_table table;
    struct fl_stack_decoder decoder;
    bool has_data;
};

static int read_parts(void *context, const struct fl_input_block *block)
{
    struct stack_input *input = context;
    uint8_t kind = block->found.block.kind;
    input->has_data |= kind == FL_BLOCK_SAMPLES || kind == FL_BLOCK_HEAP || kind == FL_BLOCK_LIVE;
    if (kind != FL_BLOCK_PARTS)
        return 0;
    struct fl_cursor payload;
    int result = fl_block_file_load(block->file, input->loader, &block->found, &payload);
    return result ? result : fl_stack_table_load(&input->table, payload, block->in_archive);
}

static int read_data(void *context, const struct fl_input_block *block)
{
    struct stack_input *input = context;
    uint8_t kind = block->found.block.kind;
    if (!fl_stack_decoder_wants(&input->decoder, kind))
        return 0;
    struct fl_cursor payload;
    int result = fl_block_file_load(block->file, input->loader, &block->found, &payload);
    return result ? result : fl_decode_stacks(&input->decoder, kind, payload, block->in_archive);
}

static int scan(void *context, const struct fl_visitor *visitor)
{
    struct stack_input *input = context;
    input->decoder = (struct fl_stack_decoder){ .catalog = input->catalog,
                                                .table = &input->table,
                                                .visitor = visitor };
    int result = fl_thin_read(input->job, input->loader, read_data, input);
    fl_stack_decoder_free(&input->decoder);
    fl_catalog_rewind(input->catalog);
    return result;
}

int fl_thin_read_stacks(const struct fl_thinning *job, struct fl_loader *loader,
                        struct fl_catalog *catalog, int64_t duration, struct fl_buffer *drafts)
{
    struct fl_part_store store = { .parts.limit = PARTS_LIMIT };
    struct stack_input input = {
        .job = job, .loader = loader, .catalog = catalog, .table.store = &store
    };
    struct fl_stack_thinning thinning = {
        .table = &input.table,
        .catalog = catalog,
        .scan = scan,
        .context = &input,
        .duration = duration,
        .budget = fl_min(job->budget / 3, STACKS_BUDGET),
        .codec = &loader->codec,
    };
    for (size_t i = 0; i < catalog->count; i++)
        catalog->entries[i]->track.index = i;
    int result = fl_thin_read(job, loader, read_parts, &input);
    if (!result && input.has_data)
        result = fl_part_store_build(&store);
    if (!result && input.has_data)
        result = fl_stack_table_build(&input.table, catalog);
    if (!result && input.has_data)
        result = fl_thin_stacks(&thinning, drafts);
    fl_stack_table_free(&input.table);
    fl_part_store_free(&store);
    return result;
}
