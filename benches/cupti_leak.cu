// Finds where a build of CUPTI leaks in programs that use graphs, and whether it ever uses those blocks again.
// No launchtrace code is involved. The result is a line for cupti/leaking_builds.rs.
//
//   nvcc -O2 -arch=native -Xlinker --export-dynamic benches/cupti_leak.cu -o cupti_leak
//   ./cupti_leak LIBCUPTI replays|nodes
//
// It first counts the blocks that CUPTI allocates during launches and copies, by the place that asked for them.
// Each further block for the place that leaks then gets a page of its own, which is locked when the call returns.
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

extern "C" void *__libc_malloc(size_t);
extern "C" void __libc_free(void *);

constexpr size_t PAGE = 4096, PAGES = 1 << 18, ROUNDS = 2000;
// CUpti_ActivityKind: copies, memsets, driver and runtime calls, kernels, overhead, waits and correlation.
constexpr int PROFILERS_KINDS[] = {1, 2, 4, 5, 10, 17, 38, 39}, KERNELS = 10, GRAPH_TRACE = 51;

struct Block {
    uintptr_t site;
    size_t bytes;
};

static void *cupti;
static uintptr_t cupti_start, cupti_end, leaking_site;
static thread_local bool is_in_call, is_in_allocator;
static thread_local size_t open_pages[64], open_count;
static std::mutex blocks_lock;
static std::map<void *, Block> *live_blocks;
static char *pages;
static std::atomic<size_t> used_pages, touched, freed;

#ifndef __CUDA_ARCH__
extern "C" void *malloc(size_t bytes) noexcept {
    auto caller = uintptr_t(__builtin_return_address(0));
    if (!is_in_call || is_in_allocator || caller < cupti_start || caller >= cupti_end) return __libc_malloc(bytes);
    if (caller == leaking_site) return pages + PAGE * (open_pages[open_count++] = used_pages++);
    void *block = __libc_malloc(bytes);
    is_in_allocator = true;
    if (std::lock_guard guard(blocks_lock); live_blocks) (*live_blocks)[block] = {caller, bytes};
    is_in_allocator = false;
    return block;
}

extern "C" void free(void *block) noexcept {
    if (pages && block >= pages && block < pages + PAGE * PAGES) return void(freed++);
    if (!is_in_allocator) {
        is_in_allocator = true;
        if (std::lock_guard guard(blocks_lock); live_blocks) live_blocks->erase(block);
        is_in_allocator = false;
    }
    __libc_free(block);
}
#endif

static void count_touch(int, siginfo_t *fault, void *) {
    size_t page = (static_cast<char *>(fault->si_addr) - pages) / PAGE;
    if (page >= PAGES) return void(signal(SIGSEGV, SIG_DFL));
    touched++;
    mprotect(pages + PAGE * page, PAGE, PROT_READ | PROT_WRITE);
}

template <class Call> void watched(Call call) {
    is_in_call = true;
    call();
    is_in_call = false;
    while (open_count) mprotect(pages + PAGE * open_pages[--open_count], PAGE, PROT_NONE);
}

template <class... Arguments> int call_cupti(const char *name, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(cupti, name))(arguments...);
}

static void supply(void **buffer, size_t *bytes, size_t *most_records) {
    *buffer = __libc_malloc(*bytes = 1 << 20);
    *most_records = 0;
}

static void discard(void *, uint32_t, void *buffer, size_t, size_t) { __libc_free(buffer); }

static void ignore(void *, int, int, const void *) {}

__global__ void add(float *values) { values[threadIdx.x] += 1; }

__global__ void spill(float *values, int step) {
    float kept[256];
    for (int i = 0; i < 256; i++) kept[i * step % 256] = values[i];
    values[threadIdx.x] = kept[step];
}

/// A stream with a graph, as a server has.
struct Worker {
    cudaStream_t stream;
    cudaGraphExec_t graph;
    float *values;

    Worker() {
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
        cudaMalloc(&values, 1 << 24);
        instantiate();
    }

    cudaGraph_t capture(int threads) {
        cudaGraph_t source;
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
        for (int node = 0; node < 8; node++) watched([&] { add<<<1, threads, 0, stream>>>(values); });
        cudaStreamEndCapture(stream, &source);
        return source;
    }

    void instantiate() {
        cudaGraph_t source = capture(32);
        cudaGraphInstantiate(&graph, source, 0);
        cudaGraphDestroy(source);
    }

    void update(int threads) {
        cudaGraphExecUpdateResultInfo result;
        cudaGraph_t source = capture(threads);
        cudaGraphExecUpdate(graph, source, &result);
        cudaGraphDestroy(source);
    }

