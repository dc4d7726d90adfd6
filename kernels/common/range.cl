/* An integer that sorts as the float does. */
int ordered_bits(float value) {
    int bits = as_int(value);
    return bits < 0 ? bits ^ INT_MAX : bits;
}

/* Each item takes `run` values. `extremes` gets the ordered bits of the largest finite value, those
 * of the largest negated one, and 0 if a value is not finite, so that one fill starts all three. */
kernel void common_find_range(global const float *values, uint count, uint run,
                              volatile global int *extremes) {
    /* A GPU's neighbouring items read neighbouring values. */
    ulong step = RM_GPU ? get_local_size(0) : 1, item = get_global_id(0);
    ulong first = item / step * step * run + item % step,
          end = min(first + run * step, (ulong)count);
    float lowest = INFINITY, highest = -INFINITY;
    bool are_finite = true;
    for (ulong i = first; i < end; i += step) {
        float value = values[i];
        bool usable = fabs(value) < INFINITY;
        lowest = usable && value < lowest ? value : lowest;
        highest = usable && value > highest ? value : highest;
        are_finite &= usable;
    }
    if (lowest <= highest) {
        atomic_max(&extremes[0], ordered_bits(highest));
        atomic_max(&extremes[1], ordered_bits(-lowest));
    }
    if (!are_finite)
        atomic_max(&extremes[2], 0);
}
