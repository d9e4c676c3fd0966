// One launch of each kind. It exits with 1 if a result is wrong. With a number, it times that many launches.
#include <atomic>
#include <cstdio>
#include <sycl/sycl.hpp>

class Plain;
class Groups;
class Shifted;
class Single;
class Ranged;
class First;
class Second;
class Timed;
static std::atomic<bool> has_dependant;
static int time_launches(sycl::queue &queue, int count) {
    int *cell = sycl::malloc_device<int>(1, queue);
    auto launch = [&](int launches) {
        for (int n = 0; n < launches; n++) queue.single_task<Timed>([=] { *cell = n; });
        queue.wait();
    };
    launch(1000);
    auto start = std::chrono::steady_clock::now();
    launch(count);
    std::printf("%.0f\n", std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / count);
    return 0;
}

int main(int count, char **words) {
    sycl::queue ordered{sycl::property::queue::in_order{}}, unordered{ordered.get_context(), ordered.get_device()};
    if (count > 1) return time_launches(ordered, std::atoi(words[1]));

    int *shared = sycl::malloc_shared<int>(1000, ordered), *inside = shared + 100, addend = 77, from_host[8] = {};
    ordered.memset(shared, 0, 1000 * sizeof(int));
    ordered.parallel_for<Plain>(sycl::range<3>(2, 3, 4), [=](sycl::item<3> at) { inside[at.get_linear_id()] = addend; });
    ordered.submit([&](sycl::handler &group) {
        sycl::local_accessor<int> scratch(32, group);
        group.parallel_for<Groups>(sycl::nd_range<2>({8, 16}, {2, 4}), [=](sycl::nd_item<2> at) {
            scratch[at.get_local_linear_id()] = 1;
            shared[200 + at.get_global_linear_id()] = scratch[at.get_local_linear_id()];
        });
    });
    ordered.submit([&](sycl::handler &group) {
        group.parallel_for<Shifted>(sycl::nd_range<1>(64, 16, 400), [=](sycl::nd_item<1> at) { shared[at.get_global_id(0)] = 2; });
    });
    ordered.single_task<Single>([=] { shared[0] = 3; });
    ordered.memcpy(from_host, inside, sizeof from_host);
    ordered.ext_oneapi_submit_barrier();
    ordered.wait();

    sycl::buffer<int> buffer(256);
    unordered.submit([&](sycl::handler &group) {
        sycl::accessor part(buffer, group, sycl::range<1>(64), sycl::id<1>(16), sycl::write_only);
        group.parallel_for<Ranged>(sycl::nd_range<1>(64, 8), [=](sycl::nd_item<1> at) { part[at.get_global_id()] = 4; });
    });
    sycl::event first = unordered.single_task<First>([=] { shared[1] = 5; });
    sycl::event on_host = unordered.submit([&](sycl::handler &group) {
        group.depends_on(first);
        group.host_task([=] { for (shared[1] += 1; !has_dependant;) {} });
    });
    sycl::event second = unordered.single_task<Second>(on_host, [=] { shared[1] += 1; });
    has_dependant = true, second.wait();
    unordered.ext_oneapi_submit_barrier({first, second}).wait();

    int sum = from_host[7] + shared[327] + shared[463] + shared[0] + shared[1] + sycl::host_accessor(buffer)[79];
    sycl::free(shared, ordered);
    std::printf("%d\n", sum);
    return sum != 77 + 1 + 2 + 3 + 7 + 4;
}
