#include "recording/codec.h"

#include <errno.h>
#include <string.h>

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

#ifdef __x86_64__
#include <immintrin.h>

enum {
    LANES = 4,
    STRIDE = LANES * sizeof(__m128i),
};

/* Moves 16 bytes on by the distance that `powers` of x stand for, modulo the polynomial. */
__attribute__((target("pclmul"))) static __m128i fold(__m128i bytes, __m128i powers, __m128i onto)
{
    return onto ^ _mm_clmulepi64_si128(bytes, powers, 0x00) ^
           _mm_clmulepi64_si128(bytes, powers, 0x11);
}

/* Several times as fast as zlib, which matters as opening a run checks all of it. */
__attribute__((target("pclmul"))) static uint32_t checksum_strides(uint32_t before, const char *at,
                                                                   size_t count)
{
    const __m128i by_stride = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
    const __m128i by_lane = _mm_set_epi64x(0x0ccaa009e, 0x1751997d0);
    __m128i lanes[LANES];
    memcpy(lanes, at, sizeof lanes);
    lanes[0] ^= _mm_cvtsi32_si128((int)~before);
    for (size_t stride = 1; stride < count; stride++)
#pragma GCC unroll 4
        for (size_t i = 0; i < LANES; i++)
            lanes[i] = fold(lanes[i], by_stride,
                            _mm_loadu_si128((const __m128i_u *)at + stride * LANES + i));
    __m128i all =
        fold(fold(fold(lanes[0], by_lane, lanes[1]), by_lane, lanes[2]), by_lane, lanes[3]);
    return (uint32_t)crc32(UINT32_MAX, (const unsigned char *)&all, sizeof all);
}
#endif

uint32_t fl_checksum_after(uint32_t before, const void *bytes, size_t len)
{
#ifdef __x86_64__
    if (len >= STRIDE && __builtin_cpu_supports("pclmul")) {
        before = checksum_strides(before, bytes, len / STRIDE);
        bytes = (const char *)bytes + len / STRIDE * STRIDE;
        len %= STRIDE;
    }
#endif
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
