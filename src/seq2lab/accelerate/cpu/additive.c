/* score[b,q,s] = v · tanh(query[b,q] + keys[b,s]). The hidden layer is never stored. */

#include "kernels.h"

void additive_forward(int threads, const float *query, const float *keys, const float *v, float *scores,
                      long sentences, long queries, long positions, long size) {
    PARALLEL(sentences * queries * positions * size)
    for (long row = 0; row < sentences * queries; row++)
        for (long s = 0; s < positions; s++) {
            const float *q = query + row * size, *key = keys + (row / queries * positions + s) * size;
            float sum = 0;
            VECTORISED(reduction(+ : sum))
            for (long j = 0; j < size; j++) sum += v[j] * hyperbolic_tangent(q[j] + key[j]);
            scores[row * positions + s] = sum;
        }
}

/* `to_v` has a row for each sentence, which the caller sums. */
void additive_backward(int threads, const float *query, const float *keys, const float *v,
                       const float *at_scores, float *to_query, float *to_keys, float *to_v,
                       long sentences, long queries, long positions, long size) {
    PARALLEL(sentences * queries * positions * size)
    for (long b = 0; b < sentences; b++) {
        memset(to_query + b * queries * size, 0, sizeof(float) * queries * size);
        memset(to_keys + b * positions * size, 0, sizeof(float) * positions * size);
        memset(to_v + b * size, 0, sizeof(float) * size);
        for (long row = b * queries; row < (b + 1) * queries; row++)
            for (long s = 0; s < positions; s++) {
                long q = row * size, key = (b * positions + s) * size;
                float gradient = at_scores[row * positions + s];
                VECTORISED() for (long j = 0; j < size; j++) {
                    float hidden = hyperbolic_tangent(query[q + j] + keys[key + j]);
                    float to_sum = gradient * v[j] * (1 - hidden * hidden);
                    to_query[q + j] += to_sum;
                    to_keys[key + j] += to_sum;
                    to_v[b * size + j] += gradient * hidden;
                }
            }
    }
}
