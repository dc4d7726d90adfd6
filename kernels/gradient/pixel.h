/* A pixel's value, and its derivative for any small change of its view. */
#include "kernels/gradient/sums.h"
#include "kernels/gradient/types.h"

/* An integral, and its derivatives by its ray's start and span along the volume's axes. */
struct response {
    floats value, start[3], span[3];
};

/* A ray's axes are renamed and mirrored. This takes a component along one of them to the volume's
 * axis of that stride. */
INLINE floats along_stride(struct axis axis, floats part, int stride) {
    return axis.stride == stride ? part : axis.stride == -stride ? -part : 0;
}

INLINE void add_along(floats *vector, const struct drr_layout *layout, struct ray ray, floats x,
                      floats y, floats z, ints counts) {
#pragma unroll
    for (int i = 0; i < 3; i++) {
        int stride = layout->stride[i];
        vector[i] += counts ? along_stride(ray.x, x, stride) + along_stride(ray.y, y, stride) +
                                  along_stride(ray.z, z, stride)
                            : 0;
    }
}

/* Adds a share of one walk's sums, as if the ray's length stayed the same. Moving the ray along x
 * is moving it sideways by its slopes, and moving its ends. */
INLINE void add_walk(struct response *response, const struct drr_layout *layout, struct ray ray,
                     struct sums sums, floats share, ints counts) {
    floats per_slab = 1 / ray.x.span, mm = share * slab_mm(ray);
    floats y_slope = ray.y.span * per_slab, z_slope = ray.z.span * per_slab;
    response->value += counts ? mm * sums.total : 0;
    add_along(response->start, layout, ray,
              mm * (sums.at_end - sums.at_start - y_slope * sums.y.shift - z_slope * sums.z.shift),
              mm * sums.y.shift, mm * sums.z.shift, counts);
    add_along(response->span, layout, ray,
              mm * (sums.at_end -
                    (sums.total + y_slope * sums.y.tilt + z_slope * sums.z.tilt) * per_slab),
              mm * sums.y.tilt * per_slab, mm * sums.z.tilt * per_slab, counts);
}

/* The walks' shares follow the ray's direction too. */
INLINE void add_linear(struct response *response, const struct medium *medium,
                       const struct drr_layout *layout, struct ray ray, struct stretch matter,
                       floats share, ints wanted) {
    floats blend = 0, led_by_y = 0, led_by_z = 0;
#pragma unroll 1
    for (int axis = 0; axis < 3; axis++) {
        struct lead lead = lead_of(ray, axis);
        ints counts = wanted && lead.share > 0;
        if (!any_lane(counts))
            continue;
        struct sums sums = linear_sums(medium, lead.ray, matter, counts);
        add_walk(response, layout, lead.ray, sums, share * lead.share, counts);
        floats integral = counts ? sums.total * slab_mm(lead.ray) : 0;
        blend += lead.share * integral;
        led_by_y = axis == 1 ? integral : led_by_y;
        led_by_z = axis == 2 ? integral : led_by_z;
    }
    floats y_claim = claim_of(ray, ray.y), z_claim = claim_of(ray, ray.z);
    floats rate = share / (LEAD_BAND * ray.x.span * (1 + y_claim + z_claim));
    floats y = y_claim > 0 ? rate * (led_by_y - blend) : 0;
    floats z = z_claim > 0 ? rate * (led_by_z - blend) : 0;
    add_along(response->span, layout, ray, -(y * ray.y.span + z * ray.z.span) / ray.x.span, y, z,
              wanted);
}

/* A pixel changes by the dot product of `by_field` with a field (types.h). */
struct pixel {
    floats value, by_field[GRADIENT_FIELD];
    ints hits;
};

struct scene {
    struct medium medium;
    bool linear;
    const struct drr_layout *layout;
    const struct drr_rays *rays;
    const struct drr_exposure *exposure;
};

INLINE floats from_centre(struct axis axis) {
    return axis.start - (axis.low + axis.high) / 2;
}

INLINE struct pixel pixel_of(const struct scene *scene, struct response response, struct ray ray,
                             ints hits) {
    floats start[3] = {(floats)0}, span[3] = {(floats)0}, mm[3], squared_mm = 0;
    add_along(start, scene->layout, ray, from_centre(ray.x), from_centre(ray.y), from_centre(ray.z),
              hits);
    add_along(span, scene->layout, ray, ray.x.span, ray.y.span, ray.z.span, hits);
    const float *to_mm = scene->layout->mm_from_voxel;
#pragma unroll
    for (int i = 0; i < 3; i++) {
        mm[i] = to_mm[3 * i] * span[0] + to_mm[3 * i + 1] * span[1] + to_mm[3 * i + 2] * span[2];
        squared_mm += mm[i] * mm[i];
    }
    float unit = scene->exposure->mu_per_hu * sum_unit(&scene->medium);
    struct pixel pixel = {response.value * unit, .hits = hits};
    floats scale = unit;
    if (scene->exposure->quantity == DRR_TRANSMISSION) {
        pixel.value = exp(-pixel.value);
        scale *= -pixel.value;
    }
    floats by_length = response.value / greater(squared_mm, 1e-30f);
#pragma unroll
    for (int i = 0; i < 3; i++) {
        floats by_start = scale * response.start[i];
        floats by_span =
            scale * (response.span[i] +
                     by_length * (to_mm[i] * mm[0] + to_mm[3 + i] * mm[1] + to_mm[6 + i] * mm[2]));
#pragma unroll
        for (int j = 0; j < 3; j++)
            pixel.by_field[4 * i + j] = by_start * start[j] + by_span * span[j];
        pixel.by_field[4 * i + 3] = by_start;
    }
    return pixel;
}

INLINE struct pixel differentiate(const struct scene *scene, ints u, ints v, ints wanted) {
    struct stretch matter = stretch_in_hull(&scene->exposure->matter, scene->rays, u, v);
    struct ray ray = ray_of(scene->rays, scene->layout, u, v);
    struct sides sides = sides_of(ray);
    struct response response = {(floats)0};
#if RM_GPU
    /* The usual ray stays out of the loop below, which would hold on to many registers. */
    if (sides.count == 1 && !scene->linear) {
        if (ray.z.span > ray.y.span)
            ray = (struct ray){ray.x, ray.z, ray.y, ray.length_mm};
        bool meets = stretch_of(ray, wanted).hits;
        struct stretch stretch = widened_stretch(ray, matter, meets);
        if (!stretch.hits || passes_through(stretch)) {
            if (stretch.hits)
                add_walk(&response, scene->layout, ray,
                         sums_of_jumps(jumps_along_blocks(&scene->medium, ray, stretch), ray), 1,
                         true);
            return pixel_of(scene, response, ray, meets);
        }
    }
#endif
    ints hits = 0;
#pragma unroll 1
    for (int side = 0; any_lane(side < sides.count); side++) {
        move_to_side(&ray, sides, side);
        ints meets = stretch_of(ray, wanted && side < sides.count).hits;
        floats share = 1 / to_floats(sides.count);
        hits |= meets;
        if (!any_lane(meets))
            continue;
        if (scene->linear)
            add_linear(&response, &scene->medium, scene->layout, ray, matter, share, meets);
        else
            add_walk(&response, scene->layout, ray, exact_sums(&scene->medium, ray, matter, meets),
                     share, meets);
    }
    return pixel_of(scene, response, ray, hits);
}
