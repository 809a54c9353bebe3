/* Finds which streams are of one host. */
#include <errno.h>
#include <stdlib.h>

#include "recording/reader_state.h"

static const char *host_name(const struct fl_stream *stream)
{
    const char *name = NULL;
    for (size_t i = 0; i < stream->catalog.count; i++)
        if (fl_track_is(&stream->catalog.entries[i]->track, "host"))
            name = fl_attrs_text(stream->catalog.entries[i]->track.attrs, "name", NULL);
    return name;
}

int fl_reader_group_hosts(struct fl_reader *reader)
{
    size_t count = reader->stream_count;
    free((void *)reader->hosts);
    reader->hosts = (const struct fl_stream_info **)calloc(count + 1, sizeof(void *));
    struct fl_stream_info **latest = (struct fl_stream_info **)calloc(count + 1, sizeof(void *));
    struct fl_dictionary names = { 0 };
    int result = reader->hosts && latest ? 0 : -ENOMEM;
    reader->info.hosts = reader->hosts;
    reader->info.host_count = 0;
    for (size_t i = 0; i < count && !result; i++) {
        struct fl_stream_info *info = &reader->stream_infos[i];
        const char *name = host_name(&reader->streams[i]);
        size_t nameless[] = { 0, i }; /* no name begins with a NUL and goes on */
        uint32_t host = name ? fl_dictionary_id(&names, name, strlen(name), true)
                             : fl_dictionary_id(&names, nameless, sizeof nameless, true);
        if (host == FL_NO_ID) {
            result = -ENOMEM;
            break;
        }
        info->host = host;
        info->next_on_host = NULL;
        if (latest[host])
            latest[host]->next_on_host = info;
        else
            reader->hosts[reader->info.host_count++] = info;
        latest[host] = info;
    }
    fl_dictionary_free(&names);
    free((void *)latest);
    return result;
}
