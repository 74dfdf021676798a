/* From a BGR or YUYV frame straight to the DPU's int8 input, as model/preprocessing.py does it in several passes.
 *
 * BGR follows the fixed-point arithmetic of OpenCV's INTER_LINEAR, so the board sees what the workstation evaluated.
 * YUYV is resized first and converted afterwards, which spares converting the pixels that the resize drops.
 *
 * Each step on a row is written twice with the same results: in NEON for 32-bit ARM, a block of pixels at a time, and
 * plainly for other processors and for the pixels after the last whole block.
 */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#if defined(__ARM_NEON) && defined(__arm__)
#define NEON
#include <arm_neon.h>
#endif

#define LANES 8          /* pixels in a block */
#define GATHERED 8       /* bytes that NEON reads for each pixel, from its left neighbour on */
#define WEIGHT_ONE 2048  /* OpenCV's weights have 11 bits */
#define WEIGHT_TO_Q15 16 /* 32768 / WEIGHT_ONE */
#define PLANE_BITS 7     /* a resized row holds bytes with this many more bits */

/* BT.601 with video range, as cv2.COLOR_YUV2BGR_YUYV has it. Each product is a byte with COLOUR_BITS more bits. */
#define COLOUR_BITS 5
#define BLACK (16 << PLANE_BITS)
#define NO_CHROMA (128 << PLANE_BITS)
#define COLOUR_FACTOR(real) ((int16_t)((real) * (1 << (15 + COLOUR_BITS - PLANE_BITS)) + 0.5))
#define FROM_Y COLOUR_FACTOR(1.164)
#define RED_FROM_V COLOUR_FACTOR(1.596)
#define GREEN_FROM_U COLOUR_FACTOR(0.391)
#define GREEN_FROM_V COLOUR_FACTOR(0.813)
#define BLUE_FROM_U COLOUR_FACTOR(2.018)

/* cv2.COLOR_BGR2GRAY */
#define GREY_BITS 15
#define GREY_FROM_RED 9798
#define GREY_FROM_GREEN 19235
#define GREY_FROM_BLUE 3735

#define INLINE static inline __attribute__((always_inline))
#define ROW_STEP static __attribute__((noinline)) /* so that its loop has all the registers */

/* A picture with three bytes a pixel in BGR, or two in YUYV, whose width is then even. */
struct picture {
    const uint8_t *pixels;
    int width, height, row_bytes, pixel_bytes;
};

/* The DPU's input, dense, with 3 channels for RGB or 1 for grey. A byte b becomes b / 255 * 2^position. */
struct input {
    int8_t *values;
    int width, height, channels, position, padding;
};

/* The rectangle of the input that the picture covers. */
struct placement {
    int left, top, width, height;
};

/* A block of the resized picture's columns: where in a row each one's left neighbour is, and the right one's weight. */
struct columns {
    int32_t steps[LANES]; /* from each offset to the next, and from the last to the next block's first */
    int16_t weights[LANES]; /* in Q15 */
    uint8_t is_odd[LANES];  /* 255 if the left neighbour is the second pixel of a YUYV pair, and else 0 */
    int32_t offsets[LANES];
};

/* A block of a resized BGR row: its three channels apart, each value with PLANE_BITS more bits. */
struct planes {
    int16_t channel[3][LANES];
};

/* A resized BGR row, and which of the picture's rows it is, or -1. */
struct resized_row {
    struct planes *blocks;
    int index;
};

/* The pixels of one row of the input that the picture covers, and the Q15 factor from a byte to their values. */
struct target {
    int8_t *values;
    int width, channels;
    int16_t factor;
};

/* What a call needs besides its arguments. */
struct scratch {
    int block_count;
    struct columns *columns;
    struct resized_row cache[2];
    uint8_t *row; /* with room for one of the picture's, and GATHERED bytes more */
};

/* Two neighbouring rows or columns of the picture, by the first one's index and the second one's weight. */
struct tap {
    int index, weight;
};

