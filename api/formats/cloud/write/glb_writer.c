/* Binary glTF 2.0: a header, a chunk of JSON and a chunk with the arrays. Each array has a buffer
 * view and an accessor of the same number. */
#include "api/core/text.h"
#include "api/formats/cloud/write/table.h"

#include <math.h>
#include <string.h>

enum { GLB_MAGIC = 0x46546C67, JSON_CHUNK = 0x4E4F534A, BINARY_CHUNK = 0x004E4942 };
enum { UNSIGNED_INT = 5125, FLOAT = 5126, ARRAY_BUFFER = 34962, ELEMENT_ARRAY_BUFFER = 34963 };
enum { MOST_ARRAYS = 4, ROW_BYTES = 12 };

struct gltf {
    json_t *views, *accessors, *attributes;
    struct rm_bytes arrays[MOST_ARRAYS];
    size_t count, bytes;
    bool failed; /* for want of memory */
};

/* Rows of three floats for the attribute of that name, or without a name, triangles. */
static json_t *add_array(struct gltf *gltf, const char *attribute, const void *data, size_t rows) {
    json_int_t number = (json_int_t)gltf->count, bytes = (json_int_t)rows * ROW_BYTES;
    json_t *view =
        json_pack("{s:i, s:I, s:I, s:i}", "buffer", 0, "byteOffset", (json_int_t)gltf->bytes,
                  "byteLength", bytes, "target", attribute ? ARRAY_BUFFER : ELEMENT_ARRAY_BUFFER);
    json_t *accessor =
        json_pack("{s:I, s:i, s:I, s:s}", "bufferView", number, "componentType",
                  attribute ? FLOAT : UNSIGNED_INT, "count",
                  (json_int_t)(attribute ? rows : 3 * rows), "type", attribute ? "VEC3" : "SCALAR");
    gltf->failed |= json_array_append_new(gltf->views, view) != 0;
    gltf->failed |= json_array_append_new(gltf->accessors, accessor) != 0;
    gltf->failed |=
        attribute && json_object_set_new(gltf->attributes, attribute, json_integer(number));
    gltf->arrays[gltf->count++] = (struct rm_bytes){data, (size_t)bytes};
    gltf->bytes += (size_t)bytes;
    return gltf->failed ? NULL : accessor;
}

/* glTF has no float64, so those become offsets from `origin`, which moves their node. */
static const float *positions_of(struct rm_task *task, const struct rm_array *vertices,
                                 double origin[3]) {
    if (vertices->dtype == RM_FLOAT32)
        return vertices->data;
    const double *values = vertices->data;
    size_t count = rm_shape_count(&vertices->shape);
    float *offsets = rm_alloc(task, count, sizeof *offsets);
    for (int axis = 0; axis < 3; axis++)
        origin[axis] = round(values[count / 6 * 3 + axis]);
    for (size_t i = 0; offsets && i < count; i++)
        offsets[i] = (float)(values[i] - origin[i % 3]);
    return offsets;
}

static json_t *extreme(const float *positions, size_t rows, float sign) {
    float most[3] = {-INFINITY, -INFINITY, -INFINITY};
    for (size_t row = 0; row < rows; row++)
        for (int axis = 0; axis < 3; axis++)
            most[axis] = RM_MAX(most[axis], sign * positions[3 * row + axis]);
    return json_pack("[fff]", sign * most[0], sign * most[1], sign * most[2]);
}

/* Pictures are in sRGB, and glTF's vertex colours are linear. */
static const float *linear_colors(struct rm_task *task, const struct rm_array *colors) {
    float table[256];
    for (int i = 0; i < 256; i++)
        table[i] = (float)(i <= 10 ? i / 255.0 / 12.92 : pow((i / 255.0 + 0.055) / 1.055, 2.4));
    size_t count = rm_shape_count(&colors->shape);
    float *linear = rm_alloc(task, count, sizeof *linear);
    for (size_t i = 0; linear && i < count; i++)
        linear[i] = table[((const uint8_t *)colors->data)[i]];
    return linear;
}

