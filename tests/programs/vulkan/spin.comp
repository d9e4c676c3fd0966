#version 450
// Takes time in proportion to `rounds`.
layout(local_size_x = 32) in;
layout(binding = 0) buffer Result { uint result; };
layout(push_constant) uniform Pushed { uint rounds; };

void main() {
    uint state = gl_GlobalInvocationID.x;
    for (uint i = 0; i < rounds; i++) state = (state ^ (state >> 7)) * 1664525u + 1u;
    if (state == 0xffffffffu) result = state;
}
