#include "views/comparison/fields.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

void fl_words_add(struct fl_words *words, const char *word)
{
    if (word && *word)
        words->failed |= fl_dictionary_id(&words->all, word, strlen(word) + 1, true) == FL_NO_ID;
}

const char *fl_words_at(const struct fl_words *words, size_t index)
{
    return fl_dictionary_entry(&words->all, (uint32_t)index).at;
}

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

const char **fl_words_sorted(const struct fl_words *words)
{
    size_t count = words->all.count;
    const char **list = words->failed ? NULL : (const char **)calloc(count + 1, sizeof *list);
    for (size_t i = 0; list && i < count; i++)
        list[i] = fl_words_at(words, i);
    if (list)
        qsort((void *)list, count, sizeof *list, by_version);
    return list;
}

void fl_words_free(struct fl_words *words)
{
    fl_dictionary_free(&words->all);
}

/* Spelled as a filter spells it. */
static void add_value(struct fl_words *values, const struct fl_track *track, const char *key)
{
    for (size_t i = 0; i < track->attrs.count; i++) {
        const struct fl_attr *attr = &track->attrs.items[i];
        char text[32];
        if (strcmp(attr->key, key) != 0 || !fl_attr_known(attr))
            continue;
        if (attr->type == FL_ATTR_REAL)
            snprintf(text, sizeof text, "%.15g", fl_number_to_real(attr->number));
        else
            snprintf(text, sizeof text, "%" PRId64, attr->number);
        fl_words_add(values, attr->type == FL_ATTR_TEXT ? attr->text : text);
    }
}

/* From tracks of this kind, or of any. True if there is a value. */
static bool add_values(struct fl_words *values, const struct fl_run_info *run, const char *kind,
                       const char *key)
{
    for (size_t i = 0; i < run->track_count; i++)
        if (!kind || fl_track_is(run->tracks[i], kind))
            add_value(values, run->tracks[i], key);
    return values->all.count > 0;
}

void fl_field_values(struct fl_words *values, const struct fl_run_info *run, const char *key,
                     bool of_job)
{
    if (strcmp(key, "host") == 0) {
        add_values(values, run, "host", "name");
    } else if (strcmp(key, "gpu") == 0) {
        if (!add_values(values, run, "device", "index"))
            add_values(values, run, NULL, "ordinal");
    } else if (strcmp(key, "command") == 0) {
        /* Each host's job may have a command of its own, but a filter knows only processes'. */
        for (size_t i = 0; of_job && !values->all.count && i < run->track_count; i++)
            if (fl_track_is(run->tracks[i], "job"))
                add_value(values, run->tracks[i], key);
        if (!values->all.count)
            add_values(values, run, "process", key);
    } else if (!of_job || !add_values(values, run, "job", key)) {
        add_values(values, run, NULL, key);
    }
}

void fl_field_names(struct fl_words *names, const struct fl_run_info *run)
{
    for (size_t i = 0; i < run->track_count; i++) {
        const struct fl_track *track = run->tracks[i];
        if (fl_track_is(track, "host") && fl_attrs_text(track->attrs, "name", NULL))
            fl_words_add(names, "host");
        if (fl_track_is(track, "device") || fl_attrs_number(track->attrs, "ordinal") != FL_UNKNOWN)
            fl_words_add(names, "gpu");
        for (size_t at = 0; at < track->attrs.count; at++)
            if (!fl_starts_with(track->attrs.items[at].key, "source."))
                fl_words_add(names, track->attrs.items[at].key);
    }
}
