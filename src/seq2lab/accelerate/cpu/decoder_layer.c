/* One step of a Transformer's decoder layer, as in models/transformer_layers.py. */

#include <math.h>

#include "kernels.h"
#include "multihead.c"
#include "products.c"

typedef struct {
    const float *panels, *bias;
    long inputs, outputs;
} Linear;

typedef struct {
    const float *gain, *bias;
} Norm;

typedef struct {
    Linear self_q, self_k, self_v, self_o, source_q, source_o, up, down;
    Norm around_self, around_source, around_network;
} Layer;

/* What the sublayers share. Each array is [rows,size]. */
typedef struct {
    int threads;
    long rows, size, norm_first;
    float epsilon, *x, *normed, *from_f;
} Stream;

static void layer_norm(const Stream *s, Norm norm, const float *from, float *to) {
    int threads = s->threads;
    long size = s->size;
    PARALLEL(s->rows * size / 4)
    for (long row = 0; row < s->rows; row++) {
        const float *x = from + row * size;
        eight sums = {0}, squares = {0};
        for (long j = 0; j < size; j += 8) sums += EIGHT(x + j);
        eight mean = total(sums) / (float)size;
        for (long j = 0; j < size; j += 8) squares += (EIGHT(x + j) - mean) * (EIGHT(x + j) - mean);
        eight scale = 1 / _mm256_sqrt_ps(total(squares) / (float)size + s->epsilon);
        for (long j = 0; j < size; j += 8)
            EIGHT(to + row * size + j) =
                (EIGHT(x + j) - mean) * scale * EIGHT(norm.gain + j) + EIGHT(norm.bias + j);
    }
}

static float *apply(const Stream *s, Linear linear, const float *x, float *y) {
    multiply(s->threads, x, 0, linear.panels, linear.bias, 0, y, s->rows, linear.inputs, linear.outputs);
    return y;
}

/* What a sublayer reads. */
static const float *enter(const Stream *s, Norm norm) {
    if (s->norm_first) layer_norm(s, norm, s->x, s->normed);
    return s->norm_first ? s->normed : s->x;
}

/* A sublayer ends in a `linear` layer, whose output is added to x. */
static void leave(const Stream *s, Norm norm, Linear linear, const float *inputs) {
    const float *from_f = apply(s, linear, inputs, s->from_f);
    VECTORISED() for (long i = 0; i < s->rows * s->size; i++) s->x[i] += from_f[i];
    if (!s->norm_first) layer_norm(s, norm, s->x, s->x);
}

/* Changes `x` [rows,size] in place. `keys` and `values` get this step's, and are the last piece of `past`.
 * `scratch` has room for three arrays like x, and for the network's hidden layer. */
void decoder_layer(int threads, const Layer *layer, const Seen *past, const Seen *source, float *x,
                   float *keys, float *values, float *weights, float *scratch, long rows, long size,
                   long norm_first, double epsilon) {
    const Stream *s = &(Stream){threads, rows, size, norm_first, epsilon, x, scratch, scratch + rows * size};
    float *queries = s->from_f, *contexts = scratch + 2 * rows * size, *hidden = scratch + 3 * rows * size;

    const float *inputs = enter(s, layer->around_self);
    apply(s, layer->self_k, inputs, keys);
    apply(s, layer->self_v, inputs, values);
    multihead(threads, apply(s, layer->self_q, inputs, queries), past, contexts, NULL, size);
    leave(s, layer->around_self, layer->self_o, contexts);

    apply(s, layer->source_q, enter(s, layer->around_source), queries);
    multihead(threads, queries, source, contexts, weights, size);
    leave(s, layer->around_source, layer->source_o, contexts);

    apply(s, layer->up, enter(s, layer->around_network), hidden);
    VECTORISED() for (long i = 0; i < rows * layer->up.outputs; i++)
        hidden[i] = hidden[i] < 0 ? 0 : hidden[i];
    leave(s, layer->around_network, layer->down, hidden);
}
