#include "api/core/text.h"
#include "api/drr/realism/realism.h"

#define MAX_PARTS 32

static const struct api_param share_item = {.type = API_NUMBER, .min = 0, .max = 1e9};

const struct api_param drr_material_fields[] = {
    {"name", API_STRING,
     .help = "The name of a built-in material, or an element's name or symbol."},
    {"mixture", API_MAP, .item = &share_item, .min_count = 1, .max_count = MAX_PARTS,
     .help = "In place of `name`: several such names, each with its share of the mass. The shares "
             "need not add up to 1."},
    {"density", API_NUMBER, "g/cm3", .min = 0, .max = 30,
     .help = "The density. By default, a named material has its usual density, and the parts of a "
             "mixture keep their volumes."},
    {0},
};

bool drr_find_material(struct rm_task *task, const char *name, const char *param,
                       struct rm_material *material) {
    if (rm_material_find(name, material))
        return true;
    struct api_suggestion suggestion = {.word = name};
    for (const char *const *known = rm_material_names; *known; known++)
        api_suggest(&suggestion, *known);
    for (size_t i = 0; i < RM_SUBSTANCES; i++)
        api_suggest(&suggestion, rm_substances[i].name);
    return rm_fail_param(task, param, "'%s' has the unknown material '%.64s'; did you mean '%s'?",
                         param, name, suggestion.best);
}

static bool read_mixture(struct rm_task *task, json_t *mixture, const char *param,
                         struct rm_material *material) {
    struct rm_material parts[MAX_PARTS];
    double shares[MAX_PARTS], total = 0;
    size_t count = 0;
    const char *name;
    json_t *share;
    json_object_foreach(mixture, name, share) {
        total += shares[count] = json_number_value(share);
        if (!drr_find_material(task, name, param, &parts[count++]))
            return false;
    }
    if (total == 0)
        return rm_fail_param(task, param, "the shares of the mixture in '%s' are all zero", param);
    *material = rm_material_mix(parts, shares, count);
    return true;
}

static bool read_material(struct rm_task *task, const json_t *given, const char *param,
                          struct rm_material *material) {
    const char *name = json_is_string(given) ? json_string_value(given) : api_string(given, "name");
    json_t *mixture = json_object_get(given, "mixture");
    if (!name == !mixture)
        return rm_fail_param(task, param, "'%s' needs a name or a mixture, but not both", param);
    if (!(name ? drr_find_material(task, name, param, material)
               : read_mixture(task, mixture, param, material)))
        return false;
    material->density = api_number_or(given, "density", material->density);
    return true;
}

static bool are_alike(const struct rm_material *a, const struct rm_material *b) {
    size_t same = 0;
    while (same < RM_SUBSTANCES && a->shares[same] == b->shares[same])
        same++;
    return same == RM_SUBSTANCES && a->density == b->density;
}

bool drr_add_material(struct rm_task *task, const json_t *given, const char *param,
                      struct rm_matter *matter, size_t *index) {
    struct rm_material material;
    if (!rm_ok(task) || !read_material(task, given, param, &material))
        return false;
    for (*index = 0; *index < matter->material_count; ++*index)
        if (are_alike(&matter->materials[*index], &material))
            return true;
    if (*index == REALISM_MAX_MATERIALS)
        return rm_fail_param(task, param,
                             "a request may have %d different materials, and '%s' is one more",
                             REALISM_MAX_MATERIALS, param);
    matter->materials[matter->material_count++] = material;
    return true;
}
