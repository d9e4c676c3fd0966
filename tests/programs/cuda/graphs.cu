// Replays a graph between changes to it. Each kernel adds its argument to a sum, which is printed.
#include "common.h"

// A kernel takes 20 microseconds for each digit of its amount, so a time on the wrong node shows.
__global__ void add(int amount, int *sum) {
  unsigned long long now, until;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(until));
  for (int rest = amount; rest; rest /= 10) until += 20000;
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now < until);
  atomicAdd(sum, amount);
}

static cudaStream_t stream;
static int *sum;

static cudaGraph_t capture(std::initializer_list<int> amounts) {
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int amount : amounts) add<<<1, 1, 0, stream>>>(amount, sum);
  CHECK(cudaMemsetAsync(sum + 1, 0, sizeof(int), stream));
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

int main() {
  sum = device_ints(2);
  CHECK(cudaStreamCreate(&stream));
  cudaGraph_t graph = capture({1, 10, 100});
  cudaGraphNode_t nodes[4];
  size_t count = 4;
  CHECK(cudaGraphGetNodes(graph, nodes, &count));
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, graph));
  for (int replay = 0; replay < 3; replay++) CHECK(cudaGraphLaunch(executable, stream));

  int amount = 20;
  void *values[] = {&amount, &sum};
  cudaKernelNodeParams parameters = {(void *)add, 1, 1, 0, values, nullptr};
  CHECK(cudaGraphExecKernelNodeSetParams(executable, nodes[1], &parameters));
  CHECK(cudaGraphLaunch(executable, stream));

  cudaGraphExecUpdateResultInfo outcome;
  CHECK(cudaGraphExecUpdate(executable, capture({3, 30, 300}), &outcome));
  CHECK(cudaGraphLaunch(executable, stream));

  CHECK(cudaGraphNodeSetEnabled(executable, nodes[0], 0));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaGraphExecDestroy(executable));

  cudaGraph_t parent = capture({1000});
  CHECK(cudaGraphAddChildGraphNode(nodes, parent, nullptr, 0, capture({4, 40})));
  CHECK(cudaGraphInstantiate(&executable, parent));
  CHECK(cudaGraphDestroy(parent));
  CHECK(cudaGraphLaunch(executable, stream));
  printf("%d\n", first_of(sum));
}
