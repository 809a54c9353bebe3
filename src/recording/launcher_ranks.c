#include "recording/launcher_ranks.h"

#include <string.h>

#include "base/array.h"

void fl_drop_launcher_ranks(struct fl_catalog *catalog)
{
    static const char *const keys[] = { "rank", "local_rank", "world_size", "restart",
                                        "ranked_by" };
    const char *outer = NULL;
    for (size_t i = 0; i < catalog->count && !outer; i++)
        if (strcmp(catalog->entries[i]->track.kind, "job") == 0)
            outer = fl_attrs_text(catalog->entries[i]->track.attrs, "launchers_ranked_by", NULL);
    for (size_t i = 0; outer && i < catalog->count; i++) {
        struct fl_entry *entry = catalog->entries[i];
        /* A task's console has the rank of its command. */
        if (strcmp(entry->track.kind, "console") != 0 &&
            strcmp(fl_attrs_text(entry->track.attrs, "ranked_by", ""), outer) != 0)
            continue;
        for (size_t k = 0; k < FL_COUNT(keys); k++)
            fl_catalog_remove_attr(entry, keys[k]);
        catalog->rank_version++;
    }
}
