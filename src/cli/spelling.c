#include "cli/spelling.h"

#include <ctype.h>

#include "base/text.h"

enum {
    LONGEST_NAME = 32
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    size_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = smaller(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = smaller(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_len][b_len];
}

void fl_spelling_consider(struct fl_spelling *spelling, const char *name)
{
    size_t typed_len = strlen(spelling->typed), name_len = strlen(name);
    if (typed_len > LONGEST_NAME || name_len > LONGEST_NAME)
        return;
    bool abbreviated = typed_len >= 2 && fl_starts_with(name, spelling->typed);
    size_t distance = abbreviated ? 1 : edit_distance(spelling->typed, typed_len, name, name_len);
    size_t tolerated = name_len <= 4 ? 1 : 2;
    if (distance <= tolerated && (!spelling->nearest || distance < spelling->distance)) {
        spelling->nearest = name;
        spelling->distance = distance;
    }
}
