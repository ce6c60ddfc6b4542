/* Multi-head attention over keys and values that lie where they were computed. See multihead.py.
 * A head's size is a multiple of eight, and the positions are `padded` to one. */

#pragma once
#include <immintrin.h>
#include <math.h>

#include "kernels.h"

typedef float eight __attribute__((vector_size(32), aligned(4)));
#define EIGHT(address) (*(eight *)(address))
#define PAIRWISE_SUMS _mm256_hadd_ps  /* within each half of its two vectors */
#define HALVES _mm256_permute2f128_ps /* picks two of the four halves of its two vectors */

typedef struct {
    const float *keys, *values; /* each [·,length,size] */
    long length;
} Piece;

/* What each of the rows' `count` queries looks at. */
typedef struct {
    long rows, heads, count, positions;
    const char *allowed; /* [rows,count,positions], with these strides */
    long down, across, along;
    const float *bias;  /* [heads,count,positions], or NULL */
    const long *places; /* [rows,piece_count] a row of each piece */
    long piece_count;
    Piece pieces[];
} Seen;

/* The sum of a vector, in each of its places. */
INLINE eight total(eight x) {
    x = PAIRWISE_SUMS(x, x), x = PAIRWISE_SUMS(x, x);
    return x + HALVES(x, x, 1);
}

/* The sum of each of eight vectors, as one vector. */
INLINE eight totals(const eight *x) {
    eight low = PAIRWISE_SUMS(PAIRWISE_SUMS(x[0], x[1]), PAIRWISE_SUMS(x[2], x[3]));
    eight high = PAIRWISE_SUMS(PAIRWISE_SUMS(x[4], x[5]), PAIRWISE_SUMS(x[6], x[7]));
    return HALVES(low, high, 0x20) + HALVES(low, high, 0x31);
}

/* scores[s] = query · keys[s] + mask[s] in one head's columns, less the highest of them. */
INLINE void lowered_scores(const float *query, const float **keys, const float *mask, long first, long end,
                           float *scores, long padded) {
    eight most = _mm256_set1_ps(-INFINITY);
    for (long s = 0; s < padded; s += 8) {
        eight sums[8];
        UNROLLED for (int i = 0; i < 8; i++) sums[i] = EIGHT(query + first) * EIGHT(keys[s + i] + first);
        for (long j = first + 8; j < end; j += 8)
            UNROLLED for (int i = 0; i < 8; i++) sums[i] += EIGHT(query + j) * EIGHT(keys[s + i] + j);
        most = _mm256_max_ps(most, EIGHT(scores + s) = totals(sums) + EIGHT(mask + s));
    }
    most = _mm256_max_ps(most, HALVES(most, most, 1));
    most = _mm256_max_ps(most, _mm256_permute_ps(most, 0x4e));
    most = _mm256_max_ps(most, _mm256_permute_ps(most, 0xb1));
    for (long s = 0; s < padded; s += 8) EIGHT(scores + s) -= most;
}

INLINE void normalise(float *weights, long padded) {
    eight sum = {0};
    for (long s = 0; s < padded; s += 8) sum += EIGHT(weights + s);
    eight share = 1 / total(sum);
    for (long s = 0; s < padded; s += 8) EIGHT(weights + s) *= share;
}

/* context = Σ_s weights[s] values[s] in one head's columns, up to 32 of them at a time. */
INLINE void weighted_sum(const float *weights, const float **values, long first, long end, float *context,
                         long positions) {
    for (long j = first; j < end; j += 32) {
        eight sums[4] = {0};
        long columns[4];
        UNROLLED for (int i = 0; i < 4; i++) columns[i] = MIN(j + 8 * i, end - 8);
        for (long s = 0; s < positions; s++)
            UNROLLED for (int i = 0; i < 4; i++) sums[i] += weights[s] * EIGHT(values[s] + columns[i]);
        UNROLLED for (int i = 0; i < 4; i++) EIGHT(context + columns[i]) = sums[i];
    }
}

/* `queries` and `contexts` are [rows,count,size]. `weights` is [rows,heads,count,positions], or NULL. */
void multihead(int threads, const float *queries, const Seen *seen, float *contexts, float *weights,
               long size) {
    long rows = seen->rows, heads = seen->heads, count = seen->count, width = seen->positions;
    long d = size / heads;
    float scale = 1 / sqrtf(d);
    PARALLEL(rows * count * width * size / 16)
    for (long row = 0; row < rows; row++) {
        long positions = width; /* less the padding at a source's end, which no query may see */
        const char *first = seen->allowed + row * seen->down;
        while (!seen->across && positions > 1 && !first[(positions - 1) * seen->along]) positions--;
        long padded = PARTS(positions, 8) * 8, all = PARTS(heads * padded, LANES) * LANES;
        const float *keys[padded], *values[padded];
        float scores[all], mask[padded];
        long s = 0;
        for (long p = 0; p < seen->piece_count; p++) {
            Piece piece = seen->pieces[p];
            for (long t = 0; t < piece.length && s < positions; t++, s++) {
                long at = (seen->places[row * seen->piece_count + p] * piece.length + t) * size;
                keys[s] = piece.keys + at, values[s] = piece.values + at;
                for (long j = 0; j < size; j += 16) __builtin_prefetch(values[s] + j);
            }
        }
        for (; s < padded; s++) keys[s] = keys[0], mask[s] = -INFINITY;
        memset(scores, 0, sizeof scores);
        for (long q = 0; q < count; q++) {
            const char *allowed = first + q * seen->across;
            long at = (row * count + q) * size;
            for (s = 0; s < positions; s++) mask[s] = allowed[s * seen->along] ? 0 : -INFINITY;
            for (long h = 0; h < heads; h++) {
                for (s = 0; seen->bias && s < positions; s++)
                    if (mask[s] != -INFINITY) mask[s] = seen->bias[(h * count + q) * width + s] / scale;
                lowered_scores(queries + at, keys, mask, h * d, h * d + d, scores + h * padded, padded);
            }
            VECTORISED() for (long i = 0; i < all; i++)
                scores[i] = scores[i] == -INFINITY ? 0 : exponential(scores[i] * scale);
            for (long h = 0; h < heads; h++) normalise(scores + h * padded, padded);
            for (long h = 0; h < heads; h++) {
                const float *own = scores + h * padded;
                weighted_sum(own, values, h * d, h * d + d, contexts + at, positions);
                if (!weights) continue;
                float *to = weights + ((row * heads + h) * count + q) * width;
                memcpy(to, own, 4 * positions), memset(to + positions, 0, 4 * (width - positions));
            }
        }
    }
}
