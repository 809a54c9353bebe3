#include "recording/codec.h"

#include <errno.h>

/* Many machines have these libraries but not their headers. The few calls that we need have been
 * stable since zstd 1.4 and zlib 1.0. */
#if __has_include(<zstd.h>)
#include <zstd.h>
#else
typedef struct ZSTD_CCtx_s ZSTD_CCtx;
typedef struct ZSTD_DCtx_s ZSTD_DCtx;
typedef enum {
    ZSTD_c_compressionLevel = 100,
    ZSTD_c_windowLog = 101,
} ZSTD_cParameter;
ZSTD_CCtx *ZSTD_createCCtx(void);
ZSTD_DCtx *ZSTD_createDCtx(void);
size_t ZSTD_freeCCtx(ZSTD_CCtx *context);
size_t ZSTD_freeDCtx(ZSTD_DCtx *context);
size_t ZSTD_CCtx_setParameter(ZSTD_CCtx *context, ZSTD_cParameter parameter, int value);
size_t ZSTD_compress2(ZSTD_CCtx *context, void *to, size_t room, const void *from, size_t len);
size_t ZSTD_decompressDCtx(ZSTD_DCtx *context, void *to, size_t room, const void *from, size_t len);
unsigned ZSTD_isError(size_t result);
#endif

#if __has_include(<zlib.h>)
#include <zlib.h>
#else
unsigned long crc32(unsigned long crc, const unsigned char *bytes, unsigned len);
unsigned long compressBound(unsigned long len);
int compress2(unsigned char *to, unsigned long *to_len, const unsigned char *from,
              unsigned long len, int level);
#endif

enum {
    LEVEL = 1,
    WINDOW_LOG = 16, /* keeps the compressor near 300 KiB */
};

uint32_t fl_checksum(const void *bytes, size_t len)
{
    return fl_checksum_after(0, bytes, len);
}

uint32_t fl_checksum_after(uint32_t before, const void *bytes, size_t len)
{
    return (uint32_t)crc32(before, bytes, (unsigned)len);
}

size_t fl_compress(struct fl_codec *codec, void *to, size_t room, const void *from, size_t len)
{
    if (!codec->compressor) {
        codec->compressor = ZSTD_createCCtx();
        if (!codec->compressor)
            return 0;
        ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_compressionLevel, LEVEL);
        ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_windowLog, WINDOW_LOG);
    }
    size_t result = ZSTD_compress2(codec->compressor, to, room, from, len);
    return ZSTD_isError(result) ? 0 : result;
}

int fl_expand(struct fl_codec *codec, void *to, size_t expanded_len, const void *from, size_t len)
{
    if (!codec->expander)
        codec->expander = ZSTD_createDCtx();
    if (!codec->expander)
        return -ENOMEM;
    size_t result = ZSTD_decompressDCtx(codec->expander, to, expanded_len, from, len);
    return result == expanded_len ? 0 : -EBADMSG;
}

void fl_codec_free(struct fl_codec *codec)
{
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->expander);
    *codec = (struct fl_codec){ 0 };
}

void fl_deflate(struct fl_buffer *out, const void *from, size_t len)
{
    unsigned long size = compressBound(len);
    unsigned char *to = (unsigned char *)fl_buffer_room(out, size);
    if (to && compress2(to, &size, from, len, LEVEL) == 0)
        fl_buffer_advance(out, size);
    else
        out->failed = true;
}
