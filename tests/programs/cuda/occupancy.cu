// Launches kernels of several shapes, and prints the share of a multiprocessor that the runtime says each can fill.
#include "common.h"

template <int VALUES>
__global__ void mix(int *memory) {
  int values[VALUES];
#pragma unroll
  for (int index = 0; index < VALUES; index++) values[index] = ((volatile int *)memory)[index];
  __syncthreads();
#pragma unroll
  for (int index = 0; index < VALUES; index++) memory[index] = values[index] * values[VALUES - 1 - index];
}

int main() {
  int *memory = device_ints(100), most_threads, blocks;
  CHECK(cudaDeviceGetAttribute(&most_threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0));
  for (auto kernel : {mix<2>, mix<40>, mix<100>})
    for (int threads : {20, 96, 256, 400})
      for (int shared_bytes : {0, 7000, 48000}) {
        CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes));
        kernel<<<1, threads, shared_bytes>>>(memory);
        printf("%f\n", blocks * ((threads + 31) / 32) * 32.0 / most_threads);
      }
  CHECK(cudaDeviceSynchronize());
}
