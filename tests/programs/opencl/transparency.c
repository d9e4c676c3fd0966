/* Prints all that a program could use to tell that it is traced. */
#include "common.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define SHOW(call) printf("%s = %ld\n", #call, (long)(call))

static cl_int ask_for_time(cl_event event) {
    cl_ulong time;
    return clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
}

static void show_queue(const char *name, cl_command_queue queue, cl_kernel kernel) {
    cl_command_queue_properties flags;
    cl_queue_properties list[8] = {0};
    size_t size = 0;
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    cl_int listed = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
    printf("%s: flags %lx, list %d of %zu bytes: %lx %lx %lx\n", name, flags, listed, size, list[0], list[1], list[2]);
    if (size > 0) SHOW(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, 1, list, NULL));

    cl_event event;
    launch(queue, kernel, 4, &event);
    CHECK(clFinish(queue));
    SHOW(ask_for_time(event));
    CHECK(clReleaseCommandQueue(queue));
    SHOW(ask_for_time(event));
    CHECK(clReleaseEvent(event));
}

static void queues(struct gpu gpu, cl_kernel kernel) {
    const cl_queue_properties empty[] = {0};
    const cl_queue_properties unordered[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    const cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    const cl_queue_properties nonsense[] = {0x7777, 1, 0};
    show_queue("plain", make_queue(gpu, 0), kernel);
    show_queue("profiled", make_queue(gpu, CL_QUEUE_PROFILING_ENABLE), kernel);
    show_queue("no list", clCreateCommandQueueWithProperties(gpu.context, gpu.device, NULL, NULL), kernel);
    show_queue("empty list", clCreateCommandQueueWithProperties(gpu.context, gpu.device, empty, NULL), kernel);
    show_queue("unordered list", clCreateCommandQueueWithProperties(gpu.context, gpu.device, unordered, NULL), kernel);
    show_queue("profiled list", clCreateCommandQueueWithProperties(gpu.context, gpu.device, profiled, NULL), kernel);

    cl_int error = 0;
    SHOW((clCreateCommandQueueWithProperties(gpu.context, gpu.device, nonsense, &error), error));
    SHOW((clCreateCommandQueue(NULL, gpu.device, 0, &error), error));
}

static atomic_int time_in_callback = 1;

static void on_complete(cl_event event, cl_int status, void *data) { time_in_callback = ask_for_time(event); }

/* A launch that is held back, so that its event's references are counted at a known moment. */
static void held_launch(struct gpu gpu, cl_kernel kernel) {
    cl_event gate = clCreateUserEvent(gpu.context, NULL), event;
    size_t global = 4;
    cl_uint references;
    cl_int status;
    CHECK(clEnqueueNDRangeKernel(gpu.queue, kernel, 1, NULL, &global, NULL, 1, &gate, &event));
    CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL));
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    SHOW(references);
    SHOW(status > CL_RUNNING);
    CHECK(clSetEventCallback(event, CL_COMPLETE, on_complete, NULL));
    CHECK(clReleaseEvent(event));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(gpu.queue));
    while (time_in_callback == 1) usleep(1000);
    SHOW(time_in_callback);
}

static void refusals(struct gpu gpu, cl_kernel kernel, cl_mem buffer) {
    cl_command_queue queue = gpu.queue;
    size_t ten[] = {10, 1, 1, 1}, three = 3;
    cl_event untouched = (cl_event)0x1234, missing = NULL;
    cl_int error = 0;
    char byte;
    SHOW(clEnqueueNDRangeKernel(NULL, kernel, 1, NULL, ten, NULL, 0, NULL, NULL));
    SHOW(clEnqueueNDRangeKernel(queue, kernel, 4, NULL, ten, NULL, 0, NULL, NULL));
    SHOW(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, ten, &three, 0, NULL, &untouched));
    SHOW(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 1, &byte, 2, NULL, NULL));
    SHOW(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 1, &byte, 1, &missing, NULL));
    SHOW(untouched);
    SHOW(clEnqueueReadBuffer(queue, NULL, CL_TRUE, 0, 1, &byte, 0, NULL, NULL));
    SHOW(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 1 << 20, 1, &byte, 0, NULL, NULL));
    SHOW(clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 1 << 20, 1, 0, NULL, NULL, NULL));
    SHOW((clEnqueueMapBuffer(queue, NULL, CL_TRUE, CL_MAP_READ, 0, 1, 0, NULL, NULL, &error), error));
    SHOW((clCreateBuffer(gpu.context, 0, 0, NULL, &error), error));
    SHOW(clSetKernelArg(kernel, 99, 1, &byte));
    SHOW(clSetKernelArg(NULL, 0, 1, &byte));
    SHOW(clFinish(NULL));
    SHOW(clWaitForEvents(0, NULL));
    SHOW(ask_for_time(NULL));
    SHOW(clReleaseEvent(NULL));
    SHOW(clReleaseMemObject(NULL));
    SHOW(clReleaseCommandQueue(NULL));
}

int main(void) {
    struct gpu gpu = open_gpu();
    cl_mem buffer;
    cl_kernel kernel = make_step_kernel(gpu, &buffer);
    queues(gpu, kernel);
    held_launch(gpu, kernel);
    refusals(gpu, kernel, buffer);

    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    SHOW(sigismember(&blocked, SIGINT));
    return 3;
}
