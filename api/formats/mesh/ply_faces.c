/* The faces of a PLY file: ascii, or binary of either byte order. A polygon becomes a fan of
 * triangles. Where one that is not convex makes them overlap, their crossings cancel. */
#include "api/formats/cloud/cloud_source.h"
#include "api/formats/cloud/ply.h"
#include "api/formats/mesh/mesh.h"

#define MAX_PROPERTIES 256
#define MAX_ELEMENTS 32

enum role { X, Y, Z, CORNERS, OTHER };

struct property {
    enum role role;
    bool is_list;
    enum rm_dtype count_dtype, dtype;
};

struct element {
    bool is_vertex, is_face;
    size_t count, first_property, end_property;
};

struct ply {
    struct rm_task *task;
    struct mesh_file *mesh;
    struct reader reader;
    struct rm_bytes words; /* left on this line of an ascii file */
    enum ply_encoding encoding;
    struct element elements[MAX_ELEMENTS];
    struct property properties[MAX_PROPERTIES];
    size_t element_count, property_count;
    unsigned roles; /* a bit for each that the header has */
    size_t vertex_count;
    struct rm_vec3 *vertices; /* NULL in the pass that counts the triangles */
};

static bool add_element(struct ply *ply, struct rm_bytes line) {
    if (ply->element_count == MAX_ELEMENTS)
        return false;
    struct rm_bytes name = ply_word(&line);
    struct element *element = &ply->elements[ply->element_count++];
    *element = (struct element){text_is(name, "vertex") && !ply->vertex_count,
                                text_is(name, "face"), 0, ply->property_count, ply->property_count};
    if (!text_count(text_trim(line), &element->count))
        return false;
    ply->vertex_count = element->is_vertex ? element->count : ply->vertex_count;
    return true;
}

static enum role role_of(const struct element *element, bool is_list, struct rm_bytes name) {
    if (element->is_face && is_list)
        return text_is(name, "vertex_indices") || text_is(name, "vertex_index") ? CORNERS : OTHER;
    if (!element->is_vertex || is_list)
        return OTHER;
    return text_is(name, "x") ? X : text_is(name, "y") ? Y : text_is(name, "z") ? Z : OTHER;
}

static bool add_property(struct ply *ply, struct rm_bytes line) {
    if (!ply->element_count || ply->property_count == MAX_PROPERTIES)
        return false;
    struct element *element = &ply->elements[ply->element_count - 1];
    struct rm_bytes type = ply_word(&line);
    struct property property = {.is_list = text_is(type, "list")};
    if (property.is_list && !ply_find_dtype(ply_word(&line), &property.count_dtype))
        return false;
    if (!ply_find_dtype(property.is_list ? ply_word(&line) : type, &property.dtype))
        return false;
    property.role = role_of(element, property.is_list, text_trim(line));
    ply->roles |= element->count ? 1U << property.role : 0;
    ply->properties[ply->property_count++] = property;
    element->end_property++;
    return true;
}

static bool take_header_line(void *context, struct rm_bytes key, struct rm_bytes rest) {
    return text_is(key, "element") ? add_element(context, rest) : add_property(context, rest);
}

/* NaN past the file's end, or for a word that is no number. */
static double next_value(struct ply *ply, enum rm_dtype dtype) {
    double value = NAN;
    if (ply->encoding == PLY_ASCII) {
        struct rm_bytes word;
        while (!text_word(&ply->words, " \t", &word))
            if (!cloud_next_line(&ply->reader, &ply->words))
                return NAN;
        ply->reader.overrun |= !text_local_number(word, &value);
        return value;
    }
    uint8_t ordered[8];
    size_t size = rm_dtype_size(dtype);
    const uint8_t *stored = reader_take(&ply->reader, 1, size);
    for (size_t i = 0; stored && i < size; i++)
        ordered[i] = stored[ply->encoding == PLY_BIG_ENDIAN ? size - 1 - i : i];
    return stored ? rm_dtype_load(dtype, ordered) : value;
}

