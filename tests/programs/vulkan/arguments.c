/* Dispatches twice with every kind of argument, set in every way. Each word of `data` holds its own
 * offset, so the printed sum shows what the shader was really given. */
#include "common.h"

struct pushed {
    uint64_t pointer, address, number;
    int32_t low;
    float high, direction[3];
    uint32_t steps[2];
};

static VkImageView make_picture(struct gpu gpu, VkCommandBuffer commands) {
    VkImage image;
    CHECK(vkCreateImage(gpu.device,
                        INFO(VkImageCreateInfo, IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D,
                             .format = VK_FORMAT_R32_UINT, .extent = {4, 4, 1}, .mipLevels = 1, .arrayLayers = 1,
                             .samples = 1, .usage = VK_IMAGE_USAGE_STORAGE_BIT),
                        NULL, &image));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(gpu.device, image, &needs);
    CHECK(vkBindImageMemory(gpu.device, image, allocate(gpu, needs, 0), 0));
    name(gpu, VK_OBJECT_TYPE_IMAGE, image, "canvas");
    VkImageSubresourceRange all = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 0,
                         NULL, 0,
                         NULL, 1,
                         INFO(VkImageMemoryBarrier, IMAGE_MEMORY_BARRIER, .dstAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                              .newLayout = VK_IMAGE_LAYOUT_GENERAL, .image = image, .subresourceRange = all));
    VkImageView view;
    CHECK(vkCreateImageView(gpu.device,
                            INFO(VkImageViewCreateInfo, IMAGE_VIEW_CREATE_INFO, .image = image,
                                 .viewType = VK_IMAGE_VIEW_TYPE_2D, .format = VK_FORMAT_R32_UINT,
                                 .subresourceRange = all),
                            NULL, &view));
    return view;
}

static VkDescriptorUpdateTemplate make_template(struct gpu gpu, VkDescriptorUpdateTemplateCreateInfo info,
                                                VkDescriptorUpdateTemplateEntry entry) {
    info.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_UPDATE_TEMPLATE_CREATE_INFO;
    info.descriptorUpdateEntryCount = 1;
    info.pDescriptorUpdateEntries = &entry;
    VkDescriptorUpdateTemplate made;
    CHECK(vkCreateDescriptorUpdateTemplate(gpu.device, &info, NULL, &made));
    return made;
}

int main(void) {
    struct gpu gpu = open_gpu();
    VkCommandBuffer commands = begin(gpu, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 0);
    struct buffer out = make_buffer(gpu, "out", 64, 0);
    struct buffer data = make_buffer(gpu, "data", 8192,
                                     VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT |
                                         VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT);
    for (uint32_t i = 0; i < 2048; i++) data.words[i] = 4 * i;
    VkBufferView texels;
    CHECK(vkCreateBufferView(gpu.device,
                             INFO(VkBufferViewCreateInfo, BUFFER_VIEW_CREATE_INFO, .buffer = data.handle,
                                  .format = VK_FORMAT_R32_UINT, .offset = 1280, .range = 40),
                             NULL, &texels));

    VkDescriptorSetLayoutBinding first[] = {
        BINDING(5, VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, 1), BINDING(4, VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, 1),
        BINDING(3, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1), BINDING(2, STORAGE, 1), BINDING(1, STORAGE, 2),
        BINDING(0, STORAGE, 1),
    };
    VkDescriptorSetLayout layouts[] = {
        make_set_layout(gpu, 0, COUNT(first), first),
        make_set_layout(gpu, 0, 1, (VkDescriptorSetLayoutBinding[]){BINDING(0,
            VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC, 1)}),
        make_set_layout(gpu, VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR, 1,
                        (VkDescriptorSetLayoutBinding[]){BINDING(7, STORAGE, 1)}),
    };
    VkPipelineLayout layout = make_layout(gpu, COUNT(layouts), layouts);
    VkDescriptorSet sets[] = {make_set(gpu, layouts[0]), make_set(gpu, layouts[1])}, spare = make_set(gpu, layouts[1]);

    VkDescriptorImageInfo picture = {NULL, make_picture(gpu, commands), VK_IMAGE_LAYOUT_GENERAL};
    VkWriteDescriptorSet writes[] = {
        *WRITE(sets[0], 0, 1, STORAGE, .pBufferInfo = &(VkDescriptorBufferInfo){out.handle, 0, VK_WHOLE_SIZE}),
        *WRITE(sets[0], 3, 1, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC,
               .pBufferInfo = &(VkDescriptorBufferInfo){data.handle, 1024, 16}),
        *WRITE(sets[0], 4, 1, VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, .pImageInfo = &picture),
        *WRITE(sets[0], 5, 1, VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, .pTexelBufferView = &texels),
        *WRITE(spare, 0, 1, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC,
               .pBufferInfo = &(VkDescriptorBufferInfo){data.handle, 2048, 32}),
    };
    vkUpdateDescriptorSets(gpu.device, COUNT(writes), writes, 1,
                           INFO(VkCopyDescriptorSet, COPY_DESCRIPTOR_SET, .srcSet = spare, .dstSet = sets[1],
                                .descriptorCount = 1));
    struct { uint64_t padding; VkDescriptorBufferInfo info; } parts[] = {
        {0, {data.handle, 256, 100}}, {0, {data.handle, 512, VK_WHOLE_SIZE}}};
    vkUpdateDescriptorSetWithTemplate(
        gpu.device, sets[0],
        make_template(gpu, (VkDescriptorUpdateTemplateCreateInfo){.descriptorSetLayout = layouts[0]},
                      (VkDescriptorUpdateTemplateEntry){1, 0, 2, STORAGE, 8, sizeof *parts}),
        parts);

    uint64_t address = vkGetBufferDeviceAddress(
        gpu.device, INFO(VkBufferDeviceAddressInfo, BUFFER_DEVICE_ADDRESS_INFO, .buffer = data.handle));
    struct pushed pushed = {address + 16, address + 8176, 12, -7, 2.5, {1, 0, -1}, {10, 20}};
    vkCmdBindPipeline(commands, COMPUTE, make_pipeline(gpu, read_shader("everything"), "main", "everything", layout,
                                                       0));
    vkCmdBindDescriptorSets(commands, COMPUTE, layout, 0, 2, sets, 2, (uint32_t[]){256, 512});
    vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof pushed, &pushed);
    EXTENSION(vkCmdPushDescriptorSetKHR)(
        commands, COMPUTE, layout, 2, 1,
        WRITE(NULL, 7, 1, STORAGE, .pBufferInfo = &(VkDescriptorBufferInfo){data.handle, 4096, 8}));
    vkCmdDispatch(commands, 1, 1, 1);
    shader_barrier(commands);

    vkCmdBindDescriptorSets(commands, COMPUTE, layout, 1, 1, &sets[1], 1, (uint32_t[]){768});
    vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 48, 4, &(uint32_t){21});
    VkDescriptorUpdateTemplateCreateInfo pushing = {
        .templateType = VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_PUSH_DESCRIPTORS_KHR, .descriptorSetLayout = layouts[2],
        .pipelineBindPoint = COMPUTE, .pipelineLayout = layout, .set = 2};
    EXTENSION(vkCmdPushDescriptorSetWithTemplateKHR)(
        commands, make_template(gpu, pushing, (VkDescriptorUpdateTemplateEntry){7, 0, 1, STORAGE, 0, 0}), layout, 2,
        &(VkDescriptorBufferInfo){data.handle, 4352, 12});
    vkCmdDispatch(commands, 1, 1, 1);
    shader_barrier(commands);
    end_and_run(gpu, commands);
    printf("%u\n", out.words[0]);
}
