/* Enqueues each kind of command once, and prints a sum of what it read back. */
#include "common.h"

#define NO_EVENTS 0, NULL, NULL

static unsigned char host[4096];

static void buffers(cl_command_queue queue, cl_mem first, cl_mem second) {
    cl_int pattern = 0x01020304;
    CHECK(clEnqueueFillBuffer(queue, second, &pattern, sizeof pattern, 0, 2000, NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(queue, first, CL_FALSE, 0, 1000, host, NO_EVENTS));
    CHECK(clEnqueueCopyBuffer(queue, first, second, 16, 32, 200, NO_EVENTS));
    CHECK(clEnqueueReadBuffer(queue, second, CL_TRUE, 8, 300, host, NO_EVENTS));
    void *mapped = clEnqueueMapBuffer(queue, first, CL_TRUE, CL_MAP_READ, 64, 128, NO_EVENTS, NULL);
    CHECK(clEnqueueUnmapMemObject(queue, first, mapped, NO_EVENTS));
    CHECK(clEnqueueMigrateMemObjects(queue, 2, (cl_mem[]){first, second}, 0, NO_EVENTS));

    size_t origin[] = {4, 2, 0}, zero[] = {0, 0, 0}, region[] = {10, 3, 1};
    CHECK(clEnqueueWriteBufferRect(queue, first, CL_TRUE, origin, zero, region, 50, 0, 0, 0, host, NO_EVENTS));
    CHECK(clEnqueueCopyBufferRect(queue, first, second, origin, zero, region, 50, 0, 20, 0, NO_EVENTS));
    CHECK(clEnqueueReadBufferRect(queue, second, CL_TRUE, origin, zero, region, 20, 0, 0, 0, host, NO_EVENTS));
}

static cl_mem make_image(struct gpu gpu, size_t side) {
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc description = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = side, .image_height = side};
    return clCreateImage(gpu.context, CL_MEM_READ_WRITE, &format, &description, NULL, NULL);
}

static void images(struct gpu gpu, cl_mem buffer) {
    cl_command_queue queue = gpu.queue;
    cl_mem small = make_image(gpu, 16), large = make_image(gpu, 32);
    size_t zero[] = {0, 0, 0}, region[] = {5, 3, 1}, pitch;
    cl_uint color[] = {1, 2, 3, 4};
    CHECK(clEnqueueFillImage(queue, small, color, zero, region, NO_EVENTS));
    CHECK(clEnqueueWriteImage(queue, large, CL_TRUE, zero, region, 0, 0, host, NO_EVENTS));
    CHECK(clEnqueueCopyImage(queue, small, large, zero, zero, region, NO_EVENTS));
    CHECK(clEnqueueCopyImageToBuffer(queue, large, buffer, zero, region, 40, NO_EVENTS));
    CHECK(clEnqueueCopyBufferToImage(queue, buffer, small, 40, zero, region, NO_EVENTS));
    CHECK(clEnqueueReadImage(queue, small, CL_TRUE, zero, region, 0, 0, host, NO_EVENTS));
    cl_int error = 1;
    clEnqueueMapImage(queue, small, CL_TRUE, CL_MAP_READ, zero, region, &pitch, NULL, NO_EVENTS, &error);
    CHECK(error);
}

static void shared_memory(struct gpu gpu) {
    char *block = clSVMAlloc(gpu.context, CL_MEM_READ_WRITE, 3000, 0);
    cl_int pattern = 5;
    CHECK(clEnqueueSVMMemFill(gpu.queue, block + 128, &pattern, sizeof pattern, 400, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(gpu.queue, CL_TRUE, host + 100, block + 128, 80, NO_EVENTS));
    CHECK(clEnqueueSVMMap(gpu.queue, CL_TRUE, CL_MAP_READ, block, 256, NO_EVENTS));
    CHECK(clEnqueueSVMUnmap(gpu.queue, block, NO_EVENTS));
}

/* user event -> launch on another queue -> marker -> barrier -> host. The launch cannot start
 * until the user event is set, so a hook that waited for it would hang. */
static void dependencies(struct gpu gpu) {
    cl_mem output;
    cl_kernel kernel = make_step_kernel(gpu, &output);
    cl_command_queue other = make_queue(gpu, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event gate = clCreateUserEvent(gpu.context, NULL), launched, marked, passed;
    size_t global = 16;
    CHECK(clEnqueueNDRangeKernel(other, kernel, 1, NULL, &global, NULL, 1, &gate, &launched));
    CHECK(clFlush(other));
    CHECK(clEnqueueMarkerWithWaitList(gpu.queue, 1, &launched, &marked));
    CHECK(clEnqueueBarrierWithWaitList(gpu.queue, 2, (cl_event[]){launched, marked}, &passed));
    CHECK(clReleaseEvent(launched));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clWaitForEvents(1, &passed));
    CHECK(clEnqueueBarrier(gpu.queue));
    CHECK(clEnqueueMarker(gpu.queue, &marked));
    CHECK(clFinish(gpu.queue));
}

int main(void) {
    struct gpu gpu = open_gpu();
    cl_mem first = make_buffer(gpu, 1000), second = make_buffer(gpu, 2000);
    for (size_t index = 0; index < sizeof host; index++) host[index] = index * 7;
    buffers(gpu.queue, first, second);
    images(gpu, second);
    shared_memory(gpu);
    dependencies(gpu);

    unsigned sum = 0;
    for (size_t index = 0; index < sizeof host; index++) sum = sum * 31 + host[index];
    printf("%08x\n", sum);
}