static int clamp(int value, int lowest, int highest) {
    return value < lowest ? lowest : value > highest ? highest : value;
}

/* The product of a value and a Q15 factor, rounded down and rounded to the nearest: NEON's vqdmulh and vqrdmulh. */
static int times_floored(int value, int factor) { return value * factor >> 15; }
static int times_rounded(int value, int factor) { return (value * factor + (1 << 14)) >> 15; }

/* Where the centre of a resized row or column lies among the picture's. The index is -1 before the first centre. */
static struct tap tap_of(int place, double step) {
    float centre = (float)((place + 0.5) * step - 0.5);
    int index = centre < 0 ? -1 : (int)centre;
    struct tap tap = {index, (int)lrintf((centre - (float)index) * WEIGHT_ONE)};
    if (tap.weight == WEIGHT_ONE) /* which does not fit Q15 */
        return (struct tap){index + 1, 0};
    return tap;
}

/* The picture's pixels for each resized one. The division is OpenCV's, whose last bit can decide a weight. */
static double step_of(int picture_side, int resized_side) { return 1 / ((double)resized_side / picture_side); }

/* Plan the blocks of a row that is resized to `width`. The last block may be filled up with repeats. */
static void plan_columns(const struct picture *picture, int width, int block_count, struct columns *columns) {
    double step = step_of(picture->width, width);
    int next_offset = 0;
    for (int x = block_count * LANES - 1; x >= 0; x--) {
        struct tap tap = tap_of(x < width ? x : width - 1, step);
        if (tap.index < 0 || tap.index >= picture->width - 1)
            tap = (struct tap){clamp(tap.index, 0, picture->width - 1), 0};
        int is_odd = picture->pixel_bytes == 2 && tap.index % 2;
        int offset = (tap.index - is_odd) * picture->pixel_bytes;
        struct columns *block = columns + x / LANES;
        block->offsets[x % LANES] = offset;
        block->steps[x % LANES] = next_offset - offset;
        block->weights[x % LANES] = (int16_t)(tap.weight * WEIGHT_TO_Q15);
        block->is_odd[x % LANES] = is_odd ? 255 : 0;
        next_offset = offset;
    }
}

static const uint8_t *row_of(const struct picture *picture, int row) {
    return picture->pixels + (intptr_t)row * picture->row_bytes;
}

/* The value between two bytes, with PLANE_BITS more bits. */
static int16_t mix(int left, int right, int weight) {
    return (int16_t)((left << PLANE_BITS) + times_floored((right - left) * (1 << PLANE_BITS), weight));
}

/* The Q15 factor from a byte to the input. 257 / 65536 is so near to 1 / 255 that every byte rounds alike by both. */
static int16_t factor_of(int position) { return (int16_t)(257 << (position - 1)); }

static int8_t quantize(int byte, int factor) { return (int8_t)clamp(times_rounded(byte, factor), 0, INT8_MAX); }

INLINE void store_pixel(int red, int green, int blue, int factor, int channels, int8_t *out) {
    if (channels == 1) {
        int sum = red * GREY_FROM_RED + green * GREY_FROM_GREEN + blue * GREY_FROM_BLUE;
        out[0] = quantize((sum + (1 << (GREY_BITS - 1))) >> GREY_BITS, factor);
        return;
    }
    out[0] = quantize(red, factor);
    out[1] = quantize(green, factor);
    out[2] = quantize(blue, factor);
}

#ifdef NEON

/* Eight bytes from each of a block's places, transposed: `byte[n]` has the nth byte of each place. */
struct gathered {
    uint8x8_t byte[GATHERED];
};

/* Gather a block, whose first place is `*place`, and move that on to the next block's first.
 *
 * From intrinsics, GCC makes over twice as many instructions.
 */
