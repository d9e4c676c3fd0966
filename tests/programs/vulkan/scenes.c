/* Small programs around count.comp, chosen by name. Each prints what the shader counted. */
#include <signal.h>
#include <unistd.h>

#include "common.h"

#define PRIMARY VK_COMMAND_BUFFER_LEVEL_PRIMARY
#define SECONDARY VK_COMMAND_BUFFER_LEVEL_SECONDARY
#define SIMULTANEOUS VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
#define LABEL(text) INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = text)

static struct gpu gpu;
static struct buffer tally;
static struct kernel count;

/* The amount tells the dispatches apart. */
static void add(VkCommandBuffer commands, struct kernel kernel, uint32_t amount) {
    bind(commands, kernel, amount);
    vkCmdDispatch(commands, 1, 1, 1);
    shader_barrier(commands);
}

static VkCommandBuffer adding(VkCommandBufferLevel level, VkCommandBufferUsageFlags usage, uint32_t amount) {
    VkCommandBuffer commands = begin(gpu, level, usage);
    add(commands, count, amount);
    CHECK(vkEndCommandBuffer(commands));
    return commands;
}

static void geometry(void) {
    VkCommandBuffer commands = begin(gpu, PRIMARY, 0);
    bind(commands, count, 1);
    vkCmdDispatch(commands, 5, 3, 2);
    shader_barrier(commands);
    vkCmdDispatchBase(commands, 10, 20, 30, 2, 1, 1);
    shader_barrier(commands);
    struct { const char *shader, *entry_point, *label; uint32_t width; } variants[] = {
        {"count_built_in", "main", "default", 0}, {"count_built_in", "main", "built-in", 7},
        {"count_by_id", "main", "by id", 9},      {"count_renamed", "tally_up", NULL, 0},
        {"count", "main", NULL, 0},               {"count", "main", NULL, 0},
        {"count_by_id", "main", NULL, 0},
    };
    for (size_t i = 0; i < COUNT(variants); i++) {
        struct kernel variant = count;
        variant.pipeline = make_pipeline(gpu, read_shader(variants[i].shader), variants[i].entry_point,
                                         variants[i].label, count.layout, variants[i].width);
        add(commands, variant, 1);
    }
    end_and_run(gpu, commands);
}

/* Every run of it dispatches one more column of groups. Its barriers are as narrow as can be. */
static VkCommandBuffer growing(VkCommandBufferLevel level, struct buffer counts) {
    VkCommandBuffer commands = begin(gpu, level, SIMULTANEOUS);
    bind(commands, make_kernel(gpu, "grow", "grow", counts), 0);
    vkCmdDispatch(commands, 1, 1, 1);
    barrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
            VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, VK_ACCESS_INDIRECT_COMMAND_READ_BIT);
    bind(commands, count, 1);
    vkCmdDispatchIndirect(commands, counts.handle, 4);
    barrier(commands, VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, 0, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0);
    shader_barrier(commands);
    CHECK(vkEndCommandBuffer(commands));
    return commands;
}

static void indirect(void) {
    struct buffer counts = make_buffer(gpu, "counts", 16, VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT);
    VkCommandBuffer primary = growing(PRIMARY, counts), secondary = growing(SECONDARY, counts);
    CHECK(submit(gpu.queues[0], 1, &primary, NULL));
    CHECK(submit(gpu.queues[0], 3, (VkCommandBuffer[]){primary, primary, primary}, NULL));
    VkCommandBufferSubmitInfo entry =
        *INFO(VkCommandBufferSubmitInfo, COMMAND_BUFFER_SUBMIT_INFO, .commandBuffer = primary);
    VkSubmitInfo2 batch = *INFO(VkSubmitInfo2, SUBMIT_INFO_2, .commandBufferInfoCount = 1,
                                .pCommandBufferInfos = &entry);
    CHECK(vkQueueSubmit2(gpu.queues[0], 2, (VkSubmitInfo2[]){batch, batch}, NULL));
    VkCommandBuffer outer = begin(gpu, PRIMARY, 0);
    vkCmdExecuteCommands(outer, 2, (VkCommandBuffer[]){secondary, secondary});
    end_and_run(gpu, outer);
}

