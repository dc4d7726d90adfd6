kernel void common_to_half(global const float *values, uint count, global half *narrowed) {
    uint i = get_global_id(0);
    if (i < count)
        vstore_half(values[i], i, narrowed);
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
