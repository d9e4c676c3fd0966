/* For the driver double: USM pointers, handles and addresses that are freed and used again, and
 * calls that PoCL lacks or crashes on. */
#include "common.h"

#define EXTENSION(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(gpu.platform, #name))

static void handles(struct gpu gpu, cl_program program) {
    cl_mem first_buffer = make_buffer(gpu, 111);
    cl_kernel first_kernel = make_kernel(program, "first_owner");
    SET(first_kernel, 0, first_buffer);
    SET(first_kernel, 1, first_buffer);
    launch(gpu.queue, first_kernel, 1, NULL);

    /* The allocator may give out others before it comes back to a handle. */
    size_t buffer_handle = (size_t)first_buffer, kernel_handle = (size_t)first_kernel;
    cl_mem buffer;
    cl_kernel kernel;
    int tries = 0;
    CHECK(clReleaseMemObject(first_buffer));
    while ((size_t)(buffer = make_buffer(gpu, 222)) != buffer_handle) REQUIRE(++tries < 1000);
    CHECK(clReleaseKernel(first_kernel));
    while ((size_t)(kernel = make_kernel(program, "second_owner")) != kernel_handle) REQUIRE(++tries < 1000);
    SET(kernel, 0, buffer);
    launch(gpu.queue, kernel, 1, NULL);
}

static void pointers(struct gpu gpu, cl_program program) {
    cl_kernel kernel = make_kernel(program, "pointers");
    char *host = EXTENSION(clHostMemAllocINTEL)(gpu.context, NULL, 1000, 0, NULL);
    char *device = EXTENSION(clDeviceMemAllocINTEL)(gpu.context, gpu.device, NULL, 2000, 0, NULL);
    char *shared = EXTENSION(clSharedMemAllocINTEL)(gpu.context, gpu.device, NULL, 3000, 0, NULL);
    CHECK(EXTENSION(clSetKernelArgMemPointerINTEL)(kernel, 0, host));
    CHECK(EXTENSION(clSetKernelArgMemPointerINTEL)(kernel, 1, device + 1500));
    CHECK(EXTENSION(clSetKernelArgMemPointerINTEL)(kernel, 2, shared + 2999));
    CHECK(EXTENSION(clSetKernelArgMemPointerINTEL)(kernel, 3, shared + 3000));
    CHECK(EXTENSION(clEnqueueMemcpyINTEL)(gpu.queue, CL_FALSE, device, host, 600, 0, NULL, NULL));
    launch(gpu.queue, kernel, 1, NULL);

    CHECK(EXTENSION(clMemFreeINTEL)(gpu.context, host));
    CHECK(EXTENSION(clMemFreeINTEL)(gpu.context, device));
    REQUIRE(EXTENSION(clDeviceMemAllocINTEL)(gpu.context, gpu.device, NULL, 4000, 0, NULL) == device);
    launch(gpu.queue, kernel, 2, NULL);
}

int main(void) {
    struct gpu gpu = open_gpu();
    cl_program program = build(gpu, "", NULL);
    handles(gpu, program);
    pointers(gpu, program);
    size_t global = 1;
    REQUIRE(clEnqueueNDRangeKernel(gpu.queue, NULL, 1, NULL, &global, NULL, 0, NULL, NULL) == CL_INVALID_KERNEL);
    cl_kernel garbage = (cl_kernel)8;
    REQUIRE(clEnqueueNDRangeKernel(gpu.queue, garbage, 1, NULL, &global, NULL, 0, NULL, NULL) == CL_INVALID_KERNEL);
    CHECK(EXTENSION(clEnqueueCommandBufferKHR)(1, &gpu.queue, NULL, 0, NULL, NULL));
    CHECK(clFinish(gpu.queue));
}
