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
    LANE = sizeof(__m128i),
};

/* Moves 16 bytes on by the distance that `powers` of x stand for, modulo the polynomial. */
__attribute__((target("pclmul"))) static __m128i fold(__m128i bytes, __m128i powers, __m128i onto)
{
    return onto ^ _mm_clmulepi64_si128(bytes, powers, 0x00) ^
           _mm_clmulepi64_si128(bytes, powers, 0x11);
}

/* The remainder of 16 bytes, by Barrett's method. */
__attribute__((target("pclmul"))) static uint32_t reduce(__m128i bytes)
{
    const __m128i powers = _mm_set_epi64x(0x0ccaa009e, 0x163cd6124);
    const __m128i polynomial = _mm_set_epi64x(0x1f7011641, 0x1db710641); /* after its inverse */
    const __m128i low = _mm_cvtsi32_si128(-1);
    bytes = _mm_srli_si128(bytes, 8) ^ _mm_clmulepi64_si128(bytes, powers, 0x10);
    bytes = _mm_srli_si128(bytes, 4) ^ _mm_clmulepi64_si128(bytes & low, powers, 0x00);
    __m128i quotient = _mm_clmulepi64_si128(bytes & low, polynomial, 0x10) & low;
    bytes ^= _mm_clmulepi64_si128(quotient, polynomial, 0x00);
    return (uint32_t)_mm_cvtsi128_si32(_mm_srli_si128(bytes, 4));
}

/* Several times as fast as zlib, which matters as opening a run checks all of it. For at least two
 * lanes. Zeros before the bytes change nothing, and make their length a multiple of a lane's. */
__attribute__((target("pclmul"))) static uint32_t checksum_lanes(uint32_t before, const char *at,
                                                                 size_t len)
{
    const __m128i by_stride = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
    const __m128i by_lane = _mm_set_epi64x(0x0ccaa009e, 0x1751997d0);
    __m128i_u padded[3] = { { 0 },
                            _mm_loadu_si128((const __m128i_u *)at) ^
                                _mm_cvtsi32_si128((int)~before),
                            _mm_loadu_si128((const __m128i_u *)at + 1) };
    const __m128i_u *first = (const __m128i_u *)((char *)padded + len % LANE);
    const __m128i_u *next = (const __m128i_u *)(at + len % LANE) + 1;
    const __m128i_u *end = (const __m128i_u *)(at + len);
    __m128i all = fold(first[0], by_lane, first[1]);
    if (end - next >= LANES) {
        __m128i lanes[LANES] = { all, next[0], next[1], next[2] };
        for (next += LANES - 1; end - next >= LANES; next += LANES)
#pragma GCC unroll 4
            for (size_t i = 0; i < LANES; i++)
                lanes[i] = fold(lanes[i], by_stride, next[i]);
        all = fold(fold(fold(lanes[0], by_lane, lanes[1]), by_lane, lanes[2]), by_lane, lanes[3]);
    }
    for (; next < end; next++)
        all = fold(all, by_lane, *next);
    return ~reduce(all);
}
#endif

uint32_t fl_checksum_after(uint32_t before, const void *bytes, size_t len)
{
#ifdef __x86_64__
    if (len / LANE >= 2 && __builtin_cpu_supports("pclmul"))
        return checksum_lanes(before, bytes, len);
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
