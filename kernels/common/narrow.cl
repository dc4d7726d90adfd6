kernel void common_to_half(global const float *values, uint count, global half *narrowed) {
    uint i = get_global_id(0);
    if (i < count)
        vstore_half(values[i], i, narrowed);
}

/* An integer that sorts as the float does. */
int ordered_bits(float value) {
    int bits = as_int(value);
    return bits < 0 ? bits ^ INT_MAX : bits;
}

/* Each item takes `run` values. `extremes` gets the ordered bits of the largest finite value and of
 * the largest negated one, so that one fill starts both. */
kernel void common_find_range(global const float *values, uint count, uint run,
                              volatile global int *extremes) {
    ulong first = (ulong)get_global_id(0) * run, end = min(first + run, (ulong)count);
    float lowest = INFINITY, highest = -INFINITY;
    for (ulong i = first; i < end; i++) {
        float value = values[i];
        bool usable = fabs(value) < INFINITY;
        lowest = usable && value < lowest ? value : lowest;
        highest = usable && value > highest ? value : highest;
    }
    if (lowest <= highest) {
        atomic_max(&extremes[0], ordered_bits(highest));
        atomic_max(&extremes[1], ordered_bits(-lowest));
    }
}

/* Works on halved values, whose differences cannot overflow. */
kernel void common_to_uint16(global const float *values, uint count, float half_offset,
                             float steps_per_half, uint nodata, global ushort *narrowed) {
    uint i = get_global_id(0);
    if (i >= count)
        return;
    float value = values[i], steps = (0.5f * value - half_offset) * steps_per_half;
    narrowed[i] = isnan(value) ? nodata : (uint)(clamp(steps, 0.0f, nodata - 1.0f) + 0.5f);
}
