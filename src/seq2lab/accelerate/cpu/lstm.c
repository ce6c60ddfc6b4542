/* The LSTM's gates in one pass. `gates` holds i, f, g and o after their nonlinearities, then tanh(m'). */

#pragma once
#include "kernels.h"

void lstm_forward(int threads, const float *sums, const float *memory, float *gates, float *new_hidden,
                  float *new_memory, long rows, long size) {
    PARALLEL(4 * rows * size)
    for (long row = 0; row < rows; row++) {
        float *i = gates + 5 * row * size, *f = i + size, *g = f + size, *o = g + size, *squashed = o + size;
        for (long gate = 0; gate < 4; gate++) {
            const float *x = sums + (4 * row + gate) * size, factor = gate == 2 ? 2 : 1;
            VECTORISED() for (long j = 0; j < size; j++) i[gate * size + j] = sigmoid(factor * x[j]);
        }
        VECTORISED() for (long j = 0; j < size; j++) {
            long at = row * size + j;
            g[j] = 2 * g[j] - 1; /* tanh x = 2 σ(2x) - 1 */
            new_memory[at] = f[j] * memory[at] + i[j] * g[j];
            squashed[j] = hyperbolic_tangent(new_memory[at]);
            new_hidden[at] = o[j] * squashed[j];
        }
    }
}

void lstm_backward(int threads, const float *gates, const float *memory, const float *at_hidden,
                   const float *at_memory, float *to_sums, float *to_memory, long rows, long size) {
    PARALLEL(4 * rows * size)
    for (long row = 0; row < rows; row++) {
        const float *i = gates + 5 * row * size, *f = i + size, *g = f + size, *o = g + size;
        const float *squashed = o + size;
        float *to = to_sums + 4 * row * size;
        VECTORISED() for (long j = 0; j < size; j++) {
            long at = row * size + j;
            float total = at_memory[at] + at_hidden[at] * o[j] * (1 - squashed[j] * squashed[j]);
            to[j] = total * g[j] * i[j] * (1 - i[j]);
            to[size + j] = total * memory[at] * f[j] * (1 - f[j]);
            to[2 * size + j] = total * i[j] * (1 - g[j] * g[j]);
            to[3 * size + j] = at_hidden[at] * squashed[j] * o[j] * (1 - o[j]);
            to_memory[at] = total * f[j];
        }
    }
}
