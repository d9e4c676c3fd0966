// Learns in each way that a program can that its kernel has ended, never by waiting for the whole device.
// Then it captures and ends contexts around replays, which a tracer's own events must survive.
#include <unistd.h>

#include "common.h"

__global__ void spin(int way, int microseconds) {
  unsigned long long now, until;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(until));
  until += 1000ull * microseconds;
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now < until);
}

static cudaStream_t launched(int way) {
  cudaStream_t stream = new_stream();
  spin<<<1, 1, 0, stream>>>(way, 1000);
  return stream;
}

static cudaEvent_t after(cudaStream_t stream) {
  cudaEvent_t event;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  CHECK(cudaEventRecord(event, stream));
  return event;
}

static cudaGraphExec_t captured(int way, int pause_us = 0) {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  spin<<<1, 1, 0, stream>>>(way, 5000);
  usleep(pause_us);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  return executable;
}

static cudaStream_t replayed(cudaGraphExec_t executable, int count) {
  cudaStream_t stream = new_stream();
  while (count--) CHECK(cudaGraphLaunch(executable, stream));
  return stream;
}

static void learn_in_each_way() {
  CHECK(cudaStreamSynchronize(launched(1)));
  CHECK(cudaEventSynchronize(after(launched(2))));
  for (cudaStream_t stream = launched(3); cudaStreamQuery(stream) == cudaErrorNotReady;) {}
  for (cudaEvent_t event = after(launched(4)); cudaEventQuery(event) == cudaErrorNotReady;) {}
  cudaStream_t follower = new_stream();
  CHECK(cudaStreamWaitEvent(follower, after(launched(5))));
  CHECK(cudaStreamSynchronize(follower));
  CHECK(cudaStreamDestroy(launched(6)));
  int value, *memory = device_ints(1);
  spin<<<1, 1>>>(7, 20000);
  CHECK(cudaMemcpy(&value, memory, sizeof value, cudaMemcpyDeviceToHost));
}

int main() {
  learn_in_each_way();

  cudaStream_t busy = replayed(captured(10), 40);
  captured(0, 150000);
  CHECK(cudaStreamSynchronize(busy));

  CUcontext context;
  CHECK(cuDevicePrimaryCtxRetain(&context, 0) || cuDevicePrimaryCtxRelease(0));
  CHECK(cudaStreamSynchronize(replayed(captured(11), 2)));
  CHECK(cudaDeviceReset());
  device_ints(2);
  CHECK(cudaStreamSynchronize(replayed(captured(12), 2)));

  CHECK(cuCtxCreate(&context, nullptr, 0, 0));
  CHECK(cudaStreamSynchronize(replayed(captured(13), 2)));
  CHECK(cuCtxDestroy(context));
  usleep(100000);
  CHECK(cudaStreamSynchronize(replayed(captured(14), 2)));
}
