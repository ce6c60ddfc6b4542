/* The `count` highest sums so_far[k] + log_probs[k,token] of each sentence, best first, in one pass. */

#include <immintrin.h>
#include <math.h>

#include "kernels.h"

/* Whether any of 32 sums is above `floor`, or is NaN. Nearly none is, once a few have been seen. */
INLINE int any_above(const float *log_probs, float so_far, float floor) {
    __m256 above = {0};
    UNROLLED for (int i = 0; i < 32; i += 8) {
        __m256 sums = _mm256_loadu_ps(log_probs + i) + so_far;
        above = _mm256_or_ps(above, _mm256_cmp_ps(sums, _mm256_set1_ps(floor), _CMP_NLE_UQ));
    }
    return _mm256_movemask_ps(above);
}

/* Of equal sums, the earlier wins. As in torch, NaN ranks first. Slots without a candidate hold -inf. */
void best_candidates(int threads, const float *so_far, const float *log_probs, float *totals, long *parents,
                     long *tokens, long sentences, long width, long size, long count) {
    PARALLEL(sentences * width * size / 8)
    for (long b = 0; b < sentences; b++) {
        float *best = totals + b * count;
        long *parent = parents + b * count, *token = tokens + b * count;
        for (long i = 0; i < count; i++) best[i] = -INFINITY, parent[i] = token[i] = 0;
        for (long k = 0; k < width; k++) {
            const float *row = log_probs + (b * width + k) * size, prefix = so_far[b * width + k];
            for (long first = 0; first < size && prefix != -INFINITY; first += 32) {
                if (first + 32 <= size && !any_above(row + first, prefix, best[count - 1])) continue;
                for (long j = first; j < MIN(first + 32, size); j++) {
                    float sum = prefix + row[j];
                    long i = count;
                    for (; i && !(sum <= best[i - 1]) && !isnan(best[i - 1]); i--)
                        if (i < count)
                            best[i] = best[i - 1], parent[i] = parent[i - 1], token[i] = token[i - 1];
                    if (i < count) best[i] = sum, parent[i] = k, token[i] = j;
                }
            }
        }
    }
}