INLINE struct gathered gather(const uint8_t **place, const struct columns *columns) {
    uint8x16_t a, b, c, d; /* %e is such a register's low half, and %f its high half */
    __asm__("ldm %[steps], {r4, r5, r6, r8}\n"
            "vld1.8 {%e[a]}, [%[place]], r4\n"
            "vld1.8 {%e[b]}, [%[place]], r5\n"
            "vld1.8 {%e[c]}, [%[place]], r6\n"
            "vld1.8 {%e[d]}, [%[place]], r8\n"
            "ldrd r4, r5, [%[steps], #16]\n"
            "ldr r6, [%[steps], #24]\n"
            "ldr r8, [%[steps], #28]\n"
            "vld1.8 {%f[a]}, [%[place]], r4\n"
            "vld1.8 {%f[b]}, [%[place]], r5\n"
            "vld1.8 {%f[c]}, [%[place]], r6\n"
            "vld1.8 {%f[d]}, [%[place]], r8\n"
            "vtrn.8 %q[a], %q[b]\n"
            "vtrn.8 %q[c], %q[d]\n"
            "vtrn.16 %q[a], %q[c]\n"
            "vtrn.16 %q[b], %q[d]\n"
            "vtrn.32 %e[a], %f[a]\n"
            "vtrn.32 %e[b], %f[b]\n"
            "vtrn.32 %e[c], %f[c]\n"
            "vtrn.32 %e[d], %f[d]\n"
            : [a] "=w"(a), [b] "=w"(b), [c] "=w"(c), [d] "=w"(d), [place] "+&r"(*place)
            : [steps] "r"(columns->steps)
            : "r4", "r5", "r6", "r8", "memory");
    return (struct gathered){{vget_low_u8(a), vget_low_u8(b), vget_low_u8(c), vget_low_u8(d),
                              vget_high_u8(a), vget_high_u8(b), vget_high_u8(c), vget_high_u8(d)}};
}

INLINE int16x8_t mix_lanes(uint8x8_t left, uint8x8_t right, int16x8_t weights) {
    int16x8_t rise = vshlq_n_s16(vreinterpretq_s16_u16(vsubl_u8(right, left)), PLANE_BITS);
    uint16x8_t share = vreinterpretq_u16_s16(vqdmulhq_s16(rise, weights));
    return vreinterpretq_s16_u16(vmlal_u8(share, left, vdup_n_u8(1 << PLANE_BITS)));
}

INLINE int8x8_t quantize_lanes(int16x8_t bytes, int16x8_t factor) { return vqmovn_s16(vqrdmulhq_s16(bytes, factor)); }

INLINE int16x4_t grey_lanes(int16x4_t red, int16x4_t green, int16x4_t blue) {
    int32x4_t sum = vmull_s16(red, vdup_n_s16(GREY_FROM_RED));
    sum = vmlal_s16(sum, green, vdup_n_s16(GREY_FROM_GREEN));
    sum = vmlal_s16(sum, blue, vdup_n_s16(GREY_FROM_BLUE));
    return vrshrn_n_s32(sum, GREY_BITS);
}

INLINE void store_lanes(int16x8_t red, int16x8_t green, int16x8_t blue, int16x8_t factor, int channels, int8_t *out) {
    if (channels == 1) {
        int16x4_t low = grey_lanes(vget_low_s16(red), vget_low_s16(green), vget_low_s16(blue));
        int16x4_t high = grey_lanes(vget_high_s16(red), vget_high_s16(green), vget_high_s16(blue));
        vst1_s8(out, quantize_lanes(vcombine_s16(low, high), factor));
        return;
    }
    int8x8x3_t pixels = {{quantize_lanes(red, factor), quantize_lanes(green, factor), quantize_lanes(blue, factor)}};
    vst3_s8(out, pixels);
}

INLINE int16x8_t blend_lanes(const int16_t *upper, const int16_t *lower, int16x8_t rest, int16x8_t weight) {
    int16x8_t sum = vshrq_n_s16(vqdmulhq_s16(vld1q_s16(upper), rest), 1);
    sum = vsraq_n_s16(sum, vqdmulhq_s16(vld1q_s16(lower), weight), 1);
    return vrshrq_n_s16(sum, 2);
}

