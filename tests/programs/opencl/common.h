/* What the OpenCL test programs share: the first device, and dying at the first surprise. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                  \
    do {                                                                    \
        if (!(condition)) {                                                 \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            exit(99);                                                       \
        }                                                                   \
    } while (0)
#define CHECK(call) REQUIRE((call) == CL_SUCCESS)
#define SET(kernel, index, value) CHECK(clSetKernelArg(kernel, index, sizeof(value), &(value)))

struct gpu {
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue; /* in order, without profiling */
};

static inline cl_command_queue make_queue(struct gpu gpu, cl_command_queue_properties properties) {
    cl_command_queue queue = clCreateCommandQueue(gpu.context, gpu.device, properties, NULL);
    REQUIRE(queue);
    return queue;
}

static inline struct gpu open_gpu(void) {
    struct gpu gpu = {0};
    CHECK(clGetPlatformIDs(1, &gpu.platform, NULL));
    CHECK(clGetDeviceIDs(gpu.platform, CL_DEVICE_TYPE_ALL, 1, &gpu.device, NULL));
    gpu.context = clCreateContext(NULL, 1, &gpu.device, NULL, NULL, NULL);
    REQUIRE(gpu.context);
    gpu.queue = make_queue(gpu, 0);
    return gpu;
}

static inline cl_program build(struct gpu gpu, const char *source, const char *options) {
    cl_program program = clCreateProgramWithSource(gpu.context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &gpu.device, options, NULL, NULL));
    return program;
}

static inline cl_kernel make_kernel(cl_program program, const char *name) {
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    REQUIRE(kernel);
    return kernel;
}

static inline cl_mem make_buffer(struct gpu gpu, size_t size) {
    cl_mem buffer = clCreateBuffer(gpu.context, CL_MEM_READ_WRITE, size, NULL, NULL);
    REQUIRE(buffer);
    return buffer;
}

static inline void launch(cl_command_queue queue, cl_kernel kernel, size_t global, cl_event *event) {
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, NULL, 0, NULL, event));
}

/* A kernel of four arguments, all set, for up to 1,024 work-items. */
static inline cl_kernel make_step_kernel(struct gpu gpu, cl_mem *output) {
    const char *source = "kernel void advance(global int *out, global int *in, int number, float scale) {"
                         "    out[get_global_id(0)] = number;"
                         "}";
    cl_kernel kernel = make_kernel(build(gpu, source, "-cl-kernel-arg-info"), "advance");
    cl_mem input = make_buffer(gpu, 4096);
    cl_int number = 0;
    cl_float scale = 0.5f;
    *output = make_buffer(gpu, 4096);
    SET(kernel, 0, *output);
    SET(kernel, 1, input);
    SET(kernel, 2, number);
    SET(kernel, 3, scale);
    return kernel;
}