static bool read_face(struct ply *ply, enum rm_dtype dtype, size_t corners) {
    struct rm_triangles *triangles = &ply->mesh->triangles;
    struct rm_vec3 fan[3];
    for (size_t i = 0; i < corners; i++) {
        double index = next_value(ply, dtype);
        if (ply->reader.overrun)
            return true;
        if (!(index >= 0 && index < (double)ply->vertex_count))
            return rm_fail(ply->task, RM_INVALID, "a face of %s has vertex %g, and there are %zu",
                           ply->mesh->what, index, ply->vertex_count);
        if (ply->vertices) {
            fan[RM_MIN(i, 2)] = ply->vertices[(size_t)index];
            if (i >= 2) {
                memcpy(triangles->corners[triangles->count], fan, sizeof fan);
                fan[1] = fan[2];
            }
        }
        triangles->count += i >= 2;
    }
    return true;
}

/* `place` takes the values of X, Y and Z. */
static bool read_property(struct ply *ply, const struct property *property,
                          double place[OTHER + 1]) {
    if (!property->is_list) {
        place[property->role] = next_value(ply, property->dtype);
        return true;
    }
    double length = next_value(ply, property->count_dtype);
    ply->reader.overrun |= !(length >= 0 && length <= (double)ply->reader.bytes.size);
    size_t count = ply->reader.overrun ? 0 : (size_t)length;
    if (property->role == CORNERS)
        return read_face(ply, property->dtype, count);
    for (size_t i = 0; i < count && !ply->reader.overrun; i++)
        next_value(ply, property->dtype);
    return true;
}

/* Keeps the vertices in `kept`, unless it is NULL. */
static bool read_elements(struct ply *ply, struct rm_vec3 *kept) {
    ply->mesh->triangles.count = 0;
    for (size_t e = 0; e < ply->element_count; e++) {
        const struct element *element = &ply->elements[e];
        size_t count = element->first_property < element->end_property ? element->count : 0;
        for (size_t i = 0; i < count; i++) {
            double place[OTHER + 1] = {0};
            for (size_t p = element->first_property; p < element->end_property; p++)
                if (!read_property(ply, &ply->properties[p], place))
                    return false;
            if (ply->reader.overrun)
                return rm_fail(ply->task, RM_INVALID,
                               "%s is cut short or damaged, at %s %zu of the %zu in its header",
                               ply->mesh->what,
                               element->is_vertex ? "vertex"
                               : element->is_face ? "face"
                                                  : "element",
                               i + 1, count);
            if (kept && element->is_vertex)
                kept[i] = (struct rm_vec3){place[X], place[Y], place[Z]};
        }
    }
    return true;
}

bool read_ply_mesh(struct rm_task *task, struct rm_bytes bytes, struct mesh_file *mesh) {
    struct ply ply = {task, mesh, .reader = reader_of(bytes)};
    if (!ply_read_header(task, &ply.reader, &ply.encoding, take_header_line, &ply))
        return false;
    if (!(ply.roles >> CORNERS & 1))
        return rm_fail(task, RM_INVALID,
                       "%s has no faces with vertex_indices: is it a cloud of points?", mesh->what);
    if (~ply.roles & (1U << X | 1U << Y | 1U << Z))
        return rm_fail(task, RM_INVALID, "the vertices of %s need x, y and z", mesh->what);
    if (ply.vertex_count > RM_MIN(reader_left(&ply.reader), 3 * RM_SOLID_MAX_TRIANGLES))
        return rm_fail(task, RM_INVALID,
                       "%s declares %zu vertices: it is cut short, or past the limit of %zu",
                       mesh->what, ply.vertex_count, 3 * RM_SOLID_MAX_TRIANGLES);
    /* The first pass finds the vertices and counts the triangles, wherever each comes. */
    struct reader body = ply.reader;
    struct rm_vec3 *vertices = rm_alloc(task, ply.vertex_count, sizeof *vertices);
    if (!vertices || !read_elements(&ply, vertices) ||
        !mesh_reserve(task, mesh, mesh->triangles.count))
        return false;
    ply.reader = body;
    ply.words.size = 0;
    ply.vertices = vertices;
    return read_elements(&ply, NULL);
}