INLINE int16x8_t times_lanes(int16x8_t values, int16_t factor) { return vqrdmulhq_s16(values, vdupq_n_s16(factor)); }

INLINE int16x8_t colour_lanes(int16x8_t sum) { return vreinterpretq_s16_u16(vmovl_u8(vqrshrun_n_s16(sum, COLOUR_BITS))); }

#endif

/* BGR: each row that is needed is resized, and then two such rows are blended into one of the input. */

/* `row` must have GATHERED bytes from its last pixel on. */
ROW_STEP void resize_bgr_row(const uint8_t *row, const struct columns *columns, int block_count, struct planes *out) {
    const struct columns *end = columns + block_count;
#ifdef NEON
    for (const uint8_t *place = row + columns->offsets[0]; columns < end; columns++, out++) {
        int16x8_t weights = vld1q_s16(columns->weights);
        struct gathered pixels = gather(&place, columns);
        vst1q_s16(out->channel[0], mix_lanes(pixels.byte[0], pixels.byte[3], weights));
        vst1q_s16(out->channel[1], mix_lanes(pixels.byte[1], pixels.byte[4], weights));
        vst1q_s16(out->channel[2], mix_lanes(pixels.byte[2], pixels.byte[5], weights));
    }
#endif
    for (; columns < end; columns++, out++)
        for (int lane = 0; lane < LANES; lane++) {
            const uint8_t *left = row + columns->offsets[lane];
            for (int channel = 0; channel < 3; channel++)
                out->channel[channel][lane] = mix(left[channel], left[channel + 3], columns->weights[lane]);
        }
}

/* One of a BGR picture's rows, with GATHERED bytes to read from its last pixel on. */
static const uint8_t *readable_row(const struct picture *picture, int index, uint8_t *spare) {
    const uint8_t *row = row_of(picture, index);
    if (picture->row_bytes >= GATHERED && index < picture->height - 1)
        return row; /* what follows it in memory is still the picture's array */
    return memcpy(spare, row, 3 * (size_t)picture->width);
}

/* Make `cache[0]` the picture's row `upper`, resized, and `cache[1]` its row `lower`. Rows that are there are kept. */
static void resize_bgr_rows(const struct picture *picture, int upper, int lower, struct scratch *scratch) {
    struct resized_row *cache = scratch->cache;
    if (cache[0].index != upper && cache[1].index == upper) {
        struct resized_row spare = cache[0];
        cache[0] = cache[1];
        cache[1] = spare;
    }
    int indices[2] = {upper, lower};
    for (int side = 0; side < 2; side++) {
        if (cache[side].index == indices[side])
            continue;
        const uint8_t *row = readable_row(picture, indices[side], scratch->row);
        resize_bgr_row(row, scratch->columns, scratch->block_count, cache[side].blocks);
        cache[side].index = indices[side];
    }
}

/* The byte between two values of resized rows, rounded as OpenCV rounds it. */
static int blend(int upper, int lower, int weight) {
    return ((upper * (WEIGHT_ONE - weight) >> 16) + (lower * weight >> 16) + 2) >> 2;
}

ROW_STEP void store_bgr_row(const struct planes *upper, const struct planes *lower, int16_t weight, struct target out) {
    int x = 0;
#ifdef NEON
    int16x8_t rest = vdupq_n_s16(WEIGHT_ONE - weight);
    int16x8_t weights = vdupq_n_s16(weight);
    int16x8_t factor = vdupq_n_s16(out.factor);
    for (; x + LANES <= out.width; x += LANES) {
        const struct planes *above = upper + x / LANES;
        const struct planes *below = lower + x / LANES;
        int16x8_t blue = blend_lanes(above->channel[0], below->channel[0], rest, weights);
        int16x8_t green = blend_lanes(above->channel[1], below->channel[1], rest, weights);
        int16x8_t red = blend_lanes(above->channel[2], below->channel[2], rest, weights);
        store_lanes(red, green, blue, factor, out.channels, out.values + x * out.channels);
    }
#endif
    for (; x < out.width; x++) {
        int bytes[3];
        for (int channel = 0; channel < 3; channel++) {
            int above = upper[x / LANES].channel[channel][x % LANES];
            int below = lower[x / LANES].channel[channel][x % LANES];
            bytes[channel] = blend(above, below, weight);
        }
        store_pixel(bytes[2], bytes[1], bytes[0], out.factor, out.channels, out.values + x * out.channels);
    }
}

