/* What the Vulkan test programs share: the first device, and dying at the first surprise.
 * Compiled shaders are read from the folder that SHADERS names. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define REQUIRE(condition)                                                  \
    do {                                                                    \
        if (!(condition)) {                                                 \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            exit(99);                                                       \
        }                                                                   \
    } while (0)
#define CHECK(...) REQUIRE((__VA_ARGS__) == VK_SUCCESS)
#define INFO(type, tag, ...) (&(type){.sType = VK_STRUCTURE_TYPE_##tag, __VA_ARGS__})
#define EXTENSION(name) ((PFN_##name)vkGetInstanceProcAddr(instance, #name))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define COMPUTE VK_PIPELINE_BIND_POINT_COMPUTE
#define STORAGE VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
#define BINDING(number, type, count) {number, type, count, VK_SHADER_STAGE_COMPUTE_BIT, NULL}
#define PUSHED_BYTES 128

static VkInstance instance;
static VkPhysicalDevice physical;

struct gpu {
    VkDevice device;
    VkQueue queues[2]; /* the same one twice, if the family has no more */
    VkCommandPool commands;
    VkDescriptorPool descriptors;
};

struct buffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    uint32_t *words;
};

/* A pipeline whose only descriptor is one buffer. */
struct kernel {
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkDescriptorSet set;
};

static inline struct gpu open_gpu(void) {
    if (!instance) {
        const char *debug_utils = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
        CHECK(vkCreateInstance(
            INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO, .enabledExtensionCount = 1,
                 .ppEnabledExtensionNames = &debug_utils,
                 .pApplicationInfo = INFO(VkApplicationInfo, APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3)),
            NULL, &instance));
        REQUIRE(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical) >= 0 && physical);
    }
    VkQueueFamilyProperties family;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &(uint32_t){1}, &family);
    uint32_t queue_count = family.queueCount > 1 ? 2 : 1;
    VkPhysicalDeviceVulkan12Features *features = INFO(
        VkPhysicalDeviceVulkan12Features, PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .bufferDeviceAddress = 1,
        .timelineSemaphore = 1,
        .pNext = INFO(VkPhysicalDeviceVulkan13Features, PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, .synchronization2 = 1,
                      .maintenance4 = 1));
    const char *push_descriptors = VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME;
    struct gpu gpu;
    CHECK(vkCreateDevice(
        physical,
        INFO(VkDeviceCreateInfo, DEVICE_CREATE_INFO, .pNext = features, .enabledExtensionCount = 1,
             .ppEnabledExtensionNames = &push_descriptors,
             .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.shaderInt64 = 1}, .queueCreateInfoCount = 1,
             .pQueueCreateInfos = INFO(VkDeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, .queueCount = queue_count,
                                       .pQueuePriorities = (float[]){1, 1})),
        NULL, &gpu.device));
    for (uint32_t i = 0; i < 2; i++) vkGetDeviceQueue(gpu.device, 0, i % queue_count, &gpu.queues[i]);
    CHECK(vkCreateCommandPool(gpu.device,
                              INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO,
                                   .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT),
                              NULL, &gpu.commands));
    VkDescriptorPoolSize sizes[VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC + 1];
    for (uint32_t type = 0; type < COUNT(sizes); type++) sizes[type] = (VkDescriptorPoolSize){type, 64};
    CHECK(vkCreateDescriptorPool(gpu.device,
                                 INFO(VkDescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 64,
                                      .poolSizeCount = COUNT(sizes), .pPoolSizes = sizes),
                                 NULL, &gpu.descriptors));
    return gpu;
}

static inline void name(struct gpu gpu, VkObjectType type, void *handle, const char *text) {
    CHECK(EXTENSION(vkSetDebugUtilsObjectNameEXT)(
        gpu.device, INFO(VkDebugUtilsObjectNameInfoEXT, DEBUG_UTILS_OBJECT_NAME_INFO_EXT, .objectType = type,
                         .objectHandle = (uint64_t)handle, .pObjectName = text)));
}