/* The document's keys for one node with the mesh. */
static json_t *describe_mesh(struct rm_task *task, const struct api_bundle *bundle,
                             const struct rm_array *vertices, const struct rm_array *triangles,
                             struct gltf *gltf) {
    const struct rm_array *normals = table_triples(task, bundle, "normals", NULL, 1 << RM_FLOAT32);
    const struct rm_array *colors = table_triples(task, bundle, "colors", NULL, 1 << RM_UINT8);
    size_t rows = vertices->shape.size[0];
    double origin[3] = {0};
    const float *positions = positions_of(task, vertices, origin);
    if (!positions)
        return NULL;
    gltf->views = json_array();
    gltf->accessors = json_array();
    gltf->attributes = json_object();
    add_array(gltf, NULL, triangles->data, triangles->shape.size[0]);
    json_t *accessor = add_array(gltf, "POSITION", positions, rows);
    gltf->failed |= json_object_set_new(accessor, "min", extreme(positions, rows, -1)) ||
                    json_object_set_new(accessor, "max", extreme(positions, rows, 1));
    if (normals)
        add_array(gltf, "NORMAL", normals->data, rows);
    if (colors)
        add_array(gltf, "COLOR_0", linear_colors(task, colors), rows);
    return json_pack("{s:[{s:[i]}], s:[{s:i, s:[fff]}], s:[{s:[{s:o, s:i}]}], s:o, s:o, s:[{s:I}]}",
                     "scenes", "nodes", 0, "nodes", "mesh", 0, "translation", origin[0], origin[1],
                     origin[2], "meshes", "primitives", "attributes", gltf->attributes, "indices",
                     0, "accessors", gltf->accessors, "bufferViews", gltf->views, "buffers",
                     "byteLength", (json_int_t)gltf->bytes);
}

static bool add_chunks(struct rm_task *task, struct rm_bytes text, const struct gltf *gltf,
                       struct api_pieces *out) {
    size_t padded = (text.size + 3) / 4 * 4, head = 20 + padded + (gltf->count ? 8 : 0);
    if (head + gltf->bytes > UINT32_MAX)
        return rm_fail(
            task, RM_TOO_LARGE,
            "the mesh is past the 4 GiB that a glb file holds; take it in parts, by bounds");
    uint32_t *words = rm_alloc(task, 28 + padded, 1);
    if (!words)
        return false;
    memcpy(words, (uint32_t[]){GLB_MAGIC, 2, head + gltf->bytes, padded, JSON_CHUNK}, 20);
    memset(mempcpy(words + 5, text.data, text.size), ' ', padded - text.size);
    memcpy(words + 5 + padded / 4, (uint32_t[]){gltf->bytes, BINARY_CHUNK}, 8);
    api_pieces_add(task, out, words, head);
    for (size_t i = 0; i < gltf->count; i++)
        api_pieces_add(task, out, gltf->arrays[i].data, gltf->arrays[i].size);
    return rm_ok(task);
}

bool glb_write(struct rm_task *task, const struct api_bundle *bundle, struct api_pieces *out) {
    const struct rm_array *vertices =
        table_triples(task, bundle, "vertices", NULL, 1 << RM_FLOAT32 | 1 << RM_FLOAT64);
    const struct rm_array *triangles =
        table_triples(task, bundle, "triangles", NULL, 1 << RM_INT32);
    if (!vertices || !triangles)
        return rm_fail_param(task, "outputs",
                             "a glb file needs the outputs vertices and triangles");
    struct gltf gltf = {0};
    /* No accessor may be empty, so an empty mesh is an empty scene. */
    json_t *document = triangles->shape.size[0]
                           ? describe_mesh(task, bundle, vertices, triangles, &gltf)
                           : json_pack("{s:[{}]}", "scenes");
    json_t *more = json_pack("{s:{s:s, s:s}, s:i}", "asset", "version", "2.0", "generator",
                             "raymill", "scene", 0);
    if (json_object_update_new(document, more) || gltf.failed)
        rm_fail(task, RM_FULL, "the server is out of memory for a glb file");
    struct rm_bytes text = api_json_bytes(task, document);
    json_decref(document);
    return rm_ok(task) && add_chunks(task, text, &gltf, out);
}
