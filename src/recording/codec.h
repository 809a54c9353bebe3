/* Checksums and compression: the only users of zlib and zstd. */
#ifndef FL_CODEC_H
#define FL_CODEC_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

/* Start with `{ 0 }`; memory is taken at first use. For one thread at a time. */
struct fl_codec {
    void *compressor, *expander;
};

uint32_t fl_checksum(const void *bytes, size_t len);
/* Goes on from the checksum of the bytes before. */
uint32_t fl_checksum_after(uint32_t before, const void *bytes, size_t len);

/* The compressed size, or 0 if it would exceed `room` or memory ran out. */
size_t fl_compress(struct fl_codec *codec, void *to, size_t room, const void *from, size_t len);
/* Must yield exactly `expanded_len` bytes. 0, -EBADMSG or -ENOMEM. */
int fl_expand(struct fl_codec *codec, void *to, size_t expanded_len, const void *from, size_t len);
void fl_codec_free(struct fl_codec *codec);

/* Appends the bytes in zlib's format, which browsers can expand. */
void fl_deflate(struct fl_buffer *out, const void *from, size_t len);
#endif
