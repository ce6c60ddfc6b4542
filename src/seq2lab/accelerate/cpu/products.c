/* Matrix products, blocked for the caches after Goto and van de Geijn 2008.
 *
 * An element of the result is summed in the same order whatever the number of rows or threads. */

#pragma once
#include <sys/mman.h>

#include "kernels.h"

#define PANEL (2 * LANES) /* columns of a tile */
#define TILE 6            /* rows of a tile, whose twelve vectors of sums stay in registers */
#define DEPTH 256         /* terms at a time; so much of a panel stays in the first cache */
#define BLOCK 96          /* rows at a time, which stay in the second */

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4)));

/* malloc maps a block of over 32 MB anew each time, and touching its small pages takes long. */
INLINE void ask_for_huge_pages(float *start, long floats) {
    if (floats > 1 << 23) madvise((void *)((uintptr_t)start & -4096), 4 * floats, MADV_HUGEPAGE);
}

#ifdef BITS
#include "rounded.c"
#else
/* Lay out b [depth,columns], whose strides are `down` and `across`, as panels [·,depth,PANEL]. */
void pack(int threads, const float *b, long down, long across, long depth, long columns, float *panels) {
    ask_for_huge_pages(panels, depth * columns);
    PARALLEL(depth * columns)
    for (long first = 0; first < columns; first += PANEL)
        for (long k = 0; k < depth; k++) {
            const float *from = b + k * down + first * across;
            float *to = panels + first * depth + k * PANEL;
            if (across == 1 && first + PANEL <= columns)
                memcpy(to, from, sizeof(float[PANEL]));
            else
                for (long j = 0; j < PANEL; j++) to[j] = first + j < columns ? from[j * across] : 0;
        }
}

/* c = start + a · panel, for one tile. `height` is known when this is inlined, so its loops unroll. */
INLINE void tile(int height, const float *a, long down, long across, const float *panel, long depth,
                 const float *start, long start_down, float *c, long c_down, long rows, long columns) {
    vector sums[TILE][2] = {0};
    const float *row[TILE];
    UNROLLED for (int i = 0; i < height; i++) {
        row[i] = a + MIN(i, rows - 1) * down;
        __builtin_prefetch(c + i * c_down);
    }
    _Pragma("GCC unroll 2") for (long k = 0; k < depth; k++) {
        const vector *b = (const vector *)(panel + k * PANEL);
        UNROLLED for (int i = 0; i < height; i++) {
            sums[i][0] += row[i][k * across] * b[0];
            sums[i][1] += row[i][k * across] * b[1];
        }
    }
    vector whole[TILE][2];
    UNROLLED for (int i = 0; i < height; i++) whole[i][0] = sums[i][0], whole[i][1] = sums[i][1];
    for (long i = 0; i < rows; i++, c += c_down, start += start_down)
        if (columns == PANEL)
            for (int j = 0; j < 2; j++) ((vector *)c)[j] = ((const vector *)start)[j] + whole[i][j];
        else
            for (long j = 0; j < columns; j++) c[j] = start[j] + whole[i][j / LANES][j % LANES];
}

/* c [rows,columns] = start + a [rows,depth] · panels. `a` is contiguous, or its transpose is.
 * `start` is one row for all, if `start_down` is 0, or has a row for each; it may be c itself. */
void multiply(int threads, const float *a, long transposed, const float *panels, const float *start,
              long start_down, float *c, long rows, long depth, long columns) {
    long blocks = PARTS(rows, BLOCK), count = PARTS(columns, PANEL);
    long shares = blocks < 4 * threads ? MIN(threads, count) : 1; /* with few rows, share the panels */
    ask_for_huge_pages(c, rows * columns);
    PARALLEL(rows * depth * columns / 16)
    for (long task = 0; task < shares * blocks; task++) {
        long share = task / blocks, top = task % blocks * BLOCK, bottom = MIN(top + BLOCK, rows);
        float turned[DEPTH][BLOCK + 16];
        for (long k = 0; k < depth; k += DEPTH) {
            long terms = MIN(DEPTH, depth - k);
            if (transposed) /* far-apart lines would evict each other from the cache */
                for (long t = 0; t < terms; t++)
                    memcpy(turned[t], a + (k + t) * rows + top, 4 * (bottom - top));
            for (long p = count * share / shares; p < count * (share + 1) / shares; p++)
                for (long i = top; i < bottom; i += TILE) {
                    long j = p * PANEL, height = MIN(TILE, bottom - i), width = MIN(PANEL, columns - j);
                    float *to = c + i * columns + j;
                    const float *panel = panels + j * depth + k * PANEL;
                    /* The first terms are added to `start`, and the later ones to c. */
                    const float *from = k ? to : start + i * start_down + j;
#define REST panel, terms, from, k ? columns : start_down, to, columns, height, width
                    if (transposed) tile(TILE, &turned[0][i - top], 1, BLOCK + 16, REST);
                    else if (height > 4) tile(TILE, a + i * depth + k, depth, 1, REST);
                    else tile(4, a + i * depth + k, depth, 1, REST);
                }
        }
    }
}
#endif
