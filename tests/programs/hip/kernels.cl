// Its arguments need padding, so their offsets cannot be had by adding up sizes.
typedef struct {
    int count;
    ulong data;
} View;

kernel void mixed(char flag, double factor, short step, View view, global float *out) {
    out[get_global_id(0)] = flag * factor * step * ((global float *)view.data)[view.count];
}
