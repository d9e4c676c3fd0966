#version 450
// Makes the next indirect dispatch one group wider than the last.
layout(local_size_x = 1) in;
layout(binding = 0) buffer Counts { uint padding, x, y, z; };

void main() {
    x += 1;
    y = 3;
    z = 1;
}
