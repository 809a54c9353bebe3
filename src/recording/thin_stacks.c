#include "recording/thin_stacks.h"

#include <errno.h>

#include "base/array.h"
#include "recording/block.h"

#define FINEST_WIDTH (INT64_C(1) << 30)

enum {
    MOST_BUCKETS = 1024,
    FEW_BUCKETS = 32,
    FEW_KEPT = 16,
    BYTES_PER_KEPT = 16,       /* at the very least */
    ROOM_FOR_COPIES = 1 << 16, /* a budget that can afford the parts twice */
};

struct attempt {
    struct fl_buffer parts, data;
    int64_t parts_size, data_size; /* after compression */
};

static int64_t sealed_size(struct fl_codec *codec, struct fl_buffer *drafts)
{
    struct fl_sealer sealer = { .codec = codec };
    fl_seal_drafts(&sealer, drafts);
    int64_t size = (int64_t)sealer.bytes.len;
    drafts->failed |= sealer.bytes.failed;
    fl_buffer_free(&sealer.bytes);
    return size;
}

/* Time is made coarser while it takes most of the room, or when little else is left to give. */
static void give_up_detail(struct fl_detail_kept *detail, int64_t duration,
                           const struct attempt *attempt, int64_t budget)
{
    int64_t buckets = duration / detail->width;
    bool mostly_data = attempt->data_size > attempt->parts_size;
    bool few = detail->most <= FEW_KEPT && attempt->parts_size < budget;
    if (detail->width < FL_MAX_TIME && mostly_data && (buckets >= FEW_BUCKETS || (few && buckets)))
        detail->width *= 2;
    else if (attempt->parts_size + attempt->data_size > 2 * budget)
        detail->most /= 2;
    else
        detail->most = detail->most * 3 / 4;
}

static int try_once(const struct fl_stack_thinning *thinning, const struct fl_thinner_kind *kind,
                    void *state, struct fl_detail_kept *detail, struct attempt *attempt)
{
    struct fl_parts *parts = &thinning->table->store->parts;
    fl_buffer_clear(&attempt->parts);
    fl_buffer_clear(&attempt->data);
    fl_parts_start_over(parts, true);
    int result = kind->attempt(state, detail, &attempt->data);
    fl_parts_draft(parts, FL_PICK_FOR_FILE, &attempt->parts);
    attempt->parts_size = sealed_size(thinning->codec, &attempt->parts);
    attempt->data_size =
        result == -E2BIG ? INT32_MAX : sealed_size(thinning->codec, &attempt->data);
    if (attempt->parts.failed || attempt->data.failed)
        return -ENOMEM;
    return result == -E2BIG ? 0 : result;
}

/* Takes the size of what it drafts from *budget. */
static int thin(const struct fl_stack_thinning *thinning, const struct fl_thinner_kind *kind,
                int64_t *budget, struct fl_buffer *drafts)
{
    struct fl_detail_kept detail = { FINEST_WIDTH, (size_t)(*budget / BYTES_PER_KEPT) };
    while (thinning->duration / detail.width >= MOST_BUCKETS)
        detail.width *= 2;
    int copies = *budget >= ROOM_FOR_COPIES ? 2 : 1;
    struct attempt attempt = { 0 };
    void *state = NULL;
    int result = kind->survey(thinning, &state);
    while (!result && detail.most) {
        result = try_once(thinning, kind, state, &detail, &attempt);
        attempt.parts_size *= copies;
        if (!result && attempt.parts_size + attempt.data_size <= *budget) {
            *budget -= attempt.parts_size + attempt.data_size;
            fl_buffer_append(drafts, fl_buffer_text(&attempt.parts), attempt.parts.len);
            fl_buffer_append(drafts, fl_buffer_text(&attempt.data), attempt.data.len);
            if (copies == 2)
                fl_buffer_append(drafts, fl_buffer_text(&attempt.parts), attempt.parts.len);
            break;
        }
        give_up_detail(&detail, thinning->duration, &attempt, *budget);
    }
    kind->free(state);
    fl_buffer_free(&attempt.parts);
    fl_buffer_free(&attempt.data);
    return result;
}

int fl_thin_stacks(const struct fl_stack_thinning *thinning, struct fl_buffer *drafts)
{
    int64_t for_samples = thinning->budget / 3, budget = thinning->budget - for_samples;
    int result =
        thinning->table->site_count ? thin(thinning, &fl_heap_thinner, &budget, drafts) : 0;
    budget += for_samples;
    return result ? result : thin(thinning, &fl_sample_thinner, &budget, drafts);
}
