#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

// For the runtime, the driver and CUPTI alike, 0 is success.
#define CHECK(call)                                                      \
  do {                                                                   \
    if (int result = (int)(call)) {                                      \
      fprintf(stderr, "line %d: %s gave %d\n", __LINE__, #call, result); \
      exit(1);                                                           \
    }                                                                    \
  } while (0)

inline cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline int *device_ints(size_t count) {
  int *memory;
  CHECK(cudaMalloc(&memory, count * sizeof(int)));
  CHECK(cudaMemset(memory, 0, count * sizeof(int)));
  return memory;
}

inline int first_of(const int *memory) {
  int value;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&value, memory, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}
