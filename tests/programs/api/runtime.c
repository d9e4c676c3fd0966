/* A runtime of its own, which reports its launches. Each has a global size that names it. */
#include <stdio.h>

#include "launchtrace.h"

static void launch(uint64_t size, const char *error) {
    uint64_t address = 0x5010;
    float factor = 2.5f;
    launchtrace_argument arguments[] = {{&address, sizeof address}, {&factor, sizeof factor}};
    launchtrace_launch what = {launchtrace_kernel("npu", "scale"), 2, {size, 3, 9}, {1, 3, 9}, {0, 7, 9}, arguments, 2};
    uint64_t id = launchtrace_launch_begin(&what);
    uint64_t now = launchtrace_now_ns();
    launchtrace_launch_end(id, error ? 0 : now, error ? 0 : now + 1234, error);
}

int main(void) {
    launchtrace_allocated(0x5000, 64, "weights");
    launchtrace_range_pop();

    launchtrace_range_push("epoch");
    launch(1, NULL);
    launchtrace_range_push("step");
    launch(2, NULL);
    launchtrace_set_context("00-11111111111111111111111111111111-2222222222222222-01");
    launch(3, NULL);
    launchtrace_range_push("layer");
    launch(4, NULL);
    launchtrace_range_pop();
    launch(5, NULL);
    int refusal = launchtrace_set_context("nonsense");
    launch(6, NULL);
    launchtrace_range_pop();
    launchtrace_range_pop();

    launchtrace_freeing(0x5000);
    launch(7, "NPU_HALTED");
    printf("active %d, refusal %d\n", launchtrace_is_active(), refusal);
    return 0;
}
