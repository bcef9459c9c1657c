// Runs a program exported by clfuse, and checks its results against NumPy's.
//
//     cc host.c -o host -lOpenCL -lm        on macOS: cc host.c -o host -framework OpenCL
//     ./host [part of a device's name]      in this folder
//
// The exit status is 0 if the results are right, 1 if they are wrong, 2 if it could not run,
// and 3 if it found no fault, but had no values to judge.
// This file is the same in every export. What is particular to the program is in program.h.
// To use the kernels in your own code, build() and launch() are all that you need.

#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CL_TARGET_OPENCL_VERSION 120
#ifdef __APPLE__
#define CL_SILENCE_DEPRECATION
#include <OpenCL/opencl.h>
#else
#include <CL/cl.h>
#endif

typedef struct {
    const char *name;
    enum { INPUT, CONSTANT, OUTPUT, TEMPORARY } role;
    enum { FLOATING, SIGNED, UNSIGNED, BOOLEAN } kind;
    size_t item_size, size; // in bytes, as are strides and offset
    int rank;
    int64_t shape[16], strides[16], offset;
    const char *file; // a constant's contents, or what an output starts as
} Buffer;

typedef struct {
    int buffer;           // a place in BUFFERS, if size is 0
    size_t size;          // or else the size of a scalar, or of a __local array
    const uint8_t *value; // a scalar's bytes
} Argument;

typedef struct {
    const char *kernel, *file, *options;
    cl_uint rank, argument_count;
    size_t global_size[3], local_size[3];
    Argument arguments[128];
} Launch;

typedef struct { const char *input, *expected, *low, *high, *flags; } Vectors; // file names
typedef struct { const char *name; const Vectors *vectors; } Test; // vectors for each buffer

#include "program.h"

// Each test runs once for each poison, which fills the buffers and a guard zone on either side.
// A cell that keeps both poisons was never written. The first is NaN in every float type.
static const uint8_t POISONS[] = {0xFF, 0x5A};
enum { RUNS = 2, GUARD = 1 << 16 };
enum { MAY_BE_NAN = 1, MUST_BE_WHOLE = 2, INCONCLUSIVE = 4 }; // a cell's flags

static cl_device_id device;
static int is_oclgrind;
static cl_context context;
static cl_command_queue queue;
static cl_kernel kernels[LAUNCH_COUNT];

#define STOP(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(2))

static void must(cl_int status, const char *what) {
    if (status != CL_SUCCESS) STOP("%s failed with OpenCL error %d.", what, (int)status);
}

static void *allocate(size_t size) {
    void *memory = calloc(size + 1, 1); // The spare zero ends a string.
    if (!memory) STOP("Out of memory.");
    return memory;
}

#define ANY_SIZE SIZE_MAX

static void *read_file(const char *name, size_t wanted) {
    FILE *file = fopen(name, "rb");
    if (!file) STOP("Cannot open %s. Run the host in the exported folder.", name);
    fseek(file, 0, SEEK_END);
    size_t size = (size_t)ftell(file);
    rewind(file);
    if (wanted != ANY_SIZE && size != wanted)
        STOP("%s has %zu bytes, not %zu.", name, size, wanted);
    void *content = allocate(size);
    if (fread(content, 1, size, file) != size) STOP("Cannot read %s.", name);
    fclose(file);
    return content;
}

static int contains(const char *text, const char *part) {
    for (; *text; text++) {
        size_t n = 0;
        while (part[n] && tolower((uint8_t)text[n]) == tolower((uint8_t)part[n])) n++;
        if (!part[n]) return 1;
    }
    return 0;
}

// Of the devices whose name contains `wanted`: a GPU, else a CPU, an accelerator or Oclgrind.
static void open_device(const char *wanted) {
    cl_platform_id platforms[16];
    cl_uint platform_count = 0;
    clGetPlatformIDs(16, platforms, &platform_count); // With no driver, the count stays 0.
    char chosen[520] = "";
    int best = 0;
    for (cl_uint p = 0; p < platform_count && p < 16; p++) {
        cl_device_id devices[16];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, 16, devices, &count);
        for (cl_uint d = 0; d < count && d < 16; d++) {
            char own[256] = "", platform[256] = "", name[sizeof chosen];
            cl_device_type type = 0;
            clGetPlatformInfo(platforms[p], CL_PLATFORM_NAME, sizeof platform, platform, NULL);
            clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof own, own, NULL);
            clGetDeviceInfo(devices[d], CL_DEVICE_TYPE, sizeof type, &type, NULL);
            snprintf(name, sizeof name, "%s (%s)", own, platform);
            int merit = type & CL_DEVICE_TYPE_CPU ? 3 : type & CL_DEVICE_TYPE_GPU ? 4 : 2;
            if (contains(platform, "oclgrind")) merit = 1; // It claims to be every type.
            if (merit > best && contains(name, wanted)) {
                best = merit;
                device = devices[d];
                strcpy(chosen, name);
            }
        }
    }
    if (!best && *wanted) STOP("No OpenCL device has \"%s\" in its name.", wanted);
    if (!best) STOP("There is no OpenCL device. Install your GPU's driver, or PoCL.");
    printf("%s on %s\n", FUNCTION, chosen);
    is_oclgrind = best == 1;

    cl_int status;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    must(status, "clCreateContext");
    queue = clCreateCommandQueue(context, device, 0, &status);
    must(status, "clCreateCommandQueue");
}

