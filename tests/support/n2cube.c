/* A stand-in for DNNDK 3.1's libn2cube.so, with its symbol names and its ways of failing.
 *
 * STANDIN_SOCKET         a Unix socket that answers an input's bytes with the outputs' bytes
 * STANDIN_ANSWER         or else a file that answers every input
 * STANDIN_MILLISECONDS   how long a run takes on the DPU, which runs one task at a time
 * STANDIN_CACHE_MILLISECONDS   how long a run spends on the caches, before the DPU and again after it
 * STANDIN_LOG            a file that gets a line as each task arrives at the DPU, and as it leaves
 * STANDIN_FAULT_EVERY    every so many runs of a process, a timeout; a crash if negative
 * STANDIN_SPOIL_TASK     the task, counted from 1, whose first output value is wrong
 * STANDIN_REFUSE         a message to exit with when the device is opened
 */
#define _GNU_SOURCE
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static struct tensor { char *node; int height, width, channels, position, offset; } tensors[32];
static int count, opened, runs, tasks, output_bytes;
static pthread_mutex_t dpu = PTHREAD_MUTEX_INITIALIZER;

/* The input and the outputs share a task's memory, as they do on the board. */
struct task { void *kernel; int number; long long microseconds; signed char memory[]; };

static void die(const char *message) { printf("[DNNDK] %s\n", message); exit(255); }
static double setting(const char *name) { return getenv(name) ? atof(getenv(name)) : 0; }
static int size_of(struct tensor *t) { return t->height * t->width * t->channels; }

int dpuOpen(void) { if (getenv("STANDIN_REFUSE")) die(getenv("STANDIN_REFUSE")); opened = 1; return 0; }
int dpuClose(void) { opened = 0; return 0; }
int dpuSetExceptionMode(int mode) { if (mode) die("mode 1 would hide a model for another DPU"); return 0; }
int pyc_dpuOpen(void) { return dpuOpen(); }
int pyc_dpuClose(void) { return dpuClose(); }

static void *section(char *elf, const char *part, const char *kernel) {
    char name[300];
    unsigned *table = (unsigned *)(elf + *(unsigned *)(elf + 32));
    snprintf(name, sizeof name, ".deephi.%s.%s", part, kernel);
    for (int i = 0; i < elf[48]; i++)
        if (!strcmp(elf + table[10 * elf[50] + 4] + table[10 * i], name)) return elf + table[10 * i + 4];
    raise(SIGSEGV);
    return NULL;
}

void *pyc_dpuLoadKernel(const char *name) {
    char text[300];
    if (!opened) die("DPU is not opened");
    snprintf(text, sizeof text, "./libdpumodel%s.so", name);
    FILE *file = fopen(text, "rb");
    if (!file) die("Fail to load DPU kernel");
    fseek(file, 0, SEEK_END);
    long length = ftell(file);
    char *elf = calloc(length + 1, 1);
    rewind(file);
    if (fread(elf, 1, length, file) < 52 || *(unsigned *)(elf + 32) + 40 * elf[48] > length) raise(SIGSEGV);
    char *strings = section(elf, "strtab", name);
    int *records = section(elf, "tensor", name), *word = section(elf, "node", name);
    for (int nodes = ((int *)section(elf, "metadata", name))[3]; nodes--;) {
        char *node = strings + word[1];
        word += 5 + word[4];
        for (int role = 2; role <= 4; role += 2, word += 1 + *word) { /* its inputs, then its outputs */
            int *record = records + 13 * word[1];
            if (record[0] != role || (role == 2 && count)) continue;
            if (count == sizeof tensors / sizeof *tensors) die("the stand-in has no room for more tensors");
            tensors[count] = (struct tensor){node, record[1], record[2], record[3], record[7], output_bytes};
            output_bytes += count++ ? record[5] : 0;
        }
        word += 1 + 4 * *word; /* code */
        word += 1 + 10 * *word + 2; /* parameters, and two empty lists */
    }
    return tensors;
}

