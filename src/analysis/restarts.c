/* Which of a restarted job's attempts the verdict tells of, and which it leads with. */
#include "analysis/endings.h"

enum {
    REPORTED_ATTEMPTS = 3 /* the last so many that failed */
};

bool fl_has_recovered(const struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    const struct fl_outcome *last = fl_last_outcome(analysis);
    return outcome != last && last->failure == FL_UNKNOWN && !last->first &&
           (analysis->exit_code == 0 || analysis->status == FL_RUNNING);
}

static bool only_lost_connections(const struct fl_outcome *outcome)
{
    return outcome->first && fl_is_complaint(outcome->first) && !outcome->stuck &&
           !outcome->mismatched;
}

const struct fl_outcome *fl_leading_outcome(const struct fl_analysis *analysis)
{
    const struct fl_outcome *last = fl_last_outcome(analysis), *leading = last;
    if (!last)
        return NULL;
    const struct fl_outcome *oldest = analysis->endings->outcomes;
    if (!only_lost_connections(last) && !fl_has_recovered(analysis, oldest))
        return last;
    for (const struct fl_outcome *at = last; at-- > oldest;) {
        if (at->first && !only_lost_connections(at))
            return at;
        leading = leading->first ? leading : at;
    }
    return leading;
}

bool fl_is_first_to_fail(const struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    const struct fl_outcome *at = analysis->endings->outcomes;
    while (at < outcome && !at->first)
        at++;
    return at == outcome && outcome->first;
}

bool fl_is_reported(const struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    if (!outcome->first)
        return false;
    size_t later = 0;
    for (const struct fl_outcome *at = fl_last_outcome(analysis);
         at > outcome && later < REPORTED_ATTEMPTS; at--)
        later += at->first != NULL;
    return later < REPORTED_ATTEMPTS || fl_is_first_to_fail(analysis, outcome) ||
           outcome == fl_leading_outcome(analysis);
}
