/* The perceptron paper's rule and stopping test in scalar C. WIDTH counts the threshold. */
#include <math.h>

static float error_of(const float *z, const float *w, const float *s, float margin) {
    float sum = 0;
    for (int j = 0; j < WIDTH; j++) sum += z[j] * (s[j] * w[j]);
    return sum - margin;
}

static float excess_of(const float *s, float budget) {
    float sum = 0;
    for (int j = 0; j < WIDTH; j++) sum += s[j];
    return sum - budget;
}

static void train(const float *restrict Z, int rows, float budget, int epochs, float *restrict b,
                  float *restrict gates) {
    float w[WIDTH], s[WIDTH], r = 0;
    for (int j = 0; j < WIDTH; j++) w[j] = 0, s[j] = 0.5f;
    for (int k = 0; k < rows; k++) b[k] = 0.1f;
    for (int epoch = 0; epoch < epochs; epoch++, r += 0.01f) {
        for (int k = 0; k < rows; k++) {
            const float *z = Z + k * WIDTH;
            float e = error_of(z, w, s, b[k]), g = excess_of(s, budget), moved = b[k] + 0.1f * e;
            if (moved > 0) b[k] = moved, e *= 0.9f;
            for (int j = 0; j < WIDTH; j++) {
                float old = w[j], gate = s[j];
                w[j] -= 0.05f * e * gate * z[j];
                s[j] -= 0.1f * (e * old * z[j] + r * (gate * (gate - 1) * (2 * gate - 1) + g));
            }
        }
        float J = 0, g = excess_of(s, budget), penalty = g * g;
        for (int k = 0; k < rows; k++) {
            float e = error_of(Z + k * WIDTH, w, s, b[k]);
            J += e * e;
        }
        for (int j = 0; j < WIDTH; j++) penalty += s[j] * s[j] * (1 - s[j]) * (1 - s[j]);
        if (J + r * penalty < 1e-4f || !isfinite(J)) break;
    }
    for (int j = 0; j < WIDTH; j++) gates[j] = s[j];
}

/* Z is (runs, rows, WIDTH); margins is scratch for one run; gates is (runs, WIDTH). */
void sweep(const float *Z, int runs, int rows, float budget, int epochs, float *margins, float *gates) {
#ifdef __SSE__
    /* Flush denormals to zero, as XLA does: shut gates would otherwise slow this code many times over. */
    unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8040);
#endif
    for (long run = 0; run < runs; run++)
        train(Z + run * rows * WIDTH, rows, budget, epochs, margins, gates + run * WIDTH);
#ifdef __SSE__
    __builtin_ia32_ldmxcsr(mode);
#endif
}
