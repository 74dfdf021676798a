/* A stand-in for USB cameras under Linux's uvcvideo driver, to be loaded with LD_PRELOAD.
 *
 * Its structures are those of <linux/videodev2.h>, and it keeps the rules of the driver's queue. A program gets a real
 * descriptor to poll and real memory to map. Each text file $YOLO2DPU_SYSTEM_ROOT/dev/videoN describes one node, and
 * deleting the file unplugs it. camera.py writes those files, and says what their lines mean.
 */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/videodev2.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define MOST_MODES 16
#define MOST_INTERVALS 8
#define MOST_DESCRIPTORS 1024
#define PAGE 65536 /* a multiple of any system's */
#define SECOND 1000000000LL

struct mode {
    unsigned fourcc, width, height, stride, bytes;
    unsigned interval_type, interval_count, picture_count;
    struct v4l2_fract intervals[MOST_INTERVALS]; /* a list, or a range's least, greatest and step */
    unsigned size_step, largest_width, largest_height;
    int format_error, stream_error, is_silent;
};

struct fifo {
    unsigned items[VIDEO_MAX_FRAME], count;
};

/* One open node. */
struct node {
    char card[32], port[32], folder[PATH_MAX / 2];
    int is_metadata, is_scripted, open_error, interrupts, has_wall_clock, has_no_sequence, has_no_intervals;
    unsigned most_buffers, first_sequence, transfer_microseconds;
    struct mode modes[MOST_MODES];
    unsigned mode_count;

    pid_t process;
    int descriptor; /* an eventfd, which is readable while a dequeue would not wait */
    int description, memory, is_blocking;
    pthread_mutex_t lock;
    pthread_t sensor;
    unsigned requests;

    struct mode *mode;
    struct v4l2_pix_format format;
    struct v4l2_fract interval;
    struct v4l2_buffer buffers[VIDEO_MAX_FRAME];
    unsigned buffer_count, sequence;
    struct fifo queued, done;
    int is_streaming, has_failed;
};

static struct node *nodes[MOST_DESCRIPTORS];

/* The program's children need no camera, and under qemu they could not load an ARM library. */
__attribute__((constructor)) static void stay_in_this_process(void) { unsetenv("LD_PRELOAD"); }

static void push(struct fifo *fifo, unsigned item) { fifo->items[fifo->count++] = item; }

static unsigned pop(struct fifo *fifo) {
    unsigned first = fifo->items[0];
    memmove(fifo->items, fifo->items + 1, --fifo->count * sizeof first);
    return first;
}

static long long nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static double seconds(struct v4l2_fract time) { return (double)time.numerator / time.denominator; }
static double distance(double first, double second) { return first > second ? first - second : second - first; }
static unsigned least(unsigned first, unsigned second) { return first < second ? first : second; }
static unsigned greatest(unsigned first, unsigned second) { return first > second ? first : second; }
static unsigned spacing(struct node *node) { return (node->format.sizeimage + PAGE - 1) / PAGE * PAGE; }

static int open_in_folder(struct node *node, const char *name, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", node->folder, name);
    return openat(AT_FDCWD, path, flags | O_CLOEXEC, 0666);
}

static int is_unplugged(struct node *node) {
    struct stat64 status;
    return fstat64(node->description, &status) || status.st_nlink == 0;
}

static void update_readiness(struct node *node) {
    eventfd_t ignored;
    if (node->done.count || node->has_failed) eventfd_write(node->descriptor, 1);
    else eventfd_read(node->descriptor, &ignored);
}

/* ---- The description */

static void read_mode_line(struct mode *mode, const char *line) {
    struct v4l2_fract *next = &mode->intervals[mode->interval_count];
    if (sscanf(line, "interval %u/%u", &next->numerator, &next->denominator) == 2) mode->interval_count++;
    if (!strcmp(line, "stepwise\n")) mode->interval_type = V4L2_FRMIVAL_TYPE_STEPWISE;
    if (!strcmp(line, "continuous\n")) mode->interval_type = V4L2_FRMIVAL_TYPE_CONTINUOUS;
    sscanf(line, "sizes_up_to %u %u %u", &mode->largest_width, &mode->largest_height, &mode->size_step);
    sscanf(line, "pictures %u", &mode->picture_count);
    sscanf(line, "format_error %d", &mode->format_error);
    sscanf(line, "stream_error %d", &mode->stream_error);
    sscanf(line, "silent %d", &mode->is_silent);
}

