/* The loops of decoding that grow with the heads and with the scene: the scan for candidates, NMS and voting. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#ifdef __ARM_NEON
#include <arm_neon.h>
#endif

#define VECTOR_BYTES 16
#define SMALLEST_UNION 1e-12

static int has_hit(const int8_t *row, int count, int lowest) {
#ifdef __ARM_NEON
    if (count >= VECTOR_BYTES) {
        const int8_t *last = row + count - VECTOR_BYTES; /* it may overlap the vector before it */
        int8x16_t most = vld1q_s8(last);
        for (; row < last; row += VECTOR_BYTES)
            most = vmaxq_s8(most, vld1q_s8(row));
        uint8x8_t hits = vcge_s8(vmax_s8(vget_low_s8(most), vget_high_s8(most)), vdup_n_s8((int8_t)lowest));
        return vget_lane_u64(vreinterpret_u64_u8(hits), 0) != 0;
    }
#endif
    for (int index = 0; index < count; index++)
        if (row[index] >= lowest)
            return 1;
    return 0;
}

/* List in `found` the rows in which any of `count` logits is at least `lowest`, an int8. Return how many there are. */
int yolo2dpu_scan(const int8_t *logits, int rows, int row_bytes, int count, int lowest, intptr_t *found) {
    int length = 0;
    if (count == 1) { /* objectness, which is quicker without an inner loop */
        for (int row = 0; row < rows; row++)
            if (logits[(intptr_t)row * row_bytes] >= lowest)
                found[length++] = row;
        return length;
    }
    for (int row = 0; row < rows; row++)
        if (has_hit(logits + (intptr_t)row * row_bytes, count, lowest))
            found[length++] = row;
    return length;
}

static double smaller(double a, double b) { return a < b ? a : b; }
static double larger(double a, double b) { return a > b ? a : b; }

/* The intersection over union of two boxes, by the same operations as model/suppression.py. */
static double overlap(const double *a, const double *b) {
    double width = larger(smaller(a[2], b[2]) - larger(a[0], b[0]), 0);
    double height = larger(smaller(a[3], b[3]) - larger(a[1], b[1]), 0);
    double shared = width * height;
    double both = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared;
    return shared / larger(both, SMALLEST_UNION);
}

/* List in `kept` the first `most` boxes that overlap no earlier kept one of their class by more than `threshold`.
 *
 * `corners` has left, top, right and bottom for each of `count` boxes. Return how many are kept.
 */
int yolo2dpu_suppress(const double *corners, const intptr_t *classes, int count, double threshold, int most,
                      intptr_t *kept) {
    int length = 0;
    for (intptr_t box = 0; box < count && length < most; box++) {
        int is_spared = 1;
        for (int index = 0; index < length && is_spared; index++)
            if (classes[kept[index]] == classes[box])
                is_spared = overlap(corners + 4 * kept[index], corners + 4 * box) <= threshold;
        if (is_spared)
            kept[length++] = box;
    }
    return length;
}

/* Write into `voted` the corners of each of `length` kept boxes after box voting, as in model/suppression.py.
 *
 * The best of the `count` boxes comes first. A voter overlaps by over `threshold`, and has `share` of the score.
 */
void yolo2dpu_vote(const double *corners, const double *scores, const intptr_t *classes, int count,
                   const intptr_t *kept, int length, double threshold, double share, double *voted) {
    for (int index = 0; index < length; index++) {
        intptr_t box = kept[index];
        double sums[4] = {0}, total = 0;
        for (intptr_t other = box; other < count && scores[other] >= share * scores[box]; other++) {
            if (classes[other] != classes[box])
                continue;
            if (other == box || overlap(corners + 4 * box, corners + 4 * other) > threshold) {
                total += scores[other];
                for (int side = 0; side < 4; side++)
                    sums[side] += scores[other] * corners[4 * other + side];
            }
        }
        for (int side = 0; side < 4; side++)
            voted[4 * index + side] = sums[side] / total;
    }
}

/* A rotated box as a Gaussian: its mean, its covariances, and the square root of their determinant. */
struct gaussian {
    double x, y, xx, yy, xy, root;
};

static struct gaussian gaussian_of(const double *box) {
    double along = box[2] * box[2] / 12, across = box[3] * box[3] / 12;
    double cosine = cos(box[4]), sine = sin(box[4]);
    double xx = along * cosine * cosine + across * sine * sine;
    double xy = (along - across) * cosine * sine;
    return (struct gaussian){box[0], box[1], xx, along + across - xx, xy, fabs(box[2] * box[3]) / 12};
}

/* Whether the Bhattacharyya distance of two Gaussians is under `limit`. */
static int is_close(const struct gaussian *a, const struct gaussian *b, double limit) {
    double dx = a->x - b->x, dy = a->y - b->y;
    double xx = a->xx + b->xx, yy = a->yy + b->yy, xy = a->xy + b->xy;
    double determinant = larger(xx * yy - xy * xy, SMALLEST_UNION);
    double of_means = larger(yy * dx * dx + xx * dy * dy - 2 * xy * dx * dy, 0) / (4 * determinant);
    /* The second term is never negative, so boxes that lie apart need no logarithm. */
    return of_means < limit && of_means - log(4 * a->root * b->root / determinant) / 2 < limit;
}

/* List in `kept` the first `most` rotated boxes that no earlier one of their class overlaps by more than `threshold`.
 *
 * `boxes` has five values for each of `count`, and the overlap is ProbIoU, as in model/rotated.py. Return how many are
 * kept, or -1 if there is no memory.
 */
int yolo2dpu_suppress_rotated(const double *boxes, const intptr_t *classes, int count, double threshold, int most,
                              intptr_t *kept) {
    struct gaussian *gaussians = malloc(count * sizeof *gaussians);
    if (count && !gaussians)
        return -1;
    double limit = -log(1 - (1 - threshold) * (1 - threshold)); /* the distance at which ProbIoU is the threshold */
    int length = 0;
    for (intptr_t box = 0; box < count && length < most; box++) {
        gaussians[box] = gaussian_of(boxes + 5 * box);
        int is_spared = 1;
        for (intptr_t better = 0; better < box && is_spared; better++)
            if (classes[better] == classes[box])
                is_spared = !is_close(gaussians + better, gaussians + box, limit);
        if (is_spared)
            kept[length++] = box;
    }
    free(gaussians);
    return length;
}
