#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
// Has every kind of argument, and one binding that it never uses.
layout(local_size_x = 1) in;
layout(buffer_reference) readonly buffer Word { uint value; };
struct Range { int low; float high; };

layout(set = 0, binding = 0) buffer Sum { uint sum; };
layout(set = 0, binding = 1) readonly buffer Part { uint value; } parts[2];
layout(set = 0, binding = 2) readonly buffer Unused { uint value; } unused;
layout(set = 0, binding = 3) uniform Moving { uint value; } moving;
layout(set = 0, binding = 4, r32ui) writeonly uniform uimage2D picture;
layout(set = 0, binding = 5) uniform usamplerBuffer texels;
layout(set = 1, binding = 0) readonly buffer Shifted { uint value; } shifted;
layout(set = 2, binding = 7) readonly buffer Extra { uint value; } extra;
layout(push_constant) uniform Pushed {
    Word pointer;
    uint64_t address;
    uint64_t number;
    Range range;
    vec3 direction;
    uint steps[2];
} pushed;

uint bound() {
    return parts[0].value + parts[1].value + moving.value + texelFetch(texels, 0).x + shifted.value + extra.value;
}

void main() {
    sum += bound() + pushed.pointer.value + Word(pushed.address).value + pushed.steps[1];
    imageStore(picture, ivec2(0), uvec4(1));
}
