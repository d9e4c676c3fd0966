// threads LAUNCHES: three threads each make so many empty launches, on streams of their own.
#include <thread>

#include "common.h"

__global__ void nothing(int turn) {}

int main(int, char **arguments) {
  std::thread threads[3];
  for (auto &thread : threads)
    thread = std::thread([count = atoi(arguments[1])] {
      cudaStream_t stream;
      CHECK(cudaStreamCreate(&stream));
      for (int turn = 0; turn < count; turn++) nothing<<<1, 1, 0, stream>>>(turn);
    });
  for (auto &thread : threads) thread.join();
  CHECK(cudaDeviceSynchronize());
}