static void executions(void) {
    VkFence fence = make_fence(gpu);
    VkCommandBuffer reused = adding(PRIMARY, 0, 1);
    adding(PRIMARY, 0, 666);
    for (int i = 0; i < 3; i++) {
        CHECK(submit(gpu.queues[i % 2], 1, &reused, fence));
        wait_and_reset(gpu, fence);
    }
    restart(reused, 0);
    add(reused, count, 667);
    CHECK(vkResetCommandBuffer(reused, 0));
    restart(reused, 0);
    for (int i = 0; i < 3; i++) add(reused, count, 2);
    vkCmdExecuteCommands(reused, 2, (VkCommandBuffer[]){adding(SECONDARY, 0, 3), adding(SECONDARY, 0, 4)});
    add(reused, count, 5);
    end_and_run(gpu, reused);

    CHECK(vkResetCommandPool(gpu.device, gpu.commands, 0));
    restart(reused, 0);
    for (int i = 0; i < 300; i++) add(reused, count, 6);
    end_and_run(gpu, reused);
    vkFreeCommandBuffers(gpu.device, gpu.commands, 1, &reused);
    end_and_run(gpu, begin(gpu, PRIMARY, 0));

    /* Closing a device with all its objects gone shows whether the layer leaves any behind. */
    struct gpu other = open_gpu();
    struct buffer buffer = make_buffer(other, "other", 8, 0);
    struct kernel kernel = make_kernel(other, "count", "count", buffer);
    VkCommandBuffer commands = begin(other, PRIMARY, 0);
    add(commands, kernel, 7);
    end_and_run(other, commands);
    printf("%u\n", buffer.words[0]);
    vkDestroyCommandPool(other.device, other.commands, NULL);
    vkDestroyDescriptorPool(other.device, other.descriptors, NULL);
    vkDestroyPipeline(other.device, kernel.pipeline, NULL);
    vkDestroyPipelineLayout(other.device, kernel.layout, NULL);
    vkDestroyDescriptorSetLayout(other.device, kernel.set_layout, NULL);
    vkDestroyBuffer(other.device, buffer.handle, NULL);
    vkFreeMemory(other.device, buffer.memory, NULL);
    vkDestroyDevice(other.device, NULL);
}

static void commands_and_labels(void) {
    VkBufferUsageFlags usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    struct buffer from = make_buffer(gpu, "from", 1026, usage), to = make_buffer(gpu, "to", 4096, usage);
    VkCommandBuffer first = begin(gpu, PRIMARY, 0), second = begin(gpu, PRIMARY, 0);
    vkCmdFillBuffer(first, from.handle, 24, VK_WHOLE_SIZE, 9);
    vkCmdUpdateBuffer(first, from.handle, 4, 8, (uint32_t[]){1, 2});
    barrier(first, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT,
            VK_ACCESS_TRANSFER_READ_BIT);
    vkCmdCopyBuffer(first, from.handle, to.handle, 1, &(VkBufferCopy){4, 128, 64});
    EXTENSION(vkCmdBeginDebugUtilsLabelEXT)(first, LABEL("step"));
    EXTENSION(vkCmdBeginDebugUtilsLabelEXT)(first, LABEL("layer"));
    add(first, count, 1);
    EXTENSION(vkCmdEndDebugUtilsLabelEXT)(first);
    add(second, count, 2);
    EXTENSION(vkCmdEndDebugUtilsLabelEXT)(second);
    add(second, count, 3);
    CHECK(vkEndCommandBuffer(first));
    CHECK(vkEndCommandBuffer(second));
    VkFence fence = make_fence(gpu);
    EXTENSION(vkQueueBeginDebugUtilsLabelEXT)(gpu.queues[0], LABEL("frame"));
    CHECK(submit(gpu.queues[0], 2, (VkCommandBuffer[]){first, second}, fence));
    wait_and_reset(gpu, fence);
    EXTENSION(vkQueueEndDebugUtilsLabelEXT)(gpu.queues[0]);
    printf("%u %u\n", to.words[32], to.words[40]);
}

/* Submits work that cannot run until the host lets it, so a layer that waited would hang. */
static void held_back(void) {
    VkSemaphore gate;
    CHECK(vkCreateSemaphore(gpu.device,
                            INFO(VkSemaphoreCreateInfo, SEMAPHORE_CREATE_INFO,
                                 .pNext = INFO(VkSemaphoreTypeCreateInfo, SEMAPHORE_TYPE_CREATE_INFO,
                                               .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE)),
                            NULL, &gate));
    VkCommandBuffer commands = adding(PRIMARY, SIMULTANEOUS, 1);
    CHECK(submit(gpu.queues[0], 1, &commands, NULL));
    for (uint64_t value = 1; value < 7; value += 2) {
        VkTimelineSemaphoreSubmitInfo *values =
            INFO(VkTimelineSemaphoreSubmitInfo, TIMELINE_SEMAPHORE_SUBMIT_INFO, .waitSemaphoreValueCount = 1,
                 .pWaitSemaphoreValues = &value, .signalSemaphoreValueCount = 1,
                 .pSignalSemaphoreValues = &(uint64_t){value + 1});
        CHECK(vkQueueSubmit(gpu.queues[0], 1,
                            INFO(VkSubmitInfo, SUBMIT_INFO, .pNext = values, .waitSemaphoreCount = 1,
                                 .pWaitSemaphores = &gate, .signalSemaphoreCount = 1, .pSignalSemaphores = &gate,
                                 .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
                                 .commandBufferCount = 2, .pCommandBuffers = (VkCommandBuffer[]){commands, commands}),
                            NULL));
    }
    usleep(100000);
    for (uint64_t value = 1; value < 7; value += 2) {
        CHECK(vkSignalSemaphore(gpu.device,
                                INFO(VkSemaphoreSignalInfo, SEMAPHORE_SIGNAL_INFO, .semaphore = gate, .value = value)));
        CHECK(vkWaitSemaphores(gpu.device,
                               INFO(VkSemaphoreWaitInfo, SEMAPHORE_WAIT_INFO, .semaphoreCount = 1, .pSemaphores = &gate,
                                    .pValues = &(uint64_t){value + 1}),
                               UINT64_MAX));
    }
}

