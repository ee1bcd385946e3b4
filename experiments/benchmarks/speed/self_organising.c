/* The 2019 paper's rule in dense scalar C, for one hidden layer and one output: INPUTS-UNITS-1.
   Absent links are masked, not skipped. Inhibition is applied as a band, as far as float32 can tell. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#define SOURCES (INPUTS + UNITS)
#define LINKS (INPUTS * UNITS + SOURCES)
#define REACH 5
#define GROWTH_EPOCHS 50
#define PRUNING_EPOCHS 70

/* Link i * UNITS + j joins input i to unit j; link TO_OUTPUT + s joins source s to the output. */
#define TO_OUTPUT (INPUTS * UNITS)

typedef struct {
    float weight[LINKS], mask[LINKS], bias[UNITS], has_input[UNITS], output_bias, band[REACH + 1];
    uint64_t random;
} Network;

/* `centred` is σ(z) − 1/2, with a margin of zeros at both ends. */
typedef struct {
    float centred[UNITS + 2 * REACH], source[SOURCES];
} Activity;

static float uniform(Network *net) {
    net->random = net->random * 6364136223846793005u + 1442695040888963407u;
    return (net->random >> 40) * 0x1p-24f;
}

static float sigmoid(float z) { return 1 / (1 + expf(-z)); }

static void inhibit(const Network *net, const float *restrict padded, float *restrict out) {
    for (int j = 0; j < UNITS; j++) {
        float sum = 0;
        for (int d = 1; d <= REACH; d++) sum += net->band[d] * (padded[REACH + j - d] + padded[REACH + j + d]);
        out[j] = sum;
    }
}

static float forward(const Network *net, const float *x, Activity *restrict a) {
    float z[UNITS], inhibition[UNITS], y = net->output_bias;
    for (int j = 0; j < UNITS; j++) z[j] = net->bias[j] * net->has_input[j];
    for (int i = 0; i < INPUTS; i++)
        for (int j = 0; j < UNITS; j++) z[j] += net->weight[i * UNITS + j] * x[i];
    for (int j = 0; j < UNITS; j++) a->centred[REACH + j] = sigmoid(z[j]) - 0.5f;
    inhibit(net, a->centred, inhibition);
    memcpy(a->source, x, INPUTS * sizeof *x);
    for (int j = 0; j < UNITS; j++) a->source[INPUTS + j] = sigmoid(z[j] - inhibition[j]);
    for (int s = 0; s < SOURCES; s++) y += net->weight[TO_OUTPUT + s] * a->source[s];
    return y;
}

/* `back` is scratch with the margins of `centred`. */
static void backward(Network *restrict net, const Activity *restrict a, float *restrict back, float step) {
    float delta[UNITS];
    for (int j = 0; j < UNITS; j++) {
        float o = a->source[INPUTS + j];
        back[REACH + j] = step * net->weight[TO_OUTPUT + INPUTS + j] * o * (1 - o);
    }
    inhibit(net, back, delta);
    for (int j = 0; j < UNITS; j++) {
        float c = a->centred[REACH + j];
        delta[j] = back[REACH + j] - delta[j] * (0.25f - c * c);
        net->bias[j] -= net->has_input[j] * delta[j];
    }
    for (int i = 0; i < INPUTS; i++)
        for (int j = 0; j < UNITS; j++)
            net->weight[i * UNITS + j] -= net->mask[i * UNITS + j] * a->source[i] * delta[j];
    for (int s = 0; s < SOURCES; s++) net->weight[TO_OUTPUT + s] -= net->mask[TO_OUTPUT + s] * a->source[s] * step;
    net->output_bias -= step;
}

static void set_link(Network *net, int link, int exists) {
    net->mask[link] = exists;
    net->weight[link] = exists ? uniform(net) : 0;
    if (link >= TO_OUTPUT) return;
    int j = link % UNITS, any = 0;
    for (int i = 0; i < INPUTS; i++) any |= net->mask[i * UNITS + j] > 0;
    if (any && !net->has_input[j]) net->bias[j] = uniform(net);
    net->has_input[j] = any;
}

