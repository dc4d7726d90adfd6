kernel void common_to_half(global const float *values, uint count, global half *narrowed) {
    uint i = get_global_id(0);
    if (i < count)
        vstore_half(values[i], i, narrowed);
}
