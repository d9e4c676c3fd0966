/* arguments BUILD_OPTIONS launches kernels with every kind of geometry and argument, and prints
 * what they computed. */
#include "common.h"

static const char *SOURCE =
    "struct pair { int count; float weight; long spare; };\n"
    "kernel void shape(global int *out) { out[0] = get_work_dim(); }\n"
    "kernel void scalars(global float *out, char tiny, ushort small, int negative, ulong large, float real,\n"
    "                    int3 triple, struct pair both) {\n"
    "    out[0] = tiny + small + negative + (int)(large >> 40) + real + triple.z + both.count;\n"
    "}\n"
    "kernel void memory(global int *whole, global int *part, global int *absent, local int *scratch) {\n"
    "    scratch[0] = 7; part[0] = scratch[0] + (absent == 0);\n"
    "}\n"
    "kernel void picture(global float *out, read_only image2d_t image, sampler_t sampler) {\n"
    "    out[0] = read_imagef(image, sampler, (int2)(1, 0)).x;\n"
    "}\n"
    "kernel void shared(global int *cells) { cells[0] = 41; }\n"
    "kernel void cloned(global int *out, int value) { out[0] = value; }\n";

static void print_word(struct gpu gpu, const char *name, cl_mem buffer, size_t offset) {
    cl_uint word;
    CHECK(clEnqueueReadBuffer(gpu.queue, buffer, CL_TRUE, offset, sizeof word, &word, 0, NULL, NULL));
    printf("%s %08x\n", name, word);
}

static void shapes(struct gpu gpu, cl_program program, cl_mem out) {
    cl_kernel kernel = make_kernel(program, "shape");
    SET(kernel, 0, out);
    /* What lies beyond a launch's dimensions must be ignored. */
    size_t offset[] = {5, 6, 7}, global[] = {8, 6, 4}, local[] = {4, 3, 2};
    launch(gpu.queue, kernel, 100, NULL);
    CHECK(clEnqueueNDRangeKernel(gpu.queue, kernel, 2, offset, global, local, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(gpu.queue, kernel, 3, offset, global, local, 0, NULL, NULL));
    CHECK(clEnqueueTask(gpu.queue, kernel, 0, NULL, NULL));
    print_word(gpu, "shape", out, 0);
}

static void scalars(struct gpu gpu, cl_program program, cl_mem out) {
    cl_kernel kernel = make_kernel(program, "scalars");
    cl_char tiny = -3;
    cl_ushort small = 65535;
    cl_int negative = -123456;
    cl_ulong large = 1ull << 40;
    cl_float real = 2.5f;
    cl_int3 triple = {{1, 2, 3}};
    struct { cl_int count; cl_float weight; cl_long spare; } both = {9, 0.25f, 0};
    SET(kernel, 0, out);
    SET(kernel, 1, tiny);
    SET(kernel, 2, small);
    SET(kernel, 3, negative);
    SET(kernel, 4, large);
    SET(kernel, 5, real);
    SET(kernel, 6, triple);
    SET(kernel, 7, both);
    /* A refused value must not replace the one that was set. */
    REQUIRE(clSetKernelArg(kernel, 3, sizeof negative, NULL) != CL_SUCCESS);
    launch(gpu.queue, kernel, 1, NULL);
    print_word(gpu, "scalars", out, 0);
}

static void memory(struct gpu gpu, cl_program program) {
    cl_kernel kernel = make_kernel(program, "memory");
    cl_mem whole = make_buffer(gpu, 16384), absent = NULL;
    cl_buffer_region region = {.origin = 4096, .size = 512};
    cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    SET(kernel, 0, whole);
    SET(kernel, 1, part);
    SET(kernel, 2, absent);
    CHECK(clSetKernelArg(kernel, 3, 192, NULL));
    launch(gpu.queue, kernel, 1, NULL);
    /* The allocation lives on in its sub-buffer. */
    CHECK(clReleaseMemObject(whole));
    print_word(gpu, "memory", part, 0);
    CHECK(clReleaseMemObject(part));
}

static void picture(struct gpu gpu, cl_program program, cl_mem out) {
    cl_kernel kernel = make_kernel(program, "picture");
    cl_float pixels[8 * 4 * 4] = {[4] = 1.5f};
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 4};
    cl_mem image = clCreateImage(gpu.context, CL_MEM_COPY_HOST_PTR, &format, &description, pixels, NULL);
    cl_sampler sampler = clCreateSampler(gpu.context, CL_FALSE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST, NULL);
    SET(kernel, 0, out);
    SET(kernel, 1, image);
    SET(kernel, 2, sampler);
    launch(gpu.queue, kernel, 1, NULL);
    print_word(gpu, "picture", out, 0);
}

static void shared(struct gpu gpu, cl_program program) {
    cl_kernel kernel = make_kernel(program, "shared");
    cl_int *cells = clSVMAlloc(gpu.context, CL_MEM_READ_WRITE, 2048, 0), result;
    CHECK(clSetKernelArgSVMPointer(kernel, 0, cells + 64));
    launch(gpu.queue, kernel, 1, NULL);
    CHECK(clEnqueueSVMMemcpy(gpu.queue, CL_TRUE, &result, cells + 64, sizeof result, 0, NULL, NULL));
    printf("shared %d\n", result);
    clSVMFree(gpu.context, cells);
}

static cl_kernel find_among_all(cl_program program, const char *wanted) {
    cl_kernel kernels[6];
    CHECK(clCreateKernelsInProgram(program, 6, kernels, NULL));
    for (int index = 0;; index++) {
        char name[32];
        REQUIRE(index < 6);
        CHECK(clGetKernelInfo(kernels[index], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
        if (strcmp(name, wanted) == 0) return kernels[index];
    }
}

static void cloned(struct gpu gpu, cl_program program, cl_mem out) {
    cl_kernel original = find_among_all(program, "cloned");
    cl_int before = 11, after = 22;
    SET(original, 0, out);
    SET(original, 1, before);
    cl_kernel copy = clCloneKernel(original, NULL);
    SET(original, 1, after);
    CHECK(clRetainKernel(original));
    CHECK(clReleaseKernel(original));
    launch(gpu.queue, original, 1, NULL);
    launch(gpu.queue, copy, 1, NULL);
    print_word(gpu, "cloned", out, 0);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    struct gpu gpu = open_gpu();
    cl_program program = build(gpu, SOURCE, argv[1]);
    cl_mem out = make_buffer(gpu, 64);
    shapes(gpu, program, out);
    scalars(gpu, program, out);
    memory(gpu, program);
    picture(gpu, program, out);
    shared(gpu, program);
    cloned(gpu, program, out);
}
