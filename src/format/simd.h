/* Vectors of 32 bytes. They compare with ==, < and the like, and give -1 in each byte that does.
 * Only a SIMD_FUNCTION may use them, and only if simd_is_available(). */
#pragma once

#include "base/core.h"

/* Signed, so that one comparison finds both control characters and bytes outside ASCII. */
typedef int8_t simd_bytes __attribute__((vector_size(32)));
typedef uint8_t simd_unsigned __attribute__((vector_size(32)));

#define SIMD_BYTES sizeof(simd_bytes)

/* For hot loops, where the compiler's own choice costs registers or calls. */
#define ALWAYS_INLINE __attribute__((always_inline)) inline
#define NEVER_INLINE __attribute__((noinline))

#ifdef __x86_64__

#include <immintrin.h>

#define SIMD_FUNCTION __attribute__((target("avx2,bmi,bmi2,popcnt")))

static inline bool simd_is_available(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

/* A bit for each byte that matched, with the first byte's lowest. */
SIMD_FUNCTION static inline uint32_t simd_bits(simd_bytes matches)
{
    return (uint32_t)_mm256_movemask_epi8((__m256i)matches);
}

/* The index of the lowest set bit, or 64. */
SIMD_FUNCTION static inline size_t simd_first(uint64_t bits)
{
    return _tzcnt_u64(bits);
}

#else

#define SIMD_FUNCTION

static inline bool simd_is_available(void)
{
    return false;
}

static inline uint32_t simd_bits(simd_bytes matches)
{
    uint32_t bits = 0;
    for (size_t i = 0; i < SIMD_BYTES; i++)
        bits |= (uint32_t)(matches[i] < 0) << i;
    return bits;
}

static inline size_t simd_first(uint64_t bits)
{
    return bits ? (size_t)__builtin_ctzll(bits) : 64;
}

#endif

SIMD_FUNCTION static inline simd_bytes simd_load(const char *from)
{
    simd_bytes bytes;
    memcpy(&bytes, from, sizeof bytes);
    return bytes;
}

/* simd_bits for two vectors that follow each other. */
SIMD_FUNCTION static inline uint64_t simd_bits_of_pair(simd_bytes first, simd_bytes second)
{
    return simd_bits(first) | (uint64_t)simd_bits(second) << SIMD_BYTES;
}

SIMD_FUNCTION static inline simd_bytes simd_line_ends(simd_bytes bytes)
{
    return (bytes == '\n') | (bytes == '\r');
}