static void read_description(struct node *node) {
    char line[PATH_MAX];
    FILE *file = fdopen(dup(node->description), "r");
    while (fgets(line, sizeof line, file)) {
        struct mode *next = &node->modes[node->mode_count];
        if (sscanf(line, "mode %u %u %u %u %u", &next->fourcc, &next->width, &next->height, &next->stride, &next->bytes) == 5) {
            next->interval_type = V4L2_FRMIVAL_TYPE_DISCRETE;
            node->mode_count++;
        }
        if (node->mode_count) read_mode_line(&node->modes[node->mode_count - 1], line);
        sscanf(line, "card %31[^\n]", node->card);
        sscanf(line, "port %31[^\n]", node->port);
        sscanf(line, "folder %2000[^\n]", node->folder);
        sscanf(line, "metadata %d", &node->is_metadata);
        sscanf(line, "scripted %d", &node->is_scripted);
        sscanf(line, "open_error %d", &node->open_error);
        sscanf(line, "interrupts %d", &node->interrupts);
        sscanf(line, "wall_clock %d", &node->has_wall_clock);
        sscanf(line, "no_sequence %d", &node->has_no_sequence);
        sscanf(line, "no_intervals %d", &node->has_no_intervals);
        sscanf(line, "most_buffers %u", &node->most_buffers);
        sscanf(line, "first_sequence %u", &node->first_sequence);
        sscanf(line, "transfer_microseconds %u", &node->transfer_microseconds);
    }
    fclose(file);
}

/* ---- The sensor: a thread that fills the queued buffers */

/* Put a frame into a buffer, and return its length: the mode's next picture, or the low byte of its number throughout. */
static unsigned fill(struct node *node, unsigned index, unsigned number) {
    struct mode *mode = node->mode;
    unsigned length = node->format.sizeimage;
    char name[32];
    void *memory = REAL(mmap)(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, node->memory, index * spacing(node));
    ssize_t used = length;
    if (mode->picture_count) {
        snprintf(name, sizeof name, "%d-%u", (int)(mode - node->modes), number % mode->picture_count);
        int picture = open_in_folder(node, name, O_RDONLY);
        used = read(picture, memory, length); /* so that the kernel does the copying, as it does for a real camera */
        REAL(close)(picture);
    } else {
        memset(memory, number, length);
    }
    munmap(memory, length);
    return used < 0 ? 0 : used;
}

/* Capture one frame: '.' whole, 'e' flagged as an error, 's' short. 'x' breaks the queue instead. */
static void capture(struct node *node, char kind) {
    unsigned number = node->sequence++; /* a frame is counted even if there is no buffer for it */
    if (kind == 'x') node->has_failed = 1;
    if (!node->queued.count || node->has_failed || node->mode->is_silent) return;
    struct v4l2_buffer *buffer = &node->buffers[pop(&node->queued)];
    long long began = nanoseconds(node->has_wall_clock ? CLOCK_REALTIME : CLOCK_MONOTONIC) - 1000LL * node->transfer_microseconds;
    buffer->bytesused = fill(node, buffer->index, number) / (kind == 's' ? 2 : 1);
    buffer->sequence = node->has_no_sequence ? 0 : node->first_sequence + number;
    buffer->timestamp.tv_sec = began / SECOND;
    buffer->timestamp.tv_usec = began % SECOND / 1000;
    buffer->flags &= ~V4L2_BUF_FLAG_QUEUED;
    buffer->flags |= V4L2_BUF_FLAG_DONE | (kind == 'e' ? V4L2_BUF_FLAG_ERROR : 0);
    push(&node->done, buffer->index);
}

/* Capture the frames that have been added to the file `script`, and add each to the file `played`. */
static void play_script(struct node *node) {
    int script = open_in_folder(node, "script", O_RDONLY);
    int played = open_in_folder(node, "played", O_WRONLY | O_APPEND);
    char kind;
    while (pread(script, &kind, 1, lseek(played, 0, SEEK_END)) == 1) {
        capture(node, kind);
        if (write(played, &kind, 1) != 1) abort();
    }
    REAL(close)(script);
    REAL(close)(played);
}

