// Both bindings end with the three counts, which spares passing their offsets.
@group(0) @binding(0) var<storage, read> indirect: array<u32>;
@group(0) @binding(1) var<storage, read_write> saved: array<u32>;

@compute @workgroup_size(3)
fn launchtrace_read_group_counts(@builtin(local_invocation_index) axis: u32) {
    saved[arrayLength(&saved) - 3 + axis] = indirect[arrayLength(&indirect) - 3 + axis];
}