static void run_once(void) {
    VkFence fence = make_fence(gpu);
    CHECK(submit(gpu.queues[0], 1, (VkCommandBuffer[]){adding(PRIMARY, 0, 1)}, fence));
    wait_and_reset(gpu, fence);
}

static void idle(void) {
    CHECK(submit(gpu.queues[0], 1, (VkCommandBuffer[]){adding(PRIMARY, 0, 1)}, NULL));
    while (getchar() != EOF) {}
}

static void killed(void) {
    run_once();
    raise(SIGKILL);
}

/* With the layer below set to lose the device at the second dispatch. */
static void lost(void) {
    run_once();
    VkCommandBuffer commands = adding(PRIMARY, SIMULTANEOUS, 2);
    VkFence fence = make_fence(gpu);
    CHECK(submit(gpu.queues[0], 1, &commands, fence));
    REQUIRE(vkWaitForFences(gpu.device, 1, &fence, 1, UINT64_MAX) == VK_ERROR_DEVICE_LOST);
    REQUIRE(submit(gpu.queues[0], 1, &commands, NULL) == VK_ERROR_DEVICE_LOST);
}

/* With the layer below set to check each module against the one in its chain, and to mend it. */
static void unreadable(void) {
    VkShaderModuleCreateInfo good = read_shader("count");
    size_t huge = 64 << 20;
    struct { const char *label; size_t size, damaged; uint32_t word; } cases[] = {
        {"cut", good.codeSize - 40, 0, good.pCode[0]}, {"no magic", good.codeSize, 0, 1},
        {"empty instruction", good.codeSize, 5, 0},    {"overrun", good.codeSize, 5, 0xffff0011},
        {"odd size", good.codeSize - 1, 0, good.pCode[0]}, {"huge", huge, 0, good.pCode[0]},
    };
    VkCommandBuffer commands = begin(gpu, PRIMARY, 0);
    uint32_t *code = malloc(huge);
    for (size_t i = 0; i < COUNT(cases); i++) {
        for (size_t word = 0; word < huge / 4; word++)
            code[word] = word < good.codeSize / 4 ? good.pCode[word] : 1 << 16;
        code[cases[i].damaged] = cases[i].word;
        VkShaderModuleCreateInfo given = {good.sType, NULL, 0, cases[i].size, code}, original = given;
        original.sType = VK_STRUCTURE_TYPE_MAX_ENUM;
        original.pNext = &good;
        given.pNext = &original;
        struct kernel kernel = count;
        kernel.pipeline = make_pipeline(gpu, given, "main", cases[i].label, count.layout, 0);
        REQUIRE(code[cases[i].damaged] == cases[i].word);
        add(commands, kernel, 1);
    }
    end_and_run(gpu, commands);
    typedef int (*Unknown)(VkDevice, int);
    printf("%d\n", ((Unknown)vkGetDeviceProcAddr(gpu.device, "vkDoubleOfNoRegistryEXT"))(gpu.device, 21));
}

int main(int argc, char **argv) {
    struct { const char *name; void (*play)(void); } scenes[] = {
        {"geometry", geometry}, {"indirect", indirect}, {"executions", executions}, {"commands", commands_and_labels},
        {"held_back", held_back}, {"once", run_once},   {"idle", idle},             {"killed", killed},
        {"lost", lost},         {"unreadable", unreadable},
    };
    size_t chosen = 0;
    REQUIRE(argc == 2);
    while (strcmp(scenes[chosen].name, argv[1])) REQUIRE(++chosen < COUNT(scenes));
    gpu = open_gpu();
    tally = make_buffer(gpu, "tally", 8, 0);
    count = make_kernel(gpu, "count", "count", tally);
    scenes[chosen].play();
    if (scenes[chosen].play != lost) printf("%u %u\n", tally.words[0], tally.words[1]);
}
