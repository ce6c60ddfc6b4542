/* An LSTM over whole sequences. Time comes first in every array, and each thread takes its own sentences. */

#include "kernels.h"
#include "lstm.c"
#include "products.c"

/* `sums` [steps,rows,4·size] comes with the inputs' share.
 * `hidden` and `memory` have a step of zeros first. */
void sequence_forward(int threads, float *sums, const float *panels, float *gates, float *hidden,
                      float *memory, long steps, long rows, long size) {
    PARALLEL(steps * rows * size)
    for (long share = 0; share < threads; share++) {
        long first = rows * share / threads, count = rows * (share + 1) / threads - first;
        for (long t = 0; t < steps; t++) {
            long now = (t * rows + first) * size, next = now + rows * size;
            float *sum = sums + 4 * now;
            if (t) multiply(1, hidden + now, 0, panels, sum, 4 * size, sum, count, size, 4 * size);
            lstm_forward(1, sum, memory + now, gates + 5 * now, hidden + next, memory + next, count, size);
        }
    }
}

/* Adds to `at_hidden` what later steps send back. `at_memory` [rows,size] comes as zeros. */
void sequence_backward(int threads, const float *panels, const float *gates, const float *memory,
                       float *at_hidden, float *at_memory, float *to_sums, long steps, long rows, long size) {
    PARALLEL(steps * rows * size)
    for (long share = 0; share < threads; share++) {
        long first = rows * share / threads, count = rows * (share + 1) / threads - first;
        float *carried = at_memory + first * size;
        for (long t = steps - 1; t >= 0; t--) {
            long now = (t * rows + first) * size, next = now + rows * size;
            float *at = at_hidden + now, *to = to_sums + 4 * now;
            if (t < steps - 1)
                multiply(1, to_sums + 4 * next, 0, panels, at, size, at, count, 4 * size, size);
            lstm_backward(1, gates + 5 * now, memory + now, at, carried, to, carried, count, size);
        }
    }
}
