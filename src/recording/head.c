#include "recording/head.h"

#include <errno.h>
#include <stdio.h>

/* Unix time in the year 2116: distances between origins then fit beside any stream time. */
#define MAX_WALL_ORIGIN (INT64_C(1) << 62)

static void seal_payload(struct fl_sealer *sealer, enum fl_block_kind kind,
                         struct fl_buffer *payload)
{
    struct fl_block block = fl_block_of(kind);
    block.raw_size = (uint32_t)payload->len;
    sealer->bytes.failed |= payload->failed;
    fl_seal(sealer, block, fl_buffer_text(payload));
    fl_buffer_free(payload);
}

void fl_seal_head(struct fl_sealer *sealer, const struct fl_head *head)
{
    struct fl_buffer out = { 0 };
    fl_put_unsigned(&out, head->version);
    fl_put_unsigned(&out, head->required_features);
    fl_put_unsigned(&out, 0); /* optional features */
    fl_put_text(&out, head->run);
    fl_put_text(&out, head->stream);
    fl_put_unsigned(&out, head->index);
    fl_put_unsigned(&out, head->blocks_before);
    fl_put_signed(&out, head->wall_origin);
    fl_put_signed(&out, head->resolution);
    fl_put_unsigned(&out, head->recorder.pid);
    fl_put_unsigned(&out, head->recorder.start_ticks);
    fl_put_unsigned(&out, head->recorder.pid_namespace);
    fl_put_text(&out, head->recorder.boot_id);
    if (head->recorder.shipped_every_s)
        fl_put_unsigned(&out, head->recorder.shipped_every_s);
    seal_payload(sealer, FL_BLOCK_HEAD, &out);
}

void fl_seal_end(struct fl_sealer *sealer, struct fl_end end)
{
    struct fl_buffer out = { 0 };
    fl_put_unsigned(&out, end.continues);
    fl_put_unsigned(&out, end.lost);
    seal_payload(sealer, FL_BLOCK_END, &out);
}

int fl_head_parse(struct fl_cursor in, struct fl_head *head)
{
    head->version = fl_get_unsigned(&in);
    head->required_features = fl_get_unsigned(&in);
    if (head->version > FL_FORMAT_VERSION || head->required_features)
        return -ENOTSUP;
    fl_get_unsigned(&in); /* optional features */
    snprintf(head->run, sizeof head->run, "%s", fl_get_text(&in));
    snprintf(head->stream, sizeof head->stream, "%s", fl_get_text(&in));
    head->index = fl_get_at_most(&in, UINT32_MAX);
    head->blocks_before = fl_get_at_most(&in, UINT32_MAX);
    head->wall_origin = fl_get_signed(&in);
    if (head->wall_origin < 0 || head->wall_origin > MAX_WALL_ORIGIN)
        head->wall_origin = FL_UNKNOWN;
    head->resolution = fl_clamp_time(fl_get_signed(&in));
    head->recorder.pid = fl_get_unsigned(&in);
    head->recorder.start_ticks = fl_get_unsigned(&in);
    head->recorder.pid_namespace = fl_get_unsigned(&in);
    snprintf(head->recorder.boot_id, sizeof head->recorder.boot_id, "%s", fl_get_text(&in));
    head->recorder.shipped_every_s = in.left ? (uint32_t)fl_get_unsigned(&in) : 0;
    return in.failed ? -EBADMSG : 0;
}

int fl_end_parse(struct fl_cursor in, struct fl_end *end)
{
    end->continues = fl_get_at_most(&in, 1);
    end->lost = fl_get_unsigned(&in);
    return in.failed ? -EBADMSG : 0;
}
