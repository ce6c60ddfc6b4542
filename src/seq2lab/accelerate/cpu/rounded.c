/* `pack` and `multiply` of products.c, for a build with BITS: 16 for bfloat16, or 8 for integers.
 *
 * Each row of either factor is rounded by itself, so no row's result depends on another's. In integers, a row
 * is lowest + step · q. First, the weight's term k is divided by its norm r[k] over all rows, and the input's
 * is multiplied by it, which tames T5's outliers (as in SmoothQuant, Xiao et al. 2023).
 *
 * The layout is r [depth], and then panels [2 + words,PANEL]: the columns' steps, their sums and their terms. */

#pragma once
#ifdef BITS
#include <immintrin.h>
#include <math.h>

#include "products.c"

#if LANES == 16
#define OP(name) _mm512_##name
#else
#define OP(name) _mm256_##name
#endif
typedef long long words __attribute__((vector_size(4 * LANES), aligned(4)));

/* DOT multiplies the terms within each 32-bit word of a and b, and adds them to that word of the sums.
 * With the intrinsics for these two instructions, gcc copies the sums between registers at every term. */
#if BITS == 16
#define DOT(sums, a, b) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#elif defined __AVX512VNNI__
#define DOT(sums, a, b) __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#define LARGEST 127 /* of a weight's q */
#else
#define DOT(sums, a, b) sums = OP(add_epi32)(sums, OP(madd_epi16)(OP(maddubs_epi16)(a, b), OP(set1_epi16)(1)))
#define LARGEST 64 /* so that 2 · 255 · LARGEST does not saturate 16 bits */
#endif
#define HEIGHT (LANES == 16 ? TILE : 4) /* of a tile; AVX2 has too few registers for more */

typedef union { float value; uint32_t bits; } Float;

/* `to` [2 + words] gets the step, the lowest value and the terms of x · r. A weight's q has a sign, and its
 * sum takes the place of the lowest value. */
INLINE void round_row(const float *x, const float *r, long depth, int is_weight, float *restrict to) {
    to[1 + PARTS(depth, 32 / BITS)] = 0;
#if BITS == 16
    for (long k = 0; k < depth; k++) {
        uint32_t bits = (Float){x[k]}.bits;
        ((uint16_t *)(to + 2))[k] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16; /* a tie goes to even */
    }
#else
    uint32_t least = 1u << 31;
    int32_t most = 0; /* integers are compared faster, and they let no NaN slip by */
    for (long k = 0; k < depth; k++) {
        Float term = {x[k] * r[k]};
        least = MAX(least, term.bits), most = MAX(most, (int32_t)term.bits);
    }
    float low = (Float){.bits = least}.value, high = (Float){.bits = most}.value;
    if (is_weight) low = MIN(low, -high), high = -low;
    float step = (high - low) / (is_weight ? 2 * LARGEST : 255) + 1e-30f, steps = 1 / step;
    int sum = 0;
    for (long k = 0; k < depth; k++) {
        int q = (int)((x[k] * r[k] - low) * steps + 0.5f) - is_weight * LARGEST;
        ((char *)(to + 2))[k] = q, sum += q;
    }
    to[0] = step, to[1] = is_weight ? step * sum : low;
#endif
}

/* The transpose of `b` is contiguous. */
void pack(int threads, const float *b, long down, long across, long depth, long columns, float *r) {
    long height = 2 + PARTS(depth, 32 / BITS);
    float inverse[depth];
    ask_for_huge_pages(r, depth * columns);
    memset(r, 0, 4 * depth);
    for (const float *row = b; BITS == 8 && row < b + columns * depth; row += depth)
        for (long k = 0; k < depth; k++) r[k] += row[k] * row[k];
    for (long k = 0; k < depth; k++) r[k] = sqrtf(r[k]), inverse[k] = r[k] ? 1 / r[k] : 0;
    PARALLEL(depth * columns)
    for (long j = 0; j < PARTS(columns, PANEL) * PANEL; j++) {
        float row[height], *to = r + depth + (j - j % PANEL) * height + j % PANEL;
        round_row(b + MIN(j, columns - 1) * depth, inverse, depth, 1, row);
        for (long k = 0; k < height; k++) to[k * PANEL] = row[k];
    }
}

/* c = start + a · panel, for one tile. The rows of `a` are as `round_row` leaves them. */
INLINE void tile(const float *a, const float *panel, long height, const float *start, long start_down, float *c,
                 long c_down, long rows, long columns) {
    words sums[HEIGHT][2] = {0};
    for (long k = 2; k < height; k++)
        UNROLLED for (int i = 0; i < HEIGHT; i++) {
            words terms = (words)OP(set1_ps)(a[i * height + k]), *b = (words *)(panel + k * PANEL);
            UNROLLED for (int j = 0; j < 2; j++) DOT(sums[i][j], terms, b[j]);
        }
    UNROLLED for (int i = 0; i < HEIGHT; i++, a += height, c += c_down, start += start_down) {
        vector whole[2], *b = (vector *)panel;
        UNROLLED for (int j = 0; j < 2; j++)
            if (BITS == 16) whole[j] = (vector)sums[i][j];
            else whole[j] = OP(fmadd_ps)(OP(cvtepi32_ps)(sums[i][j]), a[0] * b[j], a[1] * b[2 + j]);
        if (i < rows && columns == PANEL)
            UNROLLED for (int j = 0; j < 2; j++) ((vector *)c)[j] = ((const vector *)start)[j] + whole[j];
        else if (i < rows)
            for (long j = 0; j < columns; j++) c[j] = start[j] + whole[j / LANES][j % LANES];
    }
}

/* `a` is never transposed. */
void multiply(int threads, const float *a, long transposed, const float *r, const float *start,
              long start_down, float *c, long rows, long depth, long columns) {
    long height = 2 + PARTS(depth, 32 / BITS), block = MIN(BLOCK, PARTS(1 << 13, height) * HEIGHT);
    long blocks = PARTS(rows, block), count = PARTS(columns, PANEL);
    long shares = blocks < 4 * threads ? MIN(threads, count) : 1;
    ask_for_huge_pages(c, rows * columns);
    PARALLEL(rows * depth * columns / 16)
    for (long task = 0; task < shares * blocks; task++) {
        long share = task / blocks, top = task % blocks * block, bottom = MIN(top + block, rows);
        float rounded[block][height];
        for (long i = 0; i < PARTS(bottom - top, HEIGHT) * HEIGHT; i++)
            round_row(a + MIN(top + i, rows - 1) * depth, r, depth, 0, rounded[i]);
        for (long j = count * share / shares * PANEL; j < count * (share + 1) / shares * PANEL; j += PANEL)
            for (long i = top; i < bottom; i += HEIGHT)
                tile(rounded[i - top], r + depth + j * height, height, start + i * start_down + j, start_down,
                     c + i * columns + j, columns, bottom - i, MIN(PANEL, columns - j));
    }
}
#endif
