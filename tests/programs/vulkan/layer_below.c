/* A layer between launchtrace's and the driver, for one instance and device. BELOW says what it does:
 *   witness        appends each direct dispatch's group counts to the file WITNESS_LOG
 *   no_timestamps  says that no queue family has timestamps
 *   narrow         says that timestamps have 36 valid bits, and cannot be calibrated
 *   lose           loses the device once a second dispatch has been recorded and submitted
 *   mend           replaces a damaged shader module, once it has seen that it arrived untouched */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

#define NEXT(name) ((PFN_##name)next_device_function(device, #name))
#define NEXT_OF_INSTANCE(name) ((PFN_##name)next_instance_function(instance, #name))

static PFN_vkGetInstanceProcAddr next_instance_function;
static PFN_vkGetDeviceProcAddr next_device_function;
static PFN_vkGetPhysicalDeviceQueueFamilyProperties next_families;
static VkInstance instance;
static VkDevice device;
static _Atomic int dispatches, is_lost;

static int does(const char *what) { return strcmp(getenv("BELOW"), what) == 0; }

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                                VkInstance *made) {
    VkLayerInstanceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO)
        link = (void *)link->pNext;
    next_instance_function = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    instance = NULL;
    VkResult result = NEXT_OF_INSTANCE(vkCreateInstance)(info, allocator, made);
    instance = *made;
    if (result == VK_SUCCESS) next_families = NEXT_OF_INSTANCE(vkGetPhysicalDeviceQueueFamilyProperties);
    return result;
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *made) {
    VkLayerDeviceCreateInfo *link = (void *)info->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO)
        link = (void *)link->pNext;
    next_device_function = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        if (does("narrow") && strstr(info->ppEnabledExtensionNames[i], "calibrated"))
            return VK_ERROR_EXTENSION_NOT_PRESENT;
    VkResult result = NEXT_OF_INSTANCE(vkCreateDevice)(physical, info, allocator, made);
    device = *made;
    return result;
}

static void get_families(VkPhysicalDevice physical, uint32_t *count, VkQueueFamilyProperties *families) {
    next_families(physical, count, families);
    for (uint32_t i = 0; families && i < *count; i++) {
        if (does("no_timestamps")) families[i].timestampValidBits = 0;
        if (does("narrow")) families[i].timestampValidBits = 36;
    }
}

static void write_timestamp(VkCommandBuffer commands, VkPipelineStageFlagBits stage, VkQueryPool pool, uint32_t query) {
    if (does("no_timestamps")) abort();
    NEXT(vkCmdWriteTimestamp)(commands, stage, pool, query);
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    if (does("witness")) {
        FILE *log = fopen(getenv("WITNESS_LOG"), "a");
        fprintf(log, "%u,%u,%u\n", x, y, z);
        fclose(log);
    }
    dispatches++;
    NEXT(vkCmdDispatch)(commands, x, y, z);
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *batches, VkFence fence) {
    if (is_lost) return VK_ERROR_DEVICE_LOST;
    return does("lose") && dispatches > 1 ? VK_SUCCESS : NEXT(vkQueueSubmit)(queue, count, batches, fence);
}

static VkResult wait_for_fences(VkDevice waited, uint32_t count, const VkFence *fences, VkBool32 all, uint64_t limit) {
    is_lost = does("lose") && dispatches > 1;
    return is_lost ? VK_ERROR_DEVICE_LOST : NEXT(vkWaitForFences)(waited, count, fences, all, limit);
}

static VkResult create_module(VkDevice owner, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator,
                              VkShaderModule *made) {
    const VkShaderModuleCreateInfo *original = info->pNext;
    if (does("mend") && original) {
        if (original->pCode != info->pCode || original->codeSize != info->codeSize) abort();
        info = original->pNext;
    }
    return NEXT(vkCreateShaderModule)(owner, info, allocator, made);
}

static int double_it(VkDevice owner, int number) { return owner == device ? 2 * number : 0; }

#define OFFER(text, function) \
    if (strcmp(name, text) == 0) return (PFN_vkVoidFunction)function

PFN_vkVoidFunction below_device_function(VkDevice owner, const char *name) {
    OFFER("vkGetDeviceProcAddr", below_device_function);
    OFFER("vkCmdDispatch", dispatch);
    OFFER("vkCmdWriteTimestamp", write_timestamp);
    OFFER("vkQueueSubmit", submit);
    OFFER("vkWaitForFences", wait_for_fences);
    OFFER("vkCreateShaderModule", create_module);
    OFFER("vkDoubleOfNoRegistryEXT", double_it);
    return next_device_function(owner, name);
}

PFN_vkVoidFunction below_instance_function(VkInstance owner, const char *name) {
    OFFER("vkGetInstanceProcAddr", below_instance_function);
    OFFER("vkCreateInstance", create_instance);
    OFFER("vkCreateDevice", create_device);
    OFFER("vkGetPhysicalDeviceQueueFamilyProperties", get_families);
    return next_instance_function(owner, name);
}
