/* endings HOW COUNT launches a kernel COUNT times, with global sizes 1 to COUNT, and then ends or
 * has a child as HOW says. A child makes half as many launches. */
#include "common.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static struct gpu gpu;
static cl_kernel kernel;
static cl_mem output;

static void open_all(void) {
    gpu = open_gpu();
    kernel = make_step_kernel(gpu, &output);
}

static void launch_all(int count) {
    for (int size = 1; size <= count; size++) launch(gpu.queue, kernel, size, NULL);
}

static void wait_for(pid_t child) {
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/* The read is on a second queue, and waits for the first. */
static void read_through_other_queue(void) {
    cl_event all_done;
    cl_int word;
    CHECK(clEnqueueMarkerWithWaitList(gpu.queue, 0, NULL, &all_done));
    CHECK(clFlush(gpu.queue));
    CHECK(clEnqueueReadBuffer(make_queue(gpu, 0), output, CL_TRUE, 0, sizeof word, &word, 1, &all_done, NULL));
}

#define IS(name) (strcmp(argv[1], name) == 0)

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    int count = atoi(argv[2]);
    char half[16];
    snprintf(half, sizeof half, "%d", count / 2);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    open_all();
    launch_all(count);

    if (IS("segv")) {
        /* PoCL's compiler installs a handler of its own. */
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    } else if (IS("kill")) {
        raise(SIGKILL);
    } else if (IS("_exit")) {
        _exit(7);
    } else if (IS("finish-then-_exit")) {
        CHECK(clFinish(gpu.queue));
        _exit(7);
    } else if (IS("read-then-_exit")) {
        read_through_other_queue();
        _exit(7);
    } else if (IS("idle")) {
        CHECK(clFlush(gpu.queue));
        getchar();
        _exit(7);
    } else if (IS("release-then-idle")) {
        CHECK(clReleaseKernel(kernel));
        CHECK(clReleaseCommandQueue(gpu.queue));
        CHECK(clReleaseContext(gpu.context));
        getchar();
        return 0;
    } else if (IS("fork") || IS("fork-and-reuse")) {
        pid_t child = fork();
        if (child == 0) {
            if (IS("fork")) open_all();
            launch_all(count / 2);
            exit(0);
        }
        wait_for(child);
        launch_all(1);
    } else if (IS("spawn")) {
        pid_t child = fork();
        if (child == 0) execl(argv[0], argv[0], "finish", half, NULL);
        wait_for(child);
    } else if (IS("exec")) {
        CHECK(clFinish(gpu.queue));
        execl(argv[0], argv[0], "finish", half, NULL);
    } else {
        REQUIRE(IS("finish"));
    }
    CHECK(clFinish(gpu.queue));
}