static cl_kernel build(const Launch *step) {
    // Unasked, some drivers divide approximately, and floor(x / y) then differs from NumPy's.
    cl_device_fp_config abilities = 0;
    clGetDeviceInfo(device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof abilities, &abilities, NULL);
    int can_round = (abilities & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    const char *cure = can_round ? "-cl-fp32-correctly-rounded-divide-sqrt" : "";
    // Oclgrind misreads the vectors of single bits that its optimiser makes of comparisons.
    if (is_oclgrind) cure = "-cl-opt-disable";
    char *options = allocate(strlen(cure) + strlen(step->options) + 8);
    sprintf(options, "-w %s %s", cure, step->options);

    cl_int status;
    const char *source = read_file(step->file, ANY_SIZE);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    must(status, "clCreateProgramWithSource");
    if (clBuildProgram(program, 1, &device, options, NULL, NULL) != CL_SUCCESS) {
        size_t size = 0;
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
        char *messages = allocate(size);
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, messages, NULL);
        STOP("%s does not build.\n%s", step->file, messages);
    }
    cl_kernel kernel = clCreateKernel(program, step->kernel, &status);
    if (status == CL_INVALID_KERNEL_NAME) // Edited source may have renamed its one kernel.
        status = clCreateKernelsInProgram(program, 1, &kernel, NULL);
    if (status != CL_SUCCESS || !kernel) STOP("%s must define %s.", step->file, step->kernel);
    clReleaseProgram(program);
    free((void *)source);
    free(options);
    return kernel;
}

// The steps of a loop launch one kernel, which is built for the first of them.
static cl_kernel kernel_for(int n) {
    for (int first = 0; first < n; first++) {
        if (strcmp(LAUNCHES[first].file, LAUNCHES[n].file)) continue;
        must(clRetainKernel(kernels[first]), "clRetainKernel");
        return kernels[first];
    }
    return build(&LAUNCHES[n]);
}

static void launch(const Launch *step, cl_kernel kernel, const cl_mem buffers[]) {
    for (cl_uint axis = 0; axis < step->rank; axis++)
        if (step->global_size[axis] == 0) return; // An empty tensor: OpenCL 1.2 would refuse.
    for (cl_uint n = 0; n < step->argument_count; n++) {
        const Argument *argument = &step->arguments[n];
        must(argument->size ? clSetKernelArg(kernel, n, argument->size, argument->value)
                            : clSetKernelArg(kernel, n, sizeof(cl_mem), &buffers[argument->buffer]),
             "clSetKernelArg");
    }
    must(clEnqueueNDRangeKernel(queue, kernel, step->rank, NULL, step->global_size,
                                step->local_size, 0, NULL, NULL),
         step->kernel);
}

// A buffer with its guard zones, as the host holds it before and after a run.
typedef struct { size_t size; uint8_t *before, *after; } Image;

