/* Runs the C library on the cases on stdin, each in memory of exactly its size, and writes the results to stdout.
 *
 * A case is a list of 32-bit integers, which starts with its kind, and then its bytes.
 * With GUARD_PAGES, every allocation ends at a page that faults. That catches the assembly, which no sanitizer sees.
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef GUARD_PAGES
#include <sys/mman.h>

static void *guarded(size_t size) {
    size_t room = (size + 4095) / 4096 * 4096;
    char *start = mmap(NULL, room + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start + room, 4096, PROT_NONE);
    return start + room - size;
}
#define malloc(size) guarded(size)
#define calloc(count, size) guarded((count) * (size))
#define free(memory) (void)(memory)
#endif

#include "decoding.c"
#include "masks.c"
#include "preprocessing.c"

static int number(void) {
    int32_t value;
    return fread(&value, sizeof value, 1, stdin) ? value : -1;
}

static void *bytes(size_t size) {
    void *memory = malloc(size);
    if (size && !fread(memory, size, 1, stdin)) abort();
    return memory;
}

static void write_indices(intptr_t *indices, int32_t count) {
    fwrite(&count, sizeof count, 1, stdout);
    for (int i = 0; i < count; i++) fwrite(&(int32_t){indices[i]}, sizeof(int32_t), 1, stdout);
    free(indices);
}

static void preprocess_case(void) {
    int *n = bytes(15 * sizeof *n);
    uint8_t *memory = bytes(n[0]);
    struct picture picture = {memory + n[1], n[2], n[3], n[4], n[5]};
    struct input input = {malloc(n[6] * n[7] * n[8]), n[6], n[7], n[8], n[9], n[10]};
    if (yolo2dpu_preprocess(&picture, &input, &(struct placement){n[11], n[12], n[13], n[14]})) abort();
    fwrite(input.values, n[6] * n[7] * n[8], 1, stdout);
    free(input.values), free(memory), free(n);
}

static void scan_case(void) {
    int *n = bytes(4 * sizeof *n), rows = n[0], row_bytes = n[1], count = n[2];
    int8_t *logits = bytes((rows - 1) * row_bytes + count);
    intptr_t *found = malloc(rows * sizeof *found);
    write_indices(found, yolo2dpu_scan(logits, rows, row_bytes, count, n[3], found));
    free(logits), free(n);
}

static void suppress_by(int (*suppress)(const double *, const intptr_t *, int, double, int, intptr_t *), int values) {
    int count = number(), most = number();
    double *threshold = bytes(sizeof *threshold), *corners = bytes(values * count * sizeof *corners);
    intptr_t *classes = malloc(count * sizeof *classes), *kept = malloc(most * sizeof *kept);
    for (int i = 0; i < count; i++) classes[i] = number();
    write_indices(kept, suppress(corners, classes, count, *threshold, most, kept));
    free(threshold), free(corners), free(classes);
}

static void suppress_case(void) { suppress_by(yolo2dpu_suppress, 4); }
static void suppress_rotated_case(void) { suppress_by(yolo2dpu_suppress_rotated, 5); }

static void vote_case(void) {
    int count = number(), length = number();
    double *rule = bytes(2 * sizeof *rule), *corners = bytes(4 * count * sizeof *corners);
    double *scores = bytes(count * sizeof *scores), *voted = malloc(4 * length * sizeof *voted);
    intptr_t *classes = malloc(count * sizeof *classes), *kept = malloc(length * sizeof *kept);
    for (int i = 0; i < count; i++) classes[i] = number();
    for (int i = 0; i < length; i++) kept[i] = number();
    yolo2dpu_vote(corners, scores, classes, count, kept, length, rule[0], rule[1], voted);
    fwrite(voted, sizeof *voted, 4 * length, stdout);
    free(rule), free(corners), free(scores), free(voted), free(classes), free(kept);
}

static void mask_case(void) {
    int *n = bytes(6 * sizeof *n), rows = n[0], row_bytes = n[1], columns = n[2], channels = n[3];
    int height = n[4], width = n[5];
    double *s = bytes(4 * sizeof *s);
    float *weights = bytes(channels * sizeof *weights), *logits = malloc(rows * columns * sizeof *logits);
    int8_t *prototypes = bytes((rows - 1) * row_bytes + columns * channels);
    uint8_t *out = malloc(height * width);
    yolo2dpu_weighted_sum(prototypes, rows, row_bytes, columns, channels, weights, logits);
    if (yolo2dpu_enlarge(logits, rows, columns, s[0], s[1], s[2], s[3], out, height, width, width)) abort();
    fwrite(out, height * width, 1, stdout);
    free(out), free(prototypes), free(logits), free(weights), free(s), free(n);
}

int main(void) {
    void (*cases[])(void) = {preprocess_case, scan_case, suppress_case, suppress_rotated_case, mask_case, vote_case};
    for (int kind; (kind = number()) >= 0;) cases[kind]();
    return 0;
}
