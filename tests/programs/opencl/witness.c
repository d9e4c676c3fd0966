/* A preloaded library that writes a line for each launch to the file WITNESS_LOG: the kernel, its
 * argument count, and its first global and local size. It is what the tests compare a trace with,
 * for programs that others wrote. */
#define _GNU_SOURCE
#include "common.h"

#include <dlfcn.h>

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                              const size_t *global, const size_t *local, cl_uint wait_count, const cl_event *waits,
                              cl_event *event) {
    static FILE *log;
    if (!log) log = fopen(getenv("WITNESS_LOG"), "w");
    char name[128];
    cl_uint arguments;
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof arguments, &arguments, NULL));
    fprintf(log, "%s %u %zu %zu\n", name, arguments, global[0], local[0]);

    __typeof__(clEnqueueNDRangeKernel) *next = dlsym(RTLD_NEXT, "clEnqueueNDRangeKernel");
    return next(queue, kernel, dimensions, offset, global, local, wait_count, waits, event);
}