static void run(const Test *test, uint8_t poison, Image images[]) {
    cl_mem whole[BUFFER_ROOM], inner[BUFFER_ROOM];
    for (int b = 0; b < BUFFER_COUNT; b++) {
        const Buffer *buffer = &BUFFERS[b];
        cl_buffer_region region = {GUARD, buffer->size ? buffer->size : buffer->item_size};
        size_t size = region.size + 2 * GUARD;
        images[b] = (Image){size, memset(allocate(size), poison, size), allocate(size)};
        const char *file = buffer->file ? buffer->file : test->vectors[b].input;
        if (file) {
            void *content = read_file(file, buffer->size);
            memcpy(images[b].before + GUARD, content, buffer->size);
            free(content);
        }
        cl_int status;
        // With CL_MEM_COPY_HOST_PTR, NVIDIA's driver would not show us a store to a guard zone.
        whole[b] = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
        must(status, "clCreateBuffer");
        must(clEnqueueWriteBuffer(queue, whole[b], CL_TRUE, 0, size, images[b].before, 0, NULL,
                                  NULL),
             "clEnqueueWriteBuffer");
        inner[b] = clCreateSubBuffer(whole[b], 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status);
        must(status, "clCreateSubBuffer");
    }
    for (int n = 0; n < LAUNCH_COUNT; n++) launch(&LAUNCHES[n], kernels[n], inner);
    must(clFinish(queue), "clFinish");
    for (int b = 0; b < BUFFER_COUNT; b++) {
        must(clEnqueueReadBuffer(queue, whole[b], CL_TRUE, 0, images[b].size, images[b].after, 0,
                                 NULL, NULL),
             "clEnqueueReadBuffer");
        clReleaseMemObject(inner[b]);
        clReleaseMemObject(whole[b]);
    }
}

static size_t cell_count(const Buffer *buffer) {
    size_t count = 1;
    for (int axis = 0; axis < buffer->rank; axis++) count *= (size_t)buffer->shape[axis];
    return count;
}

// Where a cell lies in an image. Cells are numbered in row-major order.
static size_t position(const Buffer *buffer, size_t cell) {
    int64_t place = GUARD + buffer->offset;
    for (int axis = buffer->rank - 1; axis >= 0; axis--) {
        place += (int64_t)(cell % (size_t)buffer->shape[axis]) * buffer->strides[axis];
        cell /= (size_t)buffer->shape[axis];
    }
    return (size_t)place;
}

// A value of any dtype, widened to the type in which its bounds are stored.
typedef union { double f; int64_t i; uint64_t u; } Number;