static void *run_sensor(void *argument) {
    struct node *node = argument;
    long long period = node->is_scripted ? SECOND / 500 : SECOND * seconds(node->interval);
    long long due = nanoseconds(CLOCK_MONOTONIC) + 1000LL * node->transfer_microseconds;
    for (int goes_on = 1; goes_on;) {
        due += period;
        struct timespec until = {due / SECOND, due % SECOND};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        pthread_mutex_lock(&node->lock);
        goes_on = node->is_streaming;
        if (is_unplugged(node)) node->has_failed = 1;
        else if (goes_on && node->is_scripted) play_script(node);
        else if (goes_on) capture(node, '.');
        update_readiness(node);
        pthread_mutex_unlock(&node->lock);
    }
    return NULL;
}

/* ---- The requests. Each returns 0 or an error's number, and runs under the node's lock. */

static int query_capabilities(struct node *node, struct v4l2_capability *answer) {
    memset(answer, 0, sizeof *answer);
    strcpy((char *)answer->driver, "uvcvideo");
    memcpy(answer->card, node->card, sizeof answer->card);
    memcpy(answer->bus_info, node->port, sizeof answer->bus_info);
    answer->version = 4 << 16 | 19 << 8;
    answer->capabilities = V4L2_CAP_DEVICE_CAPS | V4L2_CAP_STREAMING | V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_META_CAPTURE;
    answer->device_caps = V4L2_CAP_STREAMING | (node->is_metadata ? V4L2_CAP_META_CAPTURE : V4L2_CAP_VIDEO_CAPTURE);
    return 0;
}

static int list_format(struct node *node, struct v4l2_fmtdesc *entry) {
    unsigned seen = 0;
    if (entry->type != V4L2_BUF_TYPE_VIDEO_CAPTURE) return EINVAL;
    for (unsigned i = 0; i < node->mode_count; i++) {
        int is_new = i == 0 || node->modes[i].fourcc != node->modes[i - 1].fourcc;
        if (is_new && seen++ == entry->index) {
            entry->pixelformat = node->modes[i].fourcc;
            entry->flags = node->modes[i].stride ? 0 : V4L2_FMT_FLAG_COMPRESSED;
            snprintf((char *)entry->description, sizeof entry->description, "%.4s", (char *)&entry->pixelformat);
            return 0;
        }
    }
    return EINVAL;
}

/* Change a format to the nearest that the camera has, and return its mode. An unknown pixel format becomes the first. */
static struct mode *adjust(struct node *node, struct v4l2_pix_format *format) {
    unsigned fourcc = node->modes[0].fourcc;
    struct mode *nearest = NULL;
    double nearest_distance = 0;
    for (unsigned i = 0; i < node->mode_count; i++)
        if (node->modes[i].fourcc == format->pixelformat) fourcc = format->pixelformat;
    for (struct mode *mode = node->modes; mode < node->modes + node->mode_count; mode++) {
        double shared = (double)least(mode->width, format->width) * least(mode->height, format->height);
        double apart = (double)mode->width * mode->height + (double)format->width * format->height - 2 * shared;
        if (mode->fourcc == fourcc && (!nearest || apart < nearest_distance)) {
            nearest = mode;
            nearest_distance = apart;
        }
    }
    struct v4l2_pix_format granted = {nearest->width, nearest->height, fourcc, V4L2_FIELD_NONE, nearest->stride, nearest->bytes};
    if (nearest->size_step) {
        unsigned step = nearest->size_step;
        granted.width = greatest(least(format->width, nearest->largest_width) / step * step, nearest->width);
        granted.height = greatest(least(format->height, nearest->largest_height) / step * step, nearest->height);
        granted.bytesperline = nearest->stride / nearest->width * granted.width;
        granted.sizeimage = granted.bytesperline * granted.height;
    }
    granted.colorspace = V4L2_COLORSPACE_SRGB;
    *format = granted;
    return nearest;
}

