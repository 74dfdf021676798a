/* The two loops that make a mask, as model/masks.py has them: weighting the prototypes, and enlarging the result. */
#include <stdint.h>
#include <stdlib.h>
#ifdef __ARM_NEON
#include <arm_neon.h>
#endif

#define LANES 8 /* the values that NEON takes at once */

/* Where a sample lies on an axis: the indices on either side, and the share of the one after. */
struct neighbours {
    int before, after;
    float share;
};

static float weighted_pixel(const int8_t *values, const float *weights, int channels) {
    float sum = 0;
    int channel = 0;
#ifdef __ARM_NEON
    float32x4_t sums = vdupq_n_f32(0);
    for (; channel + LANES <= channels; channel += LANES) {
        int16x8_t wide = vmovl_s8(vld1_s8(values + channel));
        sums = vmlaq_f32(sums, vcvtq_f32_s32(vmovl_s16(vget_low_s16(wide))), vld1q_f32(weights + channel));
        sums = vmlaq_f32(sums, vcvtq_f32_s32(vmovl_s16(vget_high_s16(wide))), vld1q_f32(weights + channel + LANES / 2));
    }
    float32x2_t halves = vadd_f32(vget_low_f32(sums), vget_high_f32(sums));
    sum = vget_lane_f32(vpadd_f32(halves, halves), 0);
#endif
    for (; channel < channels; channel++)
        sum += values[channel] * weights[channel];
    return sum;
}

/* Write into the dense `logits` the sum of each pixel's channels, weighted. The prototypes' rows may lie apart. */
void yolo2dpu_weighted_sum(const int8_t *prototypes, int rows, int row_bytes, int columns, int channels,
                           const float *weights, float *logits) {
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            *logits++ = weighted_pixel(prototypes + (intptr_t)row * row_bytes + column * channels, weights, channels);
}

static struct neighbours neighbours_of(double place, int length) {
    double inside = place < 0 ? 0 : place > length - 1 ? length - 1 : place;
    int before = (int)inside;
    return (struct neighbours){before, before + 1 < length ? before + 1 : before, (float)(inside - before)};
}

/* Interpolate one row of logits at each of `width` samples. */
static void widen_logits(const float *logits, const struct neighbours *samples, int width, float *wide) {
    for (int x = 0; x < width; x++) {
        float before = logits[samples[x].before];
        wide[x] = before + samples[x].share * (logits[samples[x].after] - before);
    }
}

/* Write 1 where the interpolation between two rows is above 0, and 0 elsewhere. */
static void threshold_row(const float *top, const float *bottom, float share, int width, uint8_t *out) {
    int x = 0;
#ifdef __ARM_NEON
    float32x4_t shares = vdupq_n_f32(share);
    for (; x + LANES <= width; x += LANES) {
        float32x4_t low = vld1q_f32(top + x), high = vld1q_f32(top + x + LANES / 2);
        low = vmlaq_f32(low, vsubq_f32(vld1q_f32(bottom + x), low), shares);
        high = vmlaq_f32(high, vsubq_f32(vld1q_f32(bottom + x + LANES / 2), high), shares);
        /* A float is above 0 if its bits are, as an integer. gcc would compare floats one at a time. */
        int16x8_t bits = vcombine_s16(vqmovn_s32(vreinterpretq_s32_f32(low)), vqmovn_s32(vreinterpretq_s32_f32(high)));
        vst1_u8(out + x, vmin_u8(vqmovun_s16(bits), vdup_n_u8(1)));
    }
#endif
    for (; x < width; x++)
        out[x] = top[x] + share * (bottom[x] - top[x]) > 0;
}

/* Write into `out`, whose rows may lie apart, whether the dense `logits` are above 0 at each pixel's sample.
 *
 * Pixel x, y has its sample at column first_x + step_x x, and likewise for its row. `width` must be positive.
 * Return 0, or 1 if there is no memory.
 */
int yolo2dpu_enlarge(const float *logits, int rows, int columns, double first_x, double step_x, double first_y,
                     double step_y, uint8_t *out, int height, int row_bytes, int width) {
    struct neighbours *samples = malloc(width * (sizeof *samples + 2 * sizeof(float)));
    if (!samples)
        return 1;
    float *top = (float *)(samples + width), *bottom = top + width;
    for (int x = 0; x < width; x++)
        samples[x] = neighbours_of(first_x + step_x * x, columns);

    struct neighbours widened = {-1, -1, 0}; /* the rows of logits that `top` and `bottom` hold */
    for (int y = 0; y < height; y++) {
        struct neighbours sample = neighbours_of(first_y + step_y * y, rows);
        if (sample.before != widened.before) {
            float *spare = top;
            top = bottom;
            bottom = spare;
            if (sample.before != widened.after)
                widen_logits(logits + sample.before * columns, samples, width, top);
            widen_logits(logits + sample.after * columns, samples, width, bottom);
            widened = sample;
        }
        threshold_row(top, bottom, sample.share, width, out + (intptr_t)y * row_bytes);
    }
    free(samples);
    return 0;
}
