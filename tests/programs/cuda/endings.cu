// endings fault   writes to an illegal address, with another launch queued behind
// endings killed  keeps the device busy for four seconds, in kernels of 10 ms, and is then killed
#include <csignal>
#include <cstring>

#include "common.h"

__global__ void store(int value, int *place, long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
  *place = value;
}

int main(int, char **arguments) {
  int *good = device_ints(1), kilohertz;
  CHECK(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, 0));
  if (!strcmp(arguments[1], "fault")) {
    store<<<1, 1>>>(1, good, 0);
    CHECK(cudaDeviceSynchronize());
    store<<<1, 1>>>(2, (int *)0x10, 200LL * kilohertz);
    store<<<1, 1>>>(3, good, 0);
    CHECK(cudaDeviceSynchronize());
  }
  cudaEvent_t events[2];
  for (cudaEvent_t &event : events) CHECK(cudaEventCreate(&event));
  for (int launch = 0; launch < 400; launch++) {
    store<<<1, 1>>>(launch, good, 10LL * kilohertz);
    CHECK(cudaEventRecord(events[launch % 2]));
    CHECK(cudaEventSynchronize(events[1 - launch % 2]));
  }
  raise(SIGKILL);
}