static int list_interval(struct node *node, struct v4l2_frmivalenum *entry) {
    struct v4l2_pix_format format = {entry->width, entry->height, entry->pixel_format};
    struct mode *mode = adjust(node, &format);
    if (node->has_no_intervals) return ENOTTY;
    if (format.width != entry->width || format.height != entry->height || format.pixelformat != entry->pixel_format) return EINVAL;
    int is_list = mode->interval_type == V4L2_FRMIVAL_TYPE_DISCRETE;
    if (entry->index >= (is_list ? mode->interval_count : 1)) return EINVAL;
    entry->type = mode->interval_type;
    if (is_list) entry->discrete = mode->intervals[entry->index];
    else entry->stepwise = (struct v4l2_frmival_stepwise){mode->intervals[0], mode->intervals[1], mode->intervals[2]};
    return 0;
}

/* Only one opening of a camera may set it up. The lock lasts until that one is closed and its buffers are unmapped. */
static int take_ownership(struct node *node) { return flock(node->memory, LOCK_EX | LOCK_NB) ? EBUSY : 0; }

static void use_format(struct node *node, struct mode *mode, struct v4l2_pix_format format) {
    int is_list = mode->interval_type == V4L2_FRMIVAL_TYPE_DISCRETE;
    node->mode = mode;
    node->format = format;
    node->interval = mode->intervals[is_list ? mode->interval_count - 1 : 1]; /* the slowest, until another is asked for */
}

static int set_format(struct node *node, struct v4l2_format *format, int only_tries) {
    if (format->type != V4L2_BUF_TYPE_VIDEO_CAPTURE) return EINVAL;
    if (!only_tries && (take_ownership(node) || node->buffer_count)) return EBUSY;
    struct mode *mode = adjust(node, &format->fmt.pix);
    if (!only_tries && !mode->format_error) use_format(node, mode, format->fmt.pix);
    return mode->format_error;
}

static struct v4l2_fract nearest_interval(struct mode *mode, double wanted) {
    struct v4l2_fract nearest = mode->intervals[0];
    if (mode->interval_type == V4L2_FRMIVAL_TYPE_DISCRETE) {
        for (unsigned i = 1; i < mode->interval_count; i++)
            if (distance(seconds(mode->intervals[i]), wanted) < distance(seconds(nearest), wanted)) nearest = mode->intervals[i];
        return nearest;
    }
    double shortest = seconds(mode->intervals[0]), longest = seconds(mode->intervals[1]), step = seconds(mode->intervals[2]);
    if (wanted < shortest) wanted = shortest;
    if (wanted > longest) wanted = longest;
    if (mode->interval_type == V4L2_FRMIVAL_TYPE_STEPWISE) wanted = shortest + (int)((wanted - shortest) / step + 0.5) * step;
    return (struct v4l2_fract){wanted * 1e7 + 0.5, 10000000};
}

static int exchange_parameters(struct node *node, struct v4l2_streamparm *parameters, int sets) {
    struct v4l2_fract wanted = parameters->parm.capture.timeperframe;
    if (node->has_no_intervals) return ENOTTY;
    if (parameters->type != V4L2_BUF_TYPE_VIDEO_CAPTURE) return EINVAL;
    if (sets && (take_ownership(node) || node->is_streaming)) return EBUSY;
    if (sets && wanted.denominator) node->interval = nearest_interval(node->mode, seconds(wanted));
    memset(&parameters->parm, 0, sizeof parameters->parm);
    parameters->parm.capture.capability = V4L2_CAP_TIMEPERFRAME;
    parameters->parm.capture.timeperframe = node->interval;
    return 0;
}

static int request_buffers(struct node *node, struct v4l2_requestbuffers *request) {
    if (request->type != V4L2_BUF_TYPE_VIDEO_CAPTURE || request->memory != V4L2_MEMORY_MMAP) return EINVAL;
    if (take_ownership(node) || node->is_streaming) return EBUSY;
    if (request->count && !node->most_buffers) return ENOMEM;
    node->buffer_count = request->count = least(request->count, least(node->most_buffers, VIDEO_MAX_FRAME));
    node->queued.count = node->done.count = 0;
    for (unsigned i = 0; i < node->buffer_count; i++)
        node->buffers[i] = (struct v4l2_buffer){
            .index = i, .type = request->type, .memory = request->memory, .field = V4L2_FIELD_NONE,
            .flags = V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC | V4L2_BUF_FLAG_TSTAMP_SRC_SOE,
            .m.offset = i * spacing(node), .length = node->format.sizeimage};
    if (node->buffer_count && ftruncate(node->memory, node->buffer_count * spacing(node))) return ENOMEM;
    return 0;
}

