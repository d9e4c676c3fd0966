// persistent THREADS: each thread makes 200,000 launches, and the first begins with a kernel that outlasts them all.
#include <unistd.h>

#include <thread>
#include <vector>

#include "common.h"

__global__ void wait_for(volatile int *flag) {
  while (!*flag) {}
}

__global__ void nothing() {}

int main(int, char **arguments) {
  alarm(60);
  int *flag;
  CHECK(cudaMallocHost(&flag, sizeof *flag));
  *flag = 0;
  // Loading a kernel would wait for the persistent one.
  nothing<<<1, 1>>>();
  CHECK(cudaDeviceSynchronize());
  std::vector<std::thread> threads;
  for (int number = 0; number < atoi(arguments[1]); number++)
    threads.emplace_back([=] {
      if (number == 0) wait_for<<<1, 1, 0, new_stream()>>>(flag);
      cudaStream_t stream = new_stream();
      for (int turn = 0; turn < 200000; turn++) nothing<<<1, 1, 0, stream>>>();
    });
  for (auto &thread : threads) thread.join();
  *flag = 1;
  CHECK(cudaDeviceSynchronize());
}
