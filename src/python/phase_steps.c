#include "python/phase_steps.h"

bool fl_steps_add(struct fl_steps *steps, const void *optimizer)
{
    size_t turn = 0;
    while (turn < steps->optimizer_count && steps->optimizers[turn] != optimizer)
        turn++;
    bool repeats = turn < steps->optimizer_count;
    if (!repeats && steps->count && !steps->has_new_batch) {
        if (turn < FL_MAX_OPTIMIZERS)
            steps->optimizers[steps->optimizer_count++] = optimizer;
        return false;
    }
    /* It comes round before the one that it followed, so it had taken over rather than joined. */
    bool took_over = repeats && turn > 0 && !steps->has_new_batch;
    steps->count += took_over ? 2 : 1;
    steps->has_new_batch = false;
    steps->optimizers[0] = optimizer;
    steps->optimizer_count = 1;
    return true;
}