static int query_buffer(struct node *node, struct v4l2_buffer *buffer) {
    if (buffer->type != V4L2_BUF_TYPE_VIDEO_CAPTURE || buffer->index >= node->buffer_count) return EINVAL;
    *buffer = node->buffers[buffer->index];
    return 0;
}

static int queue_buffer(struct node *node, struct v4l2_buffer *buffer) {
    if (buffer->memory != V4L2_MEMORY_MMAP || query_buffer(node, buffer)) return EINVAL;
    if (buffer->flags & (V4L2_BUF_FLAG_QUEUED | V4L2_BUF_FLAG_DONE)) return EINVAL; /* the driver has it already */
    if (node->has_failed) return EIO;
    node->buffers[buffer->index].flags &= ~V4L2_BUF_FLAG_ERROR;
    node->buffers[buffer->index].flags |= V4L2_BUF_FLAG_QUEUED;
    push(&node->queued, buffer->index);
    return query_buffer(node, buffer);
}

static int dequeue_buffer(struct node *node, struct v4l2_buffer *buffer) {
    if (buffer->type != V4L2_BUF_TYPE_VIDEO_CAPTURE || !node->is_streaming) return EINVAL;
    if (node->has_failed) return EIO;
    if (!node->done.count) return EAGAIN;
    unsigned index = pop(&node->done);
    node->buffers[index].flags &= ~V4L2_BUF_FLAG_DONE;
    *buffer = node->buffers[index];
    update_readiness(node);
    return 0;
}

static int start_streaming(struct node *node, const int *type) {
    sigset_t all, before;
    if (*type != V4L2_BUF_TYPE_VIDEO_CAPTURE || !node->buffer_count) return EINVAL;
    if (node->mode->stream_error || node->is_streaming) return node->mode->stream_error;
    node->is_streaming = 1;
    node->sequence = 0;
    sigfillset(&all); /* signals are for the program's own threads */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&node->sensor, NULL, run_sensor, node);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return 0;
}

static int stop_streaming(struct node *node) {
    if (node->is_streaming) {
        node->is_streaming = 0;
        pthread_mutex_unlock(&node->lock);
        pthread_join(node->sensor, NULL);
        pthread_mutex_lock(&node->lock);
    }
    node->queued.count = node->done.count = node->has_failed = 0;
    for (unsigned i = 0; i < node->buffer_count; i++) node->buffers[i].flags &= ~(V4L2_BUF_FLAG_QUEUED | V4L2_BUF_FLAG_DONE);
    update_readiness(node);
    return 0;
}

static int list_input(struct v4l2_input *input) {
    if (input->index) return EINVAL;
    *input = (struct v4l2_input){.name = "Camera 1", .type = V4L2_INPUT_TYPE_CAMERA};
    return 0;
}

static int answer(struct node *node, unsigned code, void *argument) {
    if (is_unplugged(node)) return ENODEV;
    if (node->interrupts && node->requests++ % 2 == 0) return EINTR;
    if (code == VIDIOC_QUERYCAP) return query_capabilities(node, argument);
    if (node->is_metadata) return EINVAL;
    switch (code) {
    case VIDIOC_ENUM_FMT: return list_format(node, argument);
    case VIDIOC_ENUM_FRAMEINTERVALS: return list_interval(node, argument);
    case VIDIOC_G_FMT: ((struct v4l2_format *)argument)->fmt.pix = node->format; return 0;
    case VIDIOC_TRY_FMT: return set_format(node, argument, 1);
    case VIDIOC_S_FMT: return set_format(node, argument, 0);
    case VIDIOC_G_PARM: return exchange_parameters(node, argument, 0);
    case VIDIOC_S_PARM: return exchange_parameters(node, argument, 1);
    case VIDIOC_REQBUFS: return request_buffers(node, argument);
    case VIDIOC_QUERYBUF: return query_buffer(node, argument);
    case VIDIOC_QBUF: return queue_buffer(node, argument);
    case VIDIOC_DQBUF: return dequeue_buffer(node, argument);
    case VIDIOC_STREAMON: return start_streaming(node, argument);
    case VIDIOC_STREAMOFF: return stop_streaming(node);
    case VIDIOC_ENUMINPUT: return list_input(argument);
    case VIDIOC_G_INPUT: *(int *)argument = 0; return 0;
    case VIDIOC_S_INPUT: return *(int *)argument ? EINVAL : 0;
    default: return ENOTTY;
    }
}

