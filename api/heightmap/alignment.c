#include "api/heightmap/alignment.h"

#define USUAL_REACH 64
#define NOT_MEASURED (-1) /* a stored deviation, since a stored list cannot hold null */

/* None has a fallback, so that a request without them keeps its digest. */
const struct api_param heightmap_alignment_params[] = {
    {.name = "align",
     .type = API_BOOLEAN,
     .help = "Measures the shift in x, y and z against the map, removes it, and gives a verdict."},
    {.name = "tilt", .type = API_BOOLEAN, .help = "Does what align does, and also removes a tilt."},
    {.name = "max_shift",
     .type = API_INTEGER,
     .unit = "cells",
     .min = 1,
     .max = 10000,
     .help = "The largest horizontal shift that align searches for. The default is 64."},
    {0},
};

const struct api_param heightmap_alignment_record_fields[] = {
    {.name = "shift", .type = API_NUMBERS, .min_count = 3, .max_count = 3},
    {.name = "tilt", .type = API_NUMBERS, .min_count = 2, .max_count = 2},
    {.name = "pivot", .type = API_NUMBERS, .min_count = 2, .max_count = 2},
    {.name = "uncertainty", .type = API_NUMBERS, .min_count = 3, .max_count = 5},
    {.name = "doubts", .type = API_INTEGER, .max = UINT32_MAX}, /* only where it was aligned */
    {0},
};

static const struct {
    enum rm_shift_doubt doubt;
    const char *words;
} reasons[] = {
    {RM_SHIFT_NO_OVERLAP,
     "it shares too few neighbouring cells with the map, so it was not aligned; first add an "
     "observation that overlaps it, or use larger cells for a sparse cloud"},
    {RM_SHIFT_OTHER_TERRAIN,
     "its terrain matches the map's at no shift, so it was not aligned; check its place, CRS and "
     "units, raise max_shift, or try tilt=true"},
    {RM_SHIFT_FLAT, "it shares no relief with the map that would fix x and y, so only z was "
                    "aligned; overlap sloping ground or buildings"},
    {RM_SHIFT_RIDGE, "the shared relief runs one way, so a shift along it cannot be seen and "
                     "stays; overlap slopes that face other ways"},
    {RM_SHIFT_RIVALLED, "the relief repeats, so other shifts fit as well and the least was taken; "
                        "overlap a unique feature, or lower max_shift"},
    {RM_SHIFT_IMPRECISE,
     "x and y are not fixed to within a cell; overlap more ground, or steeper ground"},
    {RM_SHIFT_PARTS_APART, "its parts are shifted differently, as by a turn, a scale or moving "
                           "ground; check its CRS and cell size, or add it in pieces"},
    {RM_SHIFT_PARTS_UNLIKE,
     "a part of it shows other terrain than the map; mask what has changed, or check its CRS"},
    {RM_SHIFT_PARTS_UNEVEN, "its parts lie at different heights against the map; try tilt=true, "
                            "check its unit of height, or mask what has changed"},
};

static bool wants_alignment(const json_t *params) {
    return api_boolean(params, "align") || api_boolean(params, "tilt");
}

static const char *verdict_of(unsigned doubts) {
    return doubts & RM_SHIFT_FAILURES ? "failed" : doubts ? "doubtful" : "good";
}

bool heightmap_align(struct api_job *job, const struct rm_heightmap *map, double median_difference,
                     struct rm_source *source, struct rm_observation *observation,
                     struct rm_coverage *coverage, struct heightmap_alignment *alignment) {
    struct rm_task *task = &job->task;
    struct rm_coregistration *found = &alignment->found;
    const struct rm_coregistering settings = {
        .thorough = wants_alignment(job->params),
        .tilts = api_boolean(job->params, "tilt"),
        .reach = (int)api_number_or(job->params, "max_shift", USUAL_REACH),
        .known = coverage->known};
    *alignment = (struct heightmap_alignment){0};
    if (!map->count) /* the first observation is what the others are aligned with */
        return true;
    if (!rm_coregister(task, map, observation, &settings, found))
        return false;
    bool failed = found->doubts & RM_SHIFT_FAILURES;
    alignment->measured = !failed || !isnan(median_difference);
    if (failed)
        found->shift[2] = median_difference;
    if (!settings.thorough)
        return true;
    for (size_t i = 0; i < RM_COUNT(reasons); i++)
        if (found->doubts & reasons[i].doubt)
            api_warn(job, "the observation's alignment %s: %s", failed ? "failed" : "is doubtful",
                     reasons[i].words);
    if (failed)
        return true;
    alignment->removed = true;
    rm_observation_retire(task, observation);
    bool placed = rm_observe_coregistered(task, &map->grid, source, found, observation, coverage);
    source->offset -= found->shift[2];
    return placed;
}

static json_t *stored_deviations(const struct rm_coregistration *found, bool tilts) {
    double values[5];
    for (size_t i = 0; i < RM_COUNT(values); i++) {
        double value = i < 3 ? found->shift_deviation[i] : found->tilt_deviation[i - 3];
        values[i] = isfinite(value) ? value : NOT_MEASURED;
    }
    return api_json_numbers(values, tilts ? 5 : 3);
}

void heightmap_record_alignment(const json_t *params, const struct heightmap_alignment *alignment,
                                json_t *record) {
    const struct rm_coregistration *found = &alignment->found;
    bool tilts = alignment->removed && api_boolean(params, "tilt");
    /* Adding 0 turns -0 into 0. */
    const double shift[3] = {found->shift[0] + 0.0, found->shift[1] + 0.0, found->shift[2] + 0.0};
    if (alignment->measured) {
        json_object_set_new(record, "shift", api_json_numbers(shift, 3));
        json_object_set_new(record, "uncertainty", stored_deviations(found, tilts));
    }
    if (tilts) {
        json_object_set_new(record, "tilt", api_json_numbers(found->tilt, 2));
        json_object_set_new(record, "pivot", api_json_numbers(found->pivot, 2));
    }
    if (wants_alignment(params) && (alignment->measured || found->doubts))
        json_object_set_new(record, "doubts", json_integer(found->doubts));
}

void heightmap_describe_alignment(json_t *description) {
    json_t *deviations = json_object_get(description, "uncertainty");
    for (size_t i = 0; i < json_array_size(deviations); i++)
        if (json_number_value(json_array_get(deviations, i)) < 0)
            json_array_set_new(deviations, i, json_null());
    json_object_update_missing_new(description, json_pack("{sn sn}", "shift", "uncertainty"));
    if (!api_has(description, "doubts"))
        return;
    unsigned doubts = (unsigned)api_integer(description, "doubts");
    json_t *words = json_array();
    for (size_t i = 0; i < RM_COUNT(reasons); i++)
        if (doubts & reasons[i].doubt)
            json_array_append_new(words, json_string(reasons[i].words));
    json_object_del(description, "doubts");
    json_object_update_new(description,
                           json_pack("{ss so}", "verdict", verdict_of(doubts), "reasons", words));
}