/* YUYV: two rows are blended, and that row is resized and converted into one of the input. */

ROW_STEP void blend_yuyv_rows(const uint8_t *upper, const uint8_t *lower, int16_t weight, int bytes, uint8_t *out) {
    int x = 0;
#ifdef NEON
    for (; x + 2 * LANES <= bytes; x += 2 * LANES) {
        uint8x16_t above = vld1q_u8(upper + x);
        uint8x16_t below = vld1q_u8(lower + x);
        int16x8_t low = vreinterpretq_s16_u16(vsubl_u8(vget_low_u8(below), vget_low_u8(above)));
        int16x8_t high = vreinterpretq_s16_u16(vsubl_u8(vget_high_u8(below), vget_high_u8(above)));
        int8x16_t rise = vcombine_s8(vmovn_s16(times_lanes(low, weight)), vmovn_s16(times_lanes(high, weight)));
        vst1q_u8(out + x, vaddq_u8(above, vreinterpretq_u8_s8(rise))); /* right modulo 256, and so right */
    }
#endif
    for (; x < bytes; x++)
        out[x] = (uint8_t)(upper[x] + times_rounded(lower[x] - upper[x], weight));
}

static int colour(int sum) { return clamp((sum + (1 << (COLOUR_BITS - 1))) >> COLOUR_BITS, 0, 255); }

/* A pair of pixels is Y U Y V. `row` must have GATHERED bytes from its last pair on. */
ROW_STEP void store_yuyv_row(const uint8_t *row, const struct columns *columns, struct target out) {
    int x = 0;
#ifdef NEON
    int16x8_t factor = vdupq_n_s16(out.factor);
    const uint8_t *place = row + columns->offsets[0];
    for (const struct columns *block = columns; x + LANES <= out.width; x += LANES, block++) {
        int16x8_t weights = vld1q_s16(block->weights);
        uint8x8_t is_odd = vld1_u8(block->is_odd);
        struct gathered pairs = gather(&place, block);
        uint8x8_t left = vbsl_u8(is_odd, pairs.byte[2], pairs.byte[0]);
        uint8x8_t right = vbsl_u8(is_odd, pairs.byte[4], pairs.byte[2]);
        int16x8_t y = mix_lanes(left, right, weights);
        int16x8_t u = mix_lanes(pairs.byte[1], vbsl_u8(is_odd, pairs.byte[5], pairs.byte[1]), weights);
        int16x8_t v = mix_lanes(pairs.byte[3], vbsl_u8(is_odd, pairs.byte[7], pairs.byte[3]), weights);
        y = vreinterpretq_s16_u16(vqsubq_u16(vreinterpretq_u16_s16(y), vdupq_n_u16(BLACK)));
        y = times_lanes(y, FROM_Y);
        u = vsubq_s16(u, vdupq_n_s16(NO_CHROMA));
        v = vsubq_s16(v, vdupq_n_s16(NO_CHROMA));
        int16x8_t red = colour_lanes(vaddq_s16(y, times_lanes(v, RED_FROM_V)));
        int16x8_t green = colour_lanes(vsubq_s16(vsubq_s16(y, times_lanes(u, GREEN_FROM_U)), times_lanes(v, GREEN_FROM_V)));
        int16x8_t blue = colour_lanes(vaddq_s16(y, times_lanes(u, BLUE_FROM_U)));
        store_lanes(red, green, blue, factor, out.channels, out.values + x * out.channels);
    }
#endif
    for (; x < out.width; x++) {
        const struct columns *block = columns + x / LANES;
        int weight = block->weights[x % LANES];
        const uint8_t *pair = row + block->offsets[x % LANES];
        const uint8_t *right_pair = block->is_odd[x % LANES] ? pair + 4 : pair;
        const uint8_t *left = block->is_odd[x % LANES] ? pair + 2 : pair;
        int y = mix(left[0], left[2], weight);
        int u = mix(pair[1], right_pair[1], weight) - NO_CHROMA;
        int v = mix(pair[3], right_pair[3], weight) - NO_CHROMA;
        y = times_rounded(y > BLACK ? y - BLACK : 0, FROM_Y);
        int red = colour(y + times_rounded(v, RED_FROM_V));
        int green = colour(y - times_rounded(u, GREEN_FROM_U) - times_rounded(v, GREEN_FROM_V));
        int blue = colour(y + times_rounded(u, BLUE_FROM_U));
        store_pixel(red, green, blue, out.factor, out.channels, out.values + x * out.channels);
    }
}