/* ---- The C library's functions */

static struct node *node_of(int descriptor) {
    struct node *node = descriptor >= 0 && descriptor < MOST_DESCRIPTORS ? nodes[descriptor] : NULL;
    return node && node->process == getpid() ? node : NULL; /* a forked child has no sensor */
}

static int is_node(const char *path) {
    const char *root = getenv("YOLO2DPU_SYSTEM_ROOT");
    return root && *root && !strncmp(path, root, strlen(root)) && !strncmp(path + strlen(root), "/dev/video", 10);
}

static int open_node(const char *path, int flags) {
    int description = openat(AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (description < 0) return -1;
    struct node *node = calloc(1, sizeof *node);
    node->description = description;
    read_description(node);
    int error = node->open_error;
    if (error) {
        REAL(close)(description);
        free(node);
        errno = error;
        return -1;
    }
    node->process = getpid();
    node->is_blocking = !(flags & O_NONBLOCK);
    node->memory = open_in_folder(node, "memory", O_RDWR | O_CREAT);
    node->descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (node->memory < 0 || node->descriptor < 0 || node->descriptor >= MOST_DESCRIPTORS) abort();
    pthread_mutex_init(&node->lock, NULL);
    if (node->mode_count) {
        struct v4l2_pix_format first = {node->modes[0].width, node->modes[0].height};
        struct mode *mode = adjust(node, &first);
        use_format(node, mode, first);
    }
    nodes[node->descriptor] = node;
    return node->descriptor;
}

#define DEFINE_OPEN(name)                                                                       \
    int name(const char *path, int flags, ...) {                                                \
        va_list rest;                                                                           \
        va_start(rest, flags);                                                                  \
        int permissions = va_arg(rest, int);                                                    \
        va_end(rest);                                                                           \
        return is_node(path) ? open_node(path, flags) : REAL(name)(path, flags, permissions);   \
    }
DEFINE_OPEN(open)
DEFINE_OPEN(open64)

int close(int descriptor) {
    struct node *node = node_of(descriptor);
    if (node) {
        pthread_mutex_lock(&node->lock);
        stop_streaming(node);
        pthread_mutex_unlock(&node->lock);
        nodes[descriptor] = NULL;
        REAL(close)(node->description);
        REAL(close)(node->memory);
        free(node);
    }
    return REAL(close)(descriptor);
}

int ioctl(int descriptor, unsigned long code, ...) {
    va_list rest;
    va_start(rest, code);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    struct node *node = node_of(descriptor);
    if (!node) return REAL(ioctl)(descriptor, code, argument);
    for (;;) {
        pthread_mutex_lock(&node->lock);
        int error = answer(node, code, argument);
        pthread_mutex_unlock(&node->lock);
        if (!error) return 0;
        if (error != EAGAIN || !node->is_blocking) {
            errno = error;
            return -1;
        }
        poll(&(struct pollfd){descriptor, POLLIN}, 1, -1);
    }
}

void *mmap64(void *address, size_t length, int protection, int flags, int descriptor, off64_t offset) {
    struct node *node = node_of(descriptor);
    if (!node) return REAL(mmap64)(address, length, protection, flags, descriptor, offset);
    int is_a_buffer = offset % spacing(node) == 0 && offset / spacing(node) < node->buffer_count && length <= spacing(node);
    if (!is_a_buffer || !(flags & MAP_SHARED) || !(protection & PROT_READ)) {
        errno = EINVAL;
        return MAP_FAILED;
    }
    return REAL(mmap64)(address, length, protection, flags, node->memory, offset);
}

void *mmap(void *address, size_t length, int protection, int flags, int descriptor, off_t offset) {
    return mmap64(address, length, protection, flags, descriptor, offset);
}
