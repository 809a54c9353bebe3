/* A note on the hosts whose times the reader corrected. */
#include <stdio.h>
#include <stdlib.h>

#include "analysis/analysis.h"
#include "base/array.h"
#include "base/clock.h"
#include "recording/clocks/clocks.h"

#define WORTH_A_NOTE (100 * FL_MILLISECOND)

static int64_t error_of(const struct fl_node *node)
{
    const struct fl_clock_offset *clock = &node->stream->clock;
    return fl_max(llabs(clock->offset), llabs(clock->offset - clock->drift));
}

int fl_find_wrong_clocks(struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    const struct fl_node *worst = NULL;
    size_t count = 0;
    for (const struct fl_node *node = facts->nodes; node < facts->nodes + facts->node_count;
         node++) {
        if (error_of(node) < WORTH_A_NOTE || !fl_is_first_on_host(facts, node))
            continue;
        count++;
        worst = !worst || error_of(node) > error_of(worst) ? node : worst;
    }
    if (!worst)
        return 0;
    const struct fl_clock_offset *clock = &worst->stream->clock;
    char drift[64] = "", others[64] = "";
    if (llabs(clock->drift) >= WORTH_A_NOTE)
        snprintf(drift, sizeof drift, " after %s %s", clock->drift > 0 ? "gaining" : "losing",
                 fl_duration(llabs(clock->drift)).text);
    if (count > 1)
        snprintf(others, sizeof others, ", as are those of %zu more host%s", count - 1,
                 count > 2 ? "s" : "");
    fl_add_note(
        analysis, "the clock of %s was %s %s%s (within %s, by %s); its times are corrected%s",
        worst->name, fl_duration(llabs(clock->offset)).text, clock->offset > 0 ? "ahead" : "behind",
        drift, fl_duration(fl_max(clock->uncertainty, FL_MILLISECOND)).text,
        fl_clock_source_wording(clock->source), others);
    return 0;
}