void *pyc_dpuCreateTask(void *kernel, int mode) {
    if (kernel != tensors || mode) raise(SIGSEGV);
    struct task *task = calloc(sizeof *task + size_of(tensors) + output_bytes, 1);
    task->kernel = kernel;
    task->number = ++tasks;
    return task;
}

int pyc_dpuDestroyTask(void *task) { free(task); return 0; }
int pyc_dpuDestroyKernel(void *kernel) { return kernel != tensors; }
long long pyc_dpuGetTaskProfile(struct task *task) { return task->microseconds; }

static void answer(signed char *memory) {
    if (!getenv("STANDIN_SOCKET")) {
        FILE *file = fopen(getenv("STANDIN_ANSWER"), "rb");
        if (fread(memory, 1, output_bytes, file) != (size_t)output_bytes) die("the answer is too short");
        fclose(file);
        return;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, getenv("STANDIN_SOCKET"), sizeof address.sun_path - 1);
    int peer = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(peer, (struct sockaddr *)&address, sizeof address)
        || write(peer, memory, size_of(tensors)) != size_of(tensors)
        || recv(peer, memory, output_bytes, MSG_WAITALL) != output_bytes)
        die("the emulator does not answer");
    close(peer);
}

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000LL + time.tv_nsec / 1000;
}

static void sleep_until(long long microseconds) {
    struct timespec end = {microseconds / 1000000, microseconds % 1000000 * 1000};
    if (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL)) die("version mismatch"); /* on a signal */
}

static void record(const char *event) {
    FILE *log = getenv("STANDIN_LOG") ? fopen(getenv("STANDIN_LOG"), "a") : NULL;
    if (log) fprintf(log, "%s\n", event), fclose(log);
}

int pyc_dpuRunTask(struct task *task) {
    int every = setting("STANDIN_FAULT_EVERY");
    if (task->kernel != tensors) raise(SIGSEGV);
    sleep_until(now() + 1000 * setting("STANDIN_CACHE_MILLISECONDS"));
    record("arrives");
    pthread_mutex_lock(&dpu);
    long long start = now();
    if (every && ++runs % every == 0) {
        memset(task->memory, 0x55, output_bytes);
        sleep_until(start + 20000); /* the driver waits 5 s, in which the task before this one is answered */
        if (every < 0) raise(SIGSEGV);
        die("DPU timeout while execute DPU Task");
    }
    answer(task->memory);
    task->memory[0] ^= task->number == setting("STANDIN_SPOIL_TASK");
    sleep_until(start + 1000 * setting("STANDIN_MILLISECONDS"));
    task->microseconds = now() - start;
    record("leaves");
    pthread_mutex_unlock(&dpu);
    sleep_until(now() + 1000 * setting("STANDIN_CACHE_MILLISECONDS"));
    return 0;
}

static struct tensor *find(struct task *task, const char *node, int index, int output) {
    if (task->kernel != tensors || index) raise(SIGSEGV);
    for (int i = output; i < (output ? count : 1); i++)
        if (!strcmp(tensors[i].node, node)) return &tensors[i];
    die("Invalid Node name");
    return NULL;
}

#define GETTER(type, side, output, what, value) \
    type pyc_dpuGet##side##Tensor##what(struct task *task, const char *node, int index) { \
        struct tensor *t = find(task, node, index, output); return value; }
#define GETTERS(side, output) \
    GETTER(signed char *, side, output, Address, task->memory + t->offset) \
    GETTER(int, side, output, Size, size_of(t)) \
    GETTER(int, side, output, Height, t->height) \
    GETTER(int, side, output, Width, t->width) \
    GETTER(int, side, output, Channel, t->channels) \
    GETTER(float, side, output, Scale, ldexpf(1, output ? -t->position : t->position))
GETTERS(Input, 0)
GETTERS(Output, 1)
