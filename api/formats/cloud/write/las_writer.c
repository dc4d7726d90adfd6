/* ASPRS LAS 1.4. A field goes in the standard record if that has a place for all of its values,
 * and otherwise in the extra bytes. Nothing is known of the coordinate system, so none is named. */
#include "api/formats/cloud/write/table.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { HEADER_BYTES = 375, RECORD_HEADER_BYTES = 54, DESCRIPTOR_BYTES = 192, NAME_BYTES = 32 };
enum { WKT_BIT = 16, EXTRA_BYTES_RECORD = 4, SINGLE_RETURN = 0x11, RELEASE_EVERY = 1 << 18 };
#define FINEST_STEP_M 0.001

struct las_file {
    struct cloud_table table;
    struct record_layout layout;
    size_t first_extra; /* of the layout's slots */
    double least[3], most[3];
};

static bool find_bounds(struct rm_task *task, struct las_file *las) {
    bool any = false;
    for (size_t i = 0; i < las->table.count; i++) {
        if (i % RELEASE_EVERY == RELEASE_EVERY - 1)
            table_release_pages(&las->table);
        if (!table_keeps(&las->table, i))
            continue;
        for (size_t axis = 0; axis < 3; axis++) {
            double value = table_value(&las->table.position[axis], i);
            if (isinf(value))
                return rm_fail_param(task, "format", "LAS cannot hold point %zu, at infinity", i);
            las->least[axis] = any ? RM_MIN(las->least[axis], value) : value;
            las->most[axis] = any ? RM_MAX(las->most[axis], value) : value;
        }
        any = true;
    }
    return true;
}

/* Removes a field from the table, and gives it; or a column without data. */
static struct table_column take(struct cloud_table *table, const char *name, enum rm_dtype dtype) {
    for (struct table_column *field = table->fields; field < table->fields + table->field_count;
         field++)
        if (!strcasecmp(field->name, name) && field->dtype == dtype) {
            struct table_column found = *field;
            table->field_count--;
            memmove(field, field + 1,
                    (size_t)(table->fields + table->field_count - field) * sizeof found);
            return found;
        }
    return (struct table_column){0};
}

/* An intensity of another type than uint16 is rounded, or stretched if it runs from 0 to 1, and
 * also stays among the extra bytes as it was. */
static void add_intensity(struct las_file *las) {
    struct cloud_table *table = &las->table;
    struct record_slot *slot =
        record_add(&las->layout, take(table, "intensity", RM_UINT16), RM_UINT16);
    for (size_t i = 0; !slot->from.data && i < table->field_count; i++) {
        if (strcasecmp(table->fields[i].name, "intensity") != 0)
            continue;
        slot->from = table->fields[i];
        size_t point = 0;
        while (point < table->count && !(table_value(&slot->from, point) > 1))
            if (++point % RELEASE_EVERY == 0)
                table_release_pages(table);
        slot->scale = point == table->count ? UINT16_MAX : 1;
    }
}

static void lay_out(struct las_file *las) {
    static const uint8_t single_return = SINGLE_RETURN;
    struct cloud_table *table = &las->table;
    struct record_layout *layout = &las->layout;
    for (size_t axis = 0; axis < 3; axis++) {
        struct record_slot *slot = record_add(layout, table->position[axis], RM_INT32);
        slot->shift = floor(las->least[axis]);
        slot->scale = 1 / FINEST_STEP_M;
        while ((las->most[axis] - slot->shift) * slot->scale > INT32_MAX)
            slot->scale /= 10;
    }
    add_intensity(las);
    record_add(layout, (struct table_column){.data = &single_return, RM_UINT8}, RM_UINT8);
    layout->bytes++; /* flags */
    record_add(layout, take(table, "classification", RM_UINT8), RM_UINT8);
    layout->bytes += 5; /* user data, scan angle and point source */
    record_add(layout, take(table, "gps_time", RM_FLOAT64), RM_FLOAT64);
    for (size_t channel = 0; table->color->data && channel < 3; channel++)
        record_add(layout, table->color[channel], RM_UINT16)->scale = UINT16_MAX / UINT8_MAX;
    las->first_extra = layout->count;
    for (size_t i = 0; i < table->field_count; i++)
        record_add(layout, table->fields[i], table->fields[i].dtype);
}

static uint8_t *put(uint8_t *to, enum rm_dtype dtype, double value) {
    rm_dtype_store(dtype, value, to);
    return to + rm_dtype_size(dtype);
}

