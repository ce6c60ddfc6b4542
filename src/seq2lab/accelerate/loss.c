/* The softmax over the vocabulary, in place, while a row is in the first cache. */

#include <math.h>

#include "kernels.h"

INLINE float highest(const float *x, long size) {
    float most = -INFINITY;
    VECTORISED(reduction(max : most) simdlen(4 * LANES))
    for (long j = 0; j < size; j++) most = x[j] > most ? x[j] : most;
    return most;
}

void log_softmax(int threads, float *logits, long rows, long size) {
    PARALLEL(rows * size)
    for (long row = 0; row < rows; row++) {
        float *x = logits + row * size, most = highest(x, size), sum = 0;
        VECTORISED(reduction(+ : sum)) for (long j = 0; j < size; j++) sum += exponential(x[j] - most);
        float log_sum = logf(sum);
        VECTORISED() for (long j = 0; j < size; j++) x[j] = x[j] - most - log_sum;
    }
}

/* Turns logits into p - `floor`. `terms` [rows,2] gets the log of p's divisor, and the mean logit. */
void lowered_softmax(int threads, float *logits, float *terms, double floor, long rows, long size) {
    PARALLEL(rows * size)
    for (long row = 0; row < rows; row++) {
        float *x = logits + row * size, most = highest(x, size), sum = 0, total = 0;
        VECTORISED(reduction(+ : sum, total)) for (long j = 0; j < size; j++) {
            total += x[j];
            sum += x[j] = exponential(x[j] - most);
        }
        float share = 1 / sum, lower = floor;
        VECTORISED() for (long j = 0; j < size; j++) x[j] = x[j] * share - lower;
        terms[2 * row] = most + logf(sum);
        terms[2 * row + 1] = total / size;
    }
}