static inline VkDeviceMemory allocate(struct gpu gpu, VkMemoryRequirements needs, VkMemoryPropertyFlags wanted) {
    VkPhysicalDeviceMemoryProperties all;
    vkGetPhysicalDeviceMemoryProperties(physical, &all);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (all.memoryTypes[type].propertyFlags & wanted) != wanted)
        REQUIRE(++type < all.memoryTypeCount);
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(gpu.device,
                           INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = needs.size,
                                .memoryTypeIndex = type,
                                .pNext = INFO(VkMemoryAllocateFlagsInfo, MEMORY_ALLOCATE_FLAGS_INFO,
                                              .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)),
                           NULL, &memory));
    return memory;
}

/* Zeroed and mapped. It can always be a storage buffer. */
static inline struct buffer make_buffer(struct gpu gpu, const char *label, VkDeviceSize size,
                                        VkBufferUsageFlags usage) {
    struct buffer buffer;
    usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
    CHECK(vkCreateBuffer(gpu.device, INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = size, .usage = usage), NULL,
                         &buffer.handle));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(gpu.device, buffer.handle, &needs);
    buffer.memory = allocate(gpu, needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    CHECK(vkBindBufferMemory(gpu.device, buffer.handle, buffer.memory, 0));
    CHECK(vkMapMemory(gpu.device, buffer.memory, 0, size, 0, (void **)&buffer.words));
    memset(buffer.words, 0, size);
    name(gpu, VK_OBJECT_TYPE_BUFFER, buffer.handle, label);
    return buffer;
}

static inline VkShaderModuleCreateInfo read_shader(const char *shader) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.spv", getenv("SHADERS"), shader);
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
    size_t size = ftell(file);
    uint32_t *code = malloc(size);
    rewind(file);
    REQUIRE(fread(code, 1, size, file) == size && fclose(file) == 0);
    return *INFO(VkShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO, .codeSize = size, .pCode = code);
}

static inline VkDescriptorSetLayout make_set_layout(struct gpu gpu, VkDescriptorSetLayoutCreateFlags flags,
                                                    uint32_t count, const VkDescriptorSetLayoutBinding *bindings) {
    VkDescriptorSetLayout layout;
    CHECK(vkCreateDescriptorSetLayout(gpu.device,
                                      INFO(VkDescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .flags = flags, .bindingCount = count, .pBindings = bindings),
                                      NULL, &layout));
    return layout;
}

static inline VkPipelineLayout make_layout(struct gpu gpu, uint32_t count, const VkDescriptorSetLayout *sets) {
    VkPipelineLayout layout;
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSHED_BYTES};
    CHECK(vkCreatePipelineLayout(gpu.device,
                                 INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = count,
                                      .pSetLayouts = sets, .pushConstantRangeCount = 1, .pPushConstantRanges = &range),
                                 NULL, &layout));
    return layout;
}

static inline VkDescriptorSet make_set(struct gpu gpu, VkDescriptorSetLayout layout) {
    VkDescriptorSet set;
    CHECK(vkAllocateDescriptorSets(gpu.device,
                                   INFO(VkDescriptorSetAllocateInfo, DESCRIPTOR_SET_ALLOCATE_INFO,
                                        .descriptorPool = gpu.descriptors, .descriptorSetCount = 1,
                                        .pSetLayouts = &layout),
                                   &set));
    return set;
}

#define WRITE(set, binding, count, type, ...)                                              \
    INFO(VkWriteDescriptorSet, WRITE_DESCRIPTOR_SET, .dstSet = set, .dstBinding = binding, \
         .descriptorCount = count, .descriptorType = type, __VA_ARGS__)

/* `label` may be null. `width`, unless it is 0, is the value of specialization constant 1. */
static inline VkPipeline make_pipeline(struct gpu gpu, VkShaderModuleCreateInfo shader, const char *entry_point,
                                       const char *label, VkPipelineLayout layout, uint32_t width) {
    VkShaderModule module;
    CHECK(vkCreateShaderModule(gpu.device, &shader, NULL, &module));
    VkSpecializationInfo constants = {1, &(VkSpecializationMapEntry){1, 0, sizeof width}, sizeof width, &width};
    VkPipelineShaderStageCreateInfo *stage =
        INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT,
             .module = module, .pName = entry_point, .pSpecializationInfo = width ? &constants : NULL);
    VkPipeline pipeline;
    CHECK(vkCreateComputePipelines(gpu.device, NULL, 1,
                                   INFO(VkComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO, .stage = *stage,
                                        .layout = layout, .flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT),
                                   NULL, &pipeline));
    vkDestroyShaderModule(gpu.device, module, NULL);
    if (label) name(gpu, VK_OBJECT_TYPE_PIPELINE, pipeline, label);
    return pipeline;
}

