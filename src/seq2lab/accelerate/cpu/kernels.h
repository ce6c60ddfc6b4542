/* What the kernels share. kernels.py compiles them, and sets LANES to the floats in a vector register. */

#pragma once
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PARTS(whole, part) (((whole) + (part) - 1) / (part))

/* Each stands before a loop. No sum is ever split among threads, so their number changes no result. */
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED PRAGMA(GCC unroll 8)
#define VECTORISED(...) PRAGMA(omp simd __VA_ARGS__)
#define PARALLEL(work) PRAGMA(omp parallel for schedule(static) num_threads(threads) if ((work) > 8192))

/* e^x = 2^n e^r with |r| <= ln 2 / 2, and Taylor's series for e^r. Unlike expf, this can be vectorised.
 * x is held within ±50, which keeps slow denormal numbers away. NaN stays NaN. */
INLINE float exponential(float x) {
    const float rounder = 12582912.0f; /* 1.5 · 2^23: adding it leaves an integer in the lowest bits */
    x = x < -50 ? -50 : x;
    x = x > 50 ? 50 : x;
    union { float value; uint32_t bits; } power = {x * 1.44269504f + rounder};
    float n = power.value - rounder;
    float r = x - n * 0.693359375f + n * 2.12194440e-4f; /* ln 2 in two parts, the first exact in few bits */
    power.bits = (power.bits + 127) << 23;
    float tail = 1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720)));
    return power.value * (1 + r * (1 + r * (0.5f + r * tail)));
}

INLINE float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

INLINE float hyperbolic_tangent(float x) { return 2 * sigmoid(2 * x) - 1; }
