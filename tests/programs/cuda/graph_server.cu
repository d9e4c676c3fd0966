// Replays a graph between launches and copies, and prints by how many bytes the heap grows in each round.
#include <malloc.h>
#include <unistd.h>

#include <algorithm>

#include "common.h"

constexpr int ROUNDS = 50000;

__global__ void add(int *sum) { atomicAdd(sum, 1); }

// A tracer's buffers come and go, so this takes the least of several readings.
static long heap_bytes() {
  long least = LONG_MAX;
  for (int reading = 0; reading < 8; reading++, usleep(100000)) least = std::min(least, long(mallinfo2().uordblks));
  return least;
}

int main() {
  int *sum = device_ints(1 << 19);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int node = 0; node < 2; node++) add<<<1, 1, 0, stream>>>(sum);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  auto serve = [&] {
    for (int round = 0; round < ROUNDS; round++) {
      CHECK(cudaGraphLaunch(executable, stream));
      add<<<1, 1, 0, stream>>>(sum);
      CHECK(cudaGraphLaunch(executable, stream));
      CHECK(cudaMemcpyAsync(sum + (1 << 18), sum, 1 << 20, cudaMemcpyDeviceToDevice, stream));
      if (round % 50 == 49) CHECK(cudaStreamSynchronize(stream));
    }
    return heap_bytes();
  };
  long before = serve(), after = serve();
  printf("%.1f %d\n", double(after - before) / ROUNDS, first_of(sum));
  CHECK(cudaDeviceReset());
}