static inline struct kernel make_kernel(struct gpu gpu, const char *shader, const char *label, struct buffer buffer) {
    struct kernel kernel;
    kernel.set_layout = make_set_layout(gpu, 0, 1, (VkDescriptorSetLayoutBinding[]){BINDING(0, STORAGE, 1)});
    kernel.layout = make_layout(gpu, 1, &kernel.set_layout);
    kernel.pipeline = make_pipeline(gpu, read_shader(shader), "main", label, kernel.layout, 0);
    kernel.set = make_set(gpu, kernel.set_layout);
    VkDescriptorBufferInfo whole = {buffer.handle, 0, VK_WHOLE_SIZE};
    vkUpdateDescriptorSets(gpu.device, 1, WRITE(kernel.set, 0, 1, STORAGE, .pBufferInfo = &whole), 0, NULL);
    return kernel;
}

static inline void restart(VkCommandBuffer commands, VkCommandBufferUsageFlags usage) {
    CHECK(vkBeginCommandBuffer(
        commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO, .flags = usage,
                       .pInheritanceInfo = INFO(VkCommandBufferInheritanceInfo, COMMAND_BUFFER_INHERITANCE_INFO))));
}

static inline VkCommandBuffer begin(struct gpu gpu, VkCommandBufferLevel level, VkCommandBufferUsageFlags usage) {
    VkCommandBuffer commands;
    CHECK(vkAllocateCommandBuffers(gpu.device,
                                   INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = gpu.commands, .level = level, .commandBufferCount = 1),
                                   &commands));
    restart(commands, usage);
    return commands;
}

static inline void bind(VkCommandBuffer commands, struct kernel kernel, uint32_t pushed) {
    vkCmdBindPipeline(commands, COMPUTE, kernel.pipeline);
    vkCmdBindDescriptorSets(commands, COMPUTE, kernel.layout, 0, 1, &kernel.set, 0, NULL);
    vkCmdPushConstants(commands, kernel.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof pushed, &pushed);
}

static inline void barrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkAccessFlags written,
                           VkPipelineStageFlags after, VkAccessFlags used) {
    vkCmdPipelineBarrier(commands, before, after, 0, 1,
                         INFO(VkMemoryBarrier, MEMORY_BARRIER, .srcAccessMask = written, .dstAccessMask = used), 0,
                         NULL,
                         0, NULL);
}

/* Lets later shaders and the host see what shaders have written. */
static inline void shader_barrier(VkCommandBuffer commands) {
    barrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
            VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_HOST_BIT,
            VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT);
}

static inline VkResult submit(VkQueue queue, uint32_t count, const VkCommandBuffer *commands, VkFence fence) {
    return vkQueueSubmit(queue, 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = count,
                                        .pCommandBuffers = commands),
                         fence);
}

static inline VkFence make_fence(struct gpu gpu) {
    VkFence fence;
    CHECK(vkCreateFence(gpu.device, INFO(VkFenceCreateInfo, FENCE_CREATE_INFO), NULL, &fence));
    return fence;
}

static inline void wait_and_reset(struct gpu gpu, VkFence fence) {
    CHECK(vkWaitForFences(gpu.device, 1, &fence, 1, UINT64_MAX));
    CHECK(vkResetFences(gpu.device, 1, &fence));
}

static inline void end_and_run(struct gpu gpu, VkCommandBuffer commands) {
    CHECK(vkEndCommandBuffer(commands));
    CHECK(submit(gpu.queues[0], 1, &commands, NULL));
    CHECK(vkQueueWaitIdle(gpu.queues[0]));
}