/* Fill all of the input that lies outside `place`. Between two rows of the picture, that is one run of bytes. */
static void pad(const struct input *input, const struct placement *place) {
    int value = quantize(input->padding, factor_of(input->position));
    size_t start = 0; /* in pixels */
    for (int y = place->top; y < place->top + place->height; y++) {
        size_t end = (size_t)y * input->width + place->left;
        memset(input->values + start * input->channels, value, (end - start) * input->channels);
        start = end + place->width;
    }
    size_t end = (size_t)input->height * input->width;
    memset(input->values + start * input->channels, value, (end - start) * input->channels);
}

static void resize(const struct picture *picture, const struct input *input, const struct placement *place,
                   struct scratch *scratch) {
    double step = step_of(picture->height, place->height);
    for (int y = 0; y < place->height; y++) {
        struct tap tap = tap_of(y, step);
        int upper = clamp(tap.index, 0, picture->height - 1);
        int lower = clamp(tap.index + 1, 0, picture->height - 1);
        size_t first_pixel = (size_t)(place->top + y) * input->width + place->left;
        int8_t *values = input->values + first_pixel * input->channels;
        struct target out = {values, place->width, input->channels, factor_of(input->position)};
        if (picture->pixel_bytes == 2) {
            int16_t weight = (int16_t)(tap.weight * WEIGHT_TO_Q15);
            blend_yuyv_rows(row_of(picture, upper), row_of(picture, lower), weight, 2 * picture->width, scratch->row);
            store_yuyv_row(scratch->row, scratch->columns, out);
        } else {
            resize_bgr_rows(picture, upper, lower, scratch);
            store_bgr_row(scratch->cache[0].blocks, scratch->cache[1].blocks, (int16_t)tap.weight, out);
        }
    }
}

/* Write a picture, resized to `place`, and the padding around it into the input. Return 0, or -1 if memory ran out.
 *
 * `place` must lie within the input, and the input's position must be from 1 to 7.
 */
int yolo2dpu_preprocess(const struct picture *picture, const struct input *input, const struct placement *place) {
    int block_count = (place->width + LANES - 1) / LANES;
    struct columns *columns = malloc(block_count * sizeof *columns);
    struct planes *planes = malloc(2 * block_count * sizeof *planes);
    uint8_t *row = calloc((size_t)picture->width * picture->pixel_bytes + GATHERED, 1);
    int has_memory = columns && planes && row;
    if (has_memory) {
        struct scratch scratch = {block_count, columns, {{planes, -1}, {planes + block_count, -1}}, row};
        plan_columns(picture, place->width, block_count, columns);
        pad(input, place);
        resize(picture, input, place, &scratch);
    }
    free(columns);
    free(planes);
    free(row);
    return has_memory ? 0 : -1;
}
