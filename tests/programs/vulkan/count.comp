#version 450
// Adds `amount` for each invocation. The macro chooses how the local size is given.
#ifdef SPECIALIZED
layout(local_size_x = 3, local_size_x_id = 1, local_size_y = 5) in;
#else
layout(local_size_x = 4, local_size_y = 2) in;
#endif
layout(binding = 0) buffer Tally { uint total; uint last_x; } tally;
layout(push_constant) uniform Pushed { uint amount; };

void main() {
    atomicAdd(tally.total, amount);
    atomicMax(tally.last_x, gl_GlobalInvocationID.x);
}
