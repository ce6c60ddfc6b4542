/* Dropout's factors, from a hash of each element's index. Unlike a generator, a hash can be vectorised. */

#include "kernels.h"

/* The last step of MurmurHash3: every bit of the result depends on every bit of x. */
INLINE uint32_t mixed(uint32_t x) {
    x = (x ^ x >> 16) * 0x85ebca6b;
    x = (x ^ x >> 13) * 0xc2b2ae35;
    return x ^ x >> 16;
}

void dropout_factors(int threads, float *factors, long seed, double rate, long size) {
    const int32_t dropped = rate * INT32_MAX;
    const float kept = 1 / (1 - rate);
    const uint32_t low = seed, high = seed >> 32;
    PARALLEL(size / 4)
    for (long first = 0; first < size; first += 1024) {
        int count = MIN(1024, size - first);
        VECTORISED() for (int j = 0; j < count; j++) {
            int32_t draw = mixed(mixed(low + (uint32_t)first + j) ^ high) >> 1;
            factors[first + j] = draw < dropped ? 0 : kept;
        }
    }
}