/* The lattice is the span links, then unit after unit with its output link and its input links. */
static void start(Network *net, int links) {
    int lattice[LINKS], n = 0;
    for (int i = 0; i < INPUTS; i++) lattice[n++] = TO_OUTPUT + i;
    for (int j = 0; j < UNITS; j++) {
        lattice[n++] = TO_OUTPUT + INPUTS + j;
        for (int i = 0; i < INPUTS; i++) lattice[n++] = i * UNITS + j;
    }
    for (n = 0; n < links; n++) {
        int link = lattice[n];
        if (uniform(net) < 0.1f) {
            do link = lattice[links + (int)(uniform(net) * (LINKS - links))];
            while (net->mask[link]);
        }
        set_link(net, link, 1);
    }
    net->output_bias = uniform(net);
    for (int d = 1; d <= REACH; d++) net->band[d] = 3 * d <= 2 * UNITS ? expf(-0.5f * d * d) : 0;
}

/* Add the best free link or remove the worst one, by eq. 4. Output links win ties when growing, and lose them. */
static void change_link(Network *net, const float *X, int rows, int grow) {
    Activity a = {0};
    float rate[SOURCES] = {0}, total[2] = {0}, best = -INFINITY;
    for (int k = 0; k < rows; k++) {
        forward(net, X + k * INPUTS, &a);
        for (int s = 0; s < SOURCES; s++) rate[s] += fabsf(a.source[s]);
    }
    for (int s = 0; s < SOURCES; s++) {
        float sent = fabsf(net->weight[TO_OUTPUT + s]);
        for (int j = 0; s < INPUTS && j < UNITS; j++) sent += fabsf(net->weight[s * UNITS + j]);
        total[s >= INPUTS] += rate[s] *= sent;
    }
    for (int s = 0; s < SOURCES; s++) rate[s] = fminf(rate[s] / total[s >= INPUTS] + 1e-6f, 1);
    int chosen = 0;
    for (int n = 0; n < LINKS; n++) {
        int link = grow ? (n + TO_OUTPUT) % LINKS : n;
        float score = link < TO_OUTPUT ? rate[link / UNITS] * rate[INPUTS + link % UNITS] : rate[link - TO_OUTPUT];
        if (!grow) score = -score;
        if (net->mask[link] != grow && score > best) best = score, chosen = link;
    }
    set_link(net, chosen, grow);
}

static void train(Network *net, const float *X, const float *y, int rows, int epochs, int *order) {
    int first = lroundf(0.21f * LINKS), peak = first * 6 / 5, final = lroundf(0.9f * first), links = first;
    Activity a = {0};
    float back[UNITS + 2 * REACH] = {0};
    start(net, first);
    for (int k = 0; k < rows; k++) order[k] = k;
    for (int epoch = 1; epoch <= epochs; epoch++) {
        int pruning = epoch - GROWTH_EPOCHS, due = final;
        if (pruning <= 0) due = first + (peak - first) * epoch / GROWTH_EPOCHS;
        else if (pruning < PRUNING_EPOCHS) due = peak - (peak - final) * pruning / PRUNING_EPOCHS;
        for (; links != due; links += links < due ? 1 : -1) change_link(net, X, rows, links < due);

        float rate = 0.15f * (1 - (epoch - 1.0f) / epochs), errors = 0;
        for (int k = 0; k < rows; k++) {
            int other = k + (int)(uniform(net) * (rows - k)), row = order[other];
            order[other] = order[k], order[k] = row;
            float e = forward(net, X + row * INPUTS, &a) - y[row];
            backward(net, &a, back, rate * e);
            errors += e * e;
        }
        if (!isfinite(errors) || (pruning >= PRUNING_EPOCHS && errors / rows < 1e-7f)) break;
    }
}

/* Inputs come standardised. `predicted` is (seeds, test_rows), `links` is (seeds,), `order` is scratch (rows,). */
void sweep(const float *X, const float *y, int rows, const float *X_test, int test_rows, int seeds, int epochs,
           int *order, float *predicted, int *links) {
#ifdef __SSE__
    /* Flush denormals to zero, as XLA does. */
    unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8040);
#endif
    for (int seed = 0; seed < seeds; seed++) {
        Network net = {.random = 0x9E3779B97F4A7C15u * (seed + 1)};
        Activity a = {0};
        train(&net, X, y, rows, epochs, order);
        for (int k = 0; k < test_rows; k++) predicted[seed * test_rows + k] = forward(&net, X_test + k * INPUTS, &a);
        links[seed] = 0;
        for (int link = 0; link < LINKS; link++) links[seed] += net.mask[link] > 0;
    }
#ifdef __SSE__
    __builtin_ia32_ldmxcsr(mode);
#endif
}