/* Readers refuse an extra field that has a standard one's name. */
static bool is_standard_name(const char *name) {
    static const char *const names[] = {
        "intensity",       "return_number",       "number_of_returns",  "classification",
        "user_data",       "scan_angle",          "point_source_id",    "gps_time",
        "synthetic",       "key_point",           "withheld",           "overlap",
        "scanner_channel", "scan_direction_flag", "edge_of_flight_line"};
    for (size_t i = 0; i < RM_COUNT(names); i++)
        if (!strcasecmp(name, names[i]))
            return true;
    return false;
}

static void describe_extra_bytes(const struct las_file *las, uint8_t *to) {
    static const uint8_t codes[RM_DTYPE_COUNT] = {
        [RM_BOOL] = 1,  [RM_UINT8] = 1,   [RM_INT8] = 2,    [RM_UINT16] = 3,
        [RM_INT16] = 4, [RM_UINT32] = 5,  [RM_INT32] = 6,   [RM_UINT64] = 7,
        [RM_INT64] = 8, [RM_FLOAT32] = 9, [RM_FLOAT64] = 10};
    size_t count = las->layout.count - las->first_extra;
    snprintf((char *)to + 2, 16, "LASF_Spec");
    put(put(to + 18, RM_UINT16, EXTRA_BYTES_RECORD), RM_UINT16, (double)(count * DESCRIPTOR_BYTES));
    to += RECORD_HEADER_BYTES;
    for (size_t i = 0; i < count; i++, to += DESCRIPTOR_BYTES) {
        const struct record_slot *slot = &las->layout.slots[las->first_extra + i];
        to[2] = codes[slot->dtype];
        snprintf((char *)to + 4, NAME_BYTES, "%s%s",
                 is_standard_name(slot->from.name) ? "raw_" : "", slot->from.name);
    }
}

/* `header` starts as zeros. Those are what the counts of older versions must be. */
static void fill_header(const struct las_file *las, size_t points, size_t size, uint8_t *header) {
    const struct record_slot *axes = las->layout.slots;
    snprintf((char *)header, 5, "LASF");
    put(header + 6, RM_UINT16, WKT_BIT);
    put(put(header + 24, RM_UINT8, 1), RM_UINT8, 4);
    snprintf((char *)header + 26, NAME_BYTES, "OTHER");
    snprintf((char *)header + 58, NAME_BYTES, "raymill");
    uint8_t *to = put(put(header + 94, RM_UINT16, HEADER_BYTES), RM_UINT32, (double)size);
    to = put(put(to, RM_UINT32, size > HEADER_BYTES), RM_UINT8, las->table.color->data ? 7 : 6);
    put(to, RM_UINT16, (double)las->layout.bytes);
    to = header + 131;
    for (size_t axis = 0; axis < 3; axis++)
        to = put(to, RM_FLOAT64, 1 / axes[axis].scale);
    for (size_t axis = 0; axis < 3; axis++)
        to = put(to, RM_FLOAT64, axes[axis].shift);
    for (size_t i = 0; i < 6; i++) {
        const struct record_slot *axis = &axes[i / 2];
        double bound = i % 2 ? las->least[i / 2] : las->most[i / 2];
        to = put(to, RM_FLOAT64,
                 round((bound - axis->shift) * axis->scale) * (1 / axis->scale) + axis->shift);
    }
    put(put(header + 247, RM_UINT64, (double)points), RM_UINT64,
        (double)points); /* first returns */
}

bool las_write(struct rm_task *task, const struct api_bundle *bundle, struct api_pieces *out) {
    struct las_file *las = rm_alloc_zeroed(task, 1, sizeof *las);
    if (!las || !table_of_bundle(task, bundle, &las->table) || !find_bounds(task, las))
        return false;
    /* The layout takes fields out of its table, and their pages must still be released. */
    struct cloud_table whole = las->table;
    lay_out(las);
    size_t extras = las->layout.count - las->first_extra, written;
    size_t size = HEADER_BYTES + (extras ? RECORD_HEADER_BYTES + extras * DESCRIPTOR_BYTES : 0);
    const uint8_t *records = table_records(task, &whole, &las->layout, &written);
    uint8_t *header = rm_alloc_zeroed(task, size, 1);
    if (!header)
        return false;
    fill_header(las, written, size, header);
    if (extras)
        describe_extra_bytes(las, header + HEADER_BYTES);
    return api_pieces_add(task, out, header, size) &&
           api_pieces_add(task, out, records, written * las->layout.bytes);
}