    void replay_and_launch(int round) {
        void *arguments[] = {&values};
        cudaGraphLaunch(graph, stream);
        watched([&] {
            switch (round % 6) {
            case 0: return add<<<1 + round % 7, 32, round % 3 * 1024, stream>>>(values);
            case 1: return spill<<<1, 64, 0, stream>>>(values, 3);
            case 2: return void(cudaLaunchCooperativeKernel((void *)add, 1, 32, arguments, 0, stream));
            case 3: return void(cudaMemcpyAsync(values + (1 << 21), values, 1 << 20, cudaMemcpyDefault, stream));
            case 4: return void(cudaMemset2DAsync(values + 1, 1024, 0, 333, 64, stream));
            default: return add<<<1, 32, 0, cudaStreamPerThread>>>(values);
            }
        });
    }

    void churn(int rounds) {
        for (int round = 0; round < rounds; round++) {
            replay_and_launch(round);
            if (round % 41 == 0) update(1 + round % 32);
            if (round % 97 == 0) cudaGraphExecDestroy(graph), instantiate();
            if (round % 331 == 0) call_cupti("cuptiActivityFlushAll", 0);
        }
    }
};

static int note_cuptis_code(dl_phdr_info *object, size_t, void *function) {
    for (auto *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        uintptr_t end = object->dlpi_addr + segment->p_vaddr + segment->p_memsz;
        if (segment->p_type == PT_LOAD && end - uintptr_t(function) <= segment->p_memsz)
            cupti_start = object->dlpi_addr, cupti_end = end;
    }
    return 0;
}

static void settle() {
    if (cudaError_t error = cudaDeviceSynchronize()) printf("%s\n", cudaGetErrorString(error)), exit(1);
    call_cupti("cuptiActivityFlushAll", 1);
}

static void find_leaking_site(Worker &worker) {
    std::map<void *, Block> blocks;
    live_blocks = &blocks;
    for (size_t round = 0; round < ROUNDS; round++) worker.replay_and_launch(round);
    settle();
    if (std::lock_guard guard(blocks_lock); true) live_blocks = nullptr;
    std::map<std::pair<uintptr_t, size_t>, size_t> counts;
    for (auto [_, block] : blocks) counts[{block.site, block.bytes}]++;
    for (auto [place, count] : counts) {
        if (count < ROUNDS / 4) continue;
        printf("%#lx leaked %zu blocks of %zu bytes. ", place.first - cupti_start, count, place.second);
        leaking_site = place.first;
    }
}

int main(int count, char **arguments) {
    if (count != 3 || !(cupti = dlopen(arguments[1], RTLD_NOW))) return puts("cupti_leak LIBCUPTI replays|nodes"), 2;
    setvbuf(stdout, nullptr, _IONBF, 0);
    dl_iterate_phdr(note_cuptis_code, dlsym(cupti, "cuptiSubscribe"));
    pages = (char *)mmap(nullptr, PAGE * PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct sigaction on_fault = {};
    on_fault.sa_sigaction = count_touch, on_fault.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &on_fault, nullptr);

    void *subscriber;
    if (call_cupti("cuptiSubscribe", &subscriber, ignore, nullptr)) return puts("CUPTI refused to start."), 1;
    call_cupti("cuptiActivityRegisterCallbacks", supply, discard);
    if (strcmp(arguments[2], "nodes") != 0) call_cupti("cuptiActivityEnable", GRAPH_TRACE);
    call_cupti("cuptiActivityEnable", KERNELS);
    Worker worker;
    find_leaking_site(worker);
    if (!leaking_site) return puts("Nothing leaked."), 0;

    worker.churn(ROUNDS);
    call_cupti("cuptiActivityDisable", KERNELS);
    worker.churn(ROUNDS);
    for (int kind : PROFILERS_KINDS) call_cupti("cuptiActivityEnable", kind);
    std::vector<std::thread> threads;
    for (int thread = 0; thread < 4; thread++) threads.emplace_back([] { Worker().churn(ROUNDS); });
    worker.churn(ROUNDS);
    for (auto &thread : threads) thread.join();
    settle();
    printf("Of %zu more, %zu were used later and %zu freed. ", used_pages.load(), touched.load(), freed.load());
    cudaDeviceReset();
    Worker().churn(ROUNDS / 10);
    settle();
    call_cupti("cuptiFinalize");
    printf("After a reset and cuptiFinalize, those are %zu and %zu.\n", touched.load(), freed.load());
}
