/* score[b,q,s] = v · tanh(query[b,q] + keys[b,s] + coverage[b,q,s] w), and -inf where the mask is false. */

#include <math.h>

#include "kernels.h"

void coverage_scores(int threads, const float *query, const float *keys, const float *coverage,
                     const float *w, const float *v, const char *mask, float *scores, long sentences,
                     long queries, long positions, long size) {
    PARALLEL(sentences * queries * positions * size)
    for (long row = 0; row < sentences * queries; row++)
        for (long s = 0; s < positions; s++) {
            long place = row / queries * positions + s;
            const float *q = query + row * size, *key = keys + place * size;
            float covered = coverage[row * positions + s], sum = mask[place] ? 0 : -INFINITY;
            if (mask[place])
                VECTORISED(reduction(+ : sum))
                for (long j = 0; j < size; j++)
                    sum += v[j] * hyperbolic_tangent(q[j] + key[j] + covered * w[j]);
            scores[row * positions + s] = sum;
        }
}
