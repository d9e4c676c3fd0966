/* launch_loop COUNT [OPTION...] launches one kernel of four arguments COUNT times on each thread,
 * and prints the nanoseconds per launch and the process's peak memory in KiB.
 *
 *   events        asks for each launch's event, and releases it at once
 *   arguments     sets the third argument to the launch's number
 *   threads       uses four threads, each with its own queue and kernel
 *   out-of-order  uses out-of-order queues
 *   no-finish     never waits
 */
#include "common.h"

#include <pthread.h>
#include <stdbool.h>
#include <time.h>

enum { MOST_THREADS = 4 };

static long count;
static bool wants_events, sets_arguments, finishes;

struct worker {
    pthread_t thread;
    cl_command_queue queue;
    cl_kernel kernel;
};

static bool has_option(char **options, const char *name) {
    while (*options && strcmp(*options, name) != 0) options++;
    return *options;
}

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static long peak_memory_kib(void) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long peak = -1;
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
    fclose(status);
    return peak;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    for (cl_int step = 0; step < count; step++) {
        cl_event event;
        if (sets_arguments) SET(worker->kernel, 2, step);
        launch(worker->queue, worker->kernel, 64, wants_events ? &event : NULL);
        if (wants_events) CHECK(clReleaseEvent(event));
    }
    if (finishes) CHECK(clFinish(worker->queue));
    return NULL;
}

int main(int argc, char **argv) {
    REQUIRE(argc >= 2);
    count = atol(argv[1]);
    wants_events = has_option(argv, "events");
    sets_arguments = has_option(argv, "arguments");
    finishes = !has_option(argv, "no-finish");
    int threads = has_option(argv, "threads") ? MOST_THREADS : 1;
    cl_command_queue_properties order = has_option(argv, "out-of-order") ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0;

    struct gpu gpu = open_gpu();
    struct worker workers[MOST_THREADS];
    for (int index = 0; index < threads; index++) {
        cl_mem output;
        workers[index] = (struct worker){.queue = make_queue(gpu, order), .kernel = make_step_kernel(gpu, &output)};
    }

    double began_ns = now_ns();
    for (int index = 1; index < threads; index++) {
        CHECK(pthread_create(&workers[index].thread, NULL, work, &workers[index]));
    }
    work(&workers[0]);
    for (int index = 1; index < threads; index++) CHECK(pthread_join(workers[index].thread, NULL));
    printf("%.1f %ld\n", (now_ns() - began_ns) / count, peak_memory_kib());
}
