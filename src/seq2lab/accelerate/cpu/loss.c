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

/* The same for rows in pairs, with the logits of p and of q. Each also gets the gradient of
 * alpha · (KL(p‖q) + KL(q‖p)) / 2, and `divergences` [rows/2] gets that term. With d the difference of the
 * logits, the term is alpha · (E_p[d] - E_q[d]) / 2. */
void paired_softmax(int threads, float *logits, float *terms, float *divergences, double floor, double alpha,
                    long rows, long size) {
    PARALLEL(rows * size)
    for (long row = 0; row < rows; row += 2) {
        float *x = logits + row * size, *y = x + size, most_x = highest(x, size), most_y = highest(y, size);
        float sum_x = 0, sum_y = 0, total_x = 0, total_y = 0, d_p = 0, d_q = 0, half = alpha / 2, lower = floor;
        VECTORISED(reduction(+ : sum_x, sum_y, total_x, total_y, d_p, d_q)) for (long j = 0; j < size; j++) {
            float p = exponential(x[j] - most_x), q = exponential(y[j] - most_y), d = x[j] - y[j];
            sum_x += p, sum_y += q, total_x += x[j], total_y += y[j], d_p += p * d, d_q += q * d;
        }
        float log_x = most_x + logf(sum_x), log_y = most_y + logf(sum_y);
        d_p /= sum_x, d_q /= sum_y;
        VECTORISED() for (long j = 0; j < size; j++) {
            float p = exponential(x[j] - log_x), q = exponential(y[j] - log_y), d = x[j] - y[j];
            x[j] = p - lower + half * (p * (d - d_p) + p - q);
            y[j] = q - lower + half * (q * (d_q - d) + q - p);
        }
        terms[2 * row] = log_x, terms[2 * row + 1] = total_x / size;
        terms[2 * row + 2] = log_y, terms[2 * row + 3] = total_y / size;
        divergences[row / 2] = half * (d_p - d_q);
    }
}