static double from_half(uint64_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static Number widen(const Buffer *buffer, const uint8_t *bytes) {
    Number number = {.u = 0};
    memcpy(&number, bytes, buffer->item_size); // The files and this host are little-endian.
    uint64_t sign = (uint64_t)1 << (8 * buffer->item_size - 1);
    if (buffer->kind == BOOLEAN) number.u = number.u != 0;
    if (buffer->kind == SIGNED) number.u = (number.u ^ sign) - sign;
    if (buffer->kind == FLOATING && buffer->item_size == 2) number.f = from_half(number.u);
    if (buffer->kind == FLOATING && buffer->item_size == 4) {
        float single;
        memcpy(&single, bytes, sizeof single);
        number.f = single;
    }
    return number;
}

static int is_allowed(const Buffer *buffer, Number got, Number low, Number high, int flags) {
    if (buffer->kind == SIGNED) return low.i <= got.i && got.i <= high.i;
    if (buffer->kind != FLOATING) return low.u <= got.u && got.u <= high.u;
    if (isnan(got.f)) return flags & MAY_BE_NAN;
    return low.f <= got.f && got.f <= high.f && (!(flags & MUST_BE_WHOLE) || got.f == rint(got.f));
}

static void print_number(const char *label, const Buffer *buffer, Number number) {
    int digits = buffer->item_size == 8 ? 17 : 9;
    if (buffer->kind == FLOATING) printf("%s%.*g", label, digits, number.f);
    else if (buffer->kind == SIGNED) printf("%s%lld", label, (long long)number.i);
    else printf("%s%llu", label, (unsigned long long)number.u);
}

static void print_cell(const Buffer *buffer, size_t cell) {
    size_t inner = cell_count(buffer);
    printf("%s[", buffer->name);
    for (int axis = 0; axis < buffer->rank; axis++) {
        inner /= (size_t)buffer->shape[axis];
        printf("%s%zu", axis ? ", " : "", cell / inner);
        cell %= inner;
    }
    printf("]");
}

// A cell that has a start may rightly keep it.
static int was_written(int b, size_t place, Image images[RUNS][BUFFER_ROOM]) {
    int is_written = BUFFERS[b].file != NULL;
    for (int r = 0; r < RUNS; r++) {
        const Image *image = &images[r][b];
        is_written |= memcmp(image->before + place, image->after + place, BUFFERS[b].item_size) != 0;
    }
    return is_written;
}

static void print_unwritten(const Test *test, const Buffer *buffer, size_t cell) {
    printf("%s: ", test->name);
    print_cell(buffer, cell);
    printf(" was never written\n");
}

// With no reference, this is all that can be asked of output `b`.
static int is_all_written(const Test *test, int b, Image images[RUNS][BUFFER_ROOM]) {
    const Buffer *buffer = &BUFFERS[b];
    size_t count = cell_count(buffer), unwritten = 0;
    for (size_t cell = 0; cell < count; cell++)
        if (!was_written(b, position(buffer, cell), images) && unwritten++ == 0)
            print_unwritten(test, buffer, cell);
    printf("%s: %s has %zu not judged, %zu unwritten\n", test->name, buffer->name,
           count - unwritten, unwritten);
    return unwritten == 0;
}

// Whether every cell of output `b` was written, and is within its bounds in every run.
static int verify(const Test *test, int b, Image images[RUNS][BUFFER_ROOM]) {
    const Buffer *buffer = &BUFFERS[b];
    size_t count = cell_count(buffer), wrong = 0, unwritten = 0, inconclusive = 0;
    uint8_t *expected = read_file(test->vectors[b].expected, count * buffer->item_size);
    Number *low = read_file(test->vectors[b].low, count * sizeof(Number));
    Number *high = read_file(test->vectors[b].high, count * sizeof(Number));
    uint8_t *flags = read_file(test->vectors[b].flags, count);

    for (size_t cell = 0; cell < count; cell++) {
        size_t place = position(buffer, cell);
        int is_written = was_written(b, place, images), is_right = 1;
        Number got = {.u = 0};
        for (int r = 0; r < RUNS && is_right; r++) {
            got = widen(buffer, images[r][b].after + place);
            is_right = is_allowed(buffer, got, low[cell], high[cell], flags[cell]);
        }
        if (!is_written && unwritten++ == 0) {
            print_unwritten(test, buffer, cell);
        } else if (is_written && !is_right && wrong++ == 0) {
            printf("%s: ", test->name);
            print_cell(buffer, cell);
            print_number(" is ", buffer, got);
            Number wanted = widen(buffer, expected + cell * buffer->item_size);
            print_number("; NumPy has ", buffer, wanted);
            print_number(", and rounding explains ", buffer, low[cell]);
            print_number(" to ", buffer, high[cell]);
            printf("\n");
        }
        inconclusive += is_written && is_right && (flags[cell] & INCONCLUSIVE);
    }
    printf("%s: %s has %zu right, %zu wrong, %zu unwritten, %zu inconclusive\n", test->name,
           buffer->name, count - wrong - unwritten - inconclusive, wrong, unwritten, inconclusive);
    free(expected);
    free(low);
    free(high);
    free(flags);
    return wrong + unwritten == 0;
}

// Whether a run changed a guard zone, a gap between cells, or an input. It spoils `after`.
static int is_damaged(const Buffer *buffer, const Image *image) {
    size_t writable = buffer->role == OUTPUT || buffer->role == TEMPORARY ? cell_count(buffer) : 0;
    for (size_t cell = 0; cell < writable; cell++) {
        size_t place = position(buffer, cell);
        memcpy(image->after + place, image->before + place, buffer->item_size);
    }
    return memcmp(image->before, image->after, image->size) != 0;
}

static int passes(const Test *test) {
    static Image images[RUNS][BUFFER_ROOM];
    for (int r = 0; r < RUNS; r++) run(test, POISONS[r], images[r]);
    int ok = 1;
    for (int b = 0; b < BUFFER_COUNT; b++) {
        if (test->vectors[b].expected) ok &= verify(test, b, images);
        else if (BUFFERS[b].role == OUTPUT) ok &= is_all_written(test, b, images);
        int damaged = 0;
        for (int r = 0; r < RUNS; r++) {
            damaged |= is_damaged(&BUFFERS[b], &images[r][b]);
            free(images[r][b].before);
            free(images[r][b].after);
        }
        if (damaged) printf("%s: a stray store in or near %s\n", test->name, BUFFERS[b].name);
        ok &= !damaged;
    }
    return ok;
}

int main(int argc, char **argv) {
    if (argc > 2) STOP("Usage: %s [part of a device's name]", argv[0]);
    open_device(argc == 2 ? argv[1] : "");
    for (int n = 0; n < LAUNCH_COUNT; n++) kernels[n] = kernel_for(n);
    int ok = 1, has_values = 0;
    for (int t = 0; t < TEST_COUNT; t++) ok &= passes(&TESTS[t]);
    for (int b = 0; b < BUFFER_COUNT; b++) has_values |= TESTS[0].vectors[b].expected != NULL;
    if (!ok) printf("FAILED\n");
    else if (has_values) printf("PASSED\n");
    else printf("INCONCLUSIVE: no fault was found, but with no reference no values were judged\n");

    for (int n = 0; n < LAUNCH_COUNT; n++) clReleaseKernel(kernels[n]);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return !ok ? 1 : has_values ? 0 : 3;
}
