/* Computes y += 1.5 x with CLBlast, tuned so that the launch's geometry is known. */
#include "common.h"

#include <clblast_c.h>

enum { LENGTH = 1000 };

int main(void) {
    struct gpu gpu = open_gpu();
    const char *names[] = {"VW", "WGS", "WPT"};
    const size_t values[] = {1, 32, 2};
    CHECK(CLBlastOverrideParameters(gpu.device, "Xaxpy", CLBlastPrecisionSingle, 3, names, values));

    float x[LENGTH + 10], y[LENGTH + 20], sum = 0;
    for (int index = 0; index < LENGTH + 10; index++) x[index] = 2;
    for (int index = 0; index < LENGTH + 20; index++) y[index] = 1;
    cl_mem x_buffer = clCreateBuffer(gpu.context, CL_MEM_COPY_HOST_PTR, sizeof x, x, NULL);
    cl_mem y_buffer = clCreateBuffer(gpu.context, CL_MEM_COPY_HOST_PTR, sizeof y, y, NULL);
    CHECK(CLBlastSaxpy(LENGTH, 1.5f, x_buffer, 10, 1, y_buffer, 20, 1, &gpu.queue, NULL));
    CHECK(clEnqueueReadBuffer(gpu.queue, y_buffer, CL_TRUE, 0, sizeof y, y, 0, NULL, NULL));
    for (int index = 0; index < LENGTH + 20; index++) sum += y[index];
    printf("%.0f\n", sum);
}
