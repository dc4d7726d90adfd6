#include "api/drr/findings.h"

#include "api/drr/drr.h"

#define PROVING_AGREEMENT 0.9

/* A view that came as K keeps that form, with P beside it. */
static json_t *corrected_view(const struct api_job *job, size_t index, const struct rm_view *view,
                              const struct rm_mat4 *world_from_volume) {
    const json_t *given = json_array_get(json_object_get(job->params, "views"), index);
    json_t *corrected = api_has(given, "K") ? json_deep_copy(given) : json_object();
    if (api_has(given, "K")) {
        struct rm_mat4 motion = drr_frame_motion(job->params, world_from_volume);
        struct rm_mat4 before = api_matrix(json_object_get(given, "camera_from_world"));
        struct rm_mat4 after = rm_mat4_multiply(&before, &motion);
        double K[9];
        api_numbers(given, "K", K, 9);
        json_object_set_new(corrected, "K",
                            json_pack("[ooo]", api_json_numbers(K, 3), api_json_numbers(K + 3, 3),
                                      api_json_numbers(K + 6, 3)));
        json_object_set_new(corrected, "camera_from_world", api_json_matrix(&after, 4));
    } else if (isfinite(view->sid)) {
        json_object_set_new(corrected, "sid", json_real(view->sid));
    }
    struct rm_view moved = rm_view_moved(view, world_from_volume);
    json_object_set_new(corrected, "P", drr_json_projection(job->params, &moved));
    return corrected;
}

/* One direction of view trades a wrong scale for depth. Two cannot, so a close match proves it. */
static uint32_t assumed_views(const struct drr_xrays *xrays, const struct rm_registration *result) {
    bool is_proved =
        result->judgement.verdict == RM_POSE_GOOD && !result->found.spread.depth_is_weak;
    uint32_t views = 0;
    for (size_t i = 0; i < xrays->views; i++) {
        views |= (uint32_t)xrays->is_assumed[i] << i;
        is_proved &= result->found.agreements[i].share >= PROVING_AGREEMENT;
    }
    return is_proved ? 0 : views;
}

/* The search's own verdict, lowered where a view's geometry was only assumed. */
static enum rm_pose_verdict verdict_of(const struct drr_xrays *xrays,
                                       const struct rm_registration *result) {
    return RM_MIN(result->judgement.verdict,
                  assumed_views(xrays, result) ? RM_POSE_DOUBTFUL : RM_POSE_GOOD);
}

/* "view 1", or "views 0, 2 and 3". */
static const char *views_text(struct rm_task *task, uint32_t views) {
    const char *text =
        rm_format(task, "view%s %d", views & (views - 1) ? "s" : "", __builtin_ctz(views));
    while (text && (views &= views - 1))
        text = rm_format(task, "%s%s %d", text, views & (views - 1) ? "," : " and",
                         __builtin_ctz(views));
    return text ? text : "";
}

#define ADD_REASON(...) json_array_append_new(reasons, json_sprintf(__VA_ARGS__))

/* True if a mistake in the request is the known cause. */
static bool name_mistake(struct rm_task *task, const struct rm_registration *result,
                         json_t *reasons) {
    if (result->judgement.is_unseen)
        ADD_REASON("the volume is not in these views: check them, frame and initial");
    else if (result->mistake.mirrored)
        ADD_REASON("the X-ray of %s fits better mirrored: flip it from left to right, or check "
                   "which side the view is from",
                   views_text(task, result->mistake.mirrored));
    else if (result->mistake.swapped)
        ADD_REASON("the X-rays of %s fit better swapped: send the images in the order of views",
                   views_text(task, result->mistake.swapped));
    else if (result->mistake.inverted)
        ADD_REASON("the X-ray of %s fits better with dark and light exchanged: check quantity, "
                   "which is transmission where bone is dark",
                   views_text(task, result->mistake.inverted));
    return json_array_size(reasons) > 0;
}

static void name_doubts(struct rm_task *task, const struct drr_xrays *xrays,
                        const struct rm_registration *result, json_t *reasons) {
    const struct rm_judgement *judgement = &result->judgement;
    if (judgement->unmatched == (1U << xrays->views) - 1)
        ADD_REASON("the match is poor: few of the volume's edges lie on the X-ray's. Check the "
                   "patient and the geometry, and give initial, landmarks or a wider search");
    else if (judgement->unmatched)
        ADD_REASON("the match is poor in %s, which does not match the pose that the rest give: "
                   "check that image and its geometry, and that the body has not moved. If the "
                   "start may be far off, give initial or landmarks",
                   views_text(task, judgement->unmatched));
    if (judgement->has_rival && judgement->verdict != RM_POSE_FAILED)
        ADD_REASON("another pose, %.3g mm away, fits %.0f%% as well: add a view, or give initial "
                   "with a narrower search",
                   result->found.rival_mm, 100 * fmin(result->found.rival_share, 1));
    if (judgement->shows_little)
        ADD_REASON("the X-rays show too few pixels or voxels of the body to check the match: check "
                   "pixel, or register more of the volume");
    if (judgement->is_loose && judgement->verdict != RM_POSE_FAILED)
        ADD_REASON("some motion hardly changes the X-rays, as that of a shaft along or about its "
                   "axis: see uncertainty, and add a view or more of the volume");
}

static json_t *reasons_of(struct rm_task *task, const struct drr_xrays *xrays,
                          const struct rm_registration *result) {
    json_t *reasons = json_array();
    if (!name_mistake(task, result, reasons))
        name_doubts(task, xrays, result, reasons);
    if (assumed_views(xrays, result))
        ADD_REASON("the scale of %s is a guess, so the pose is too: give pixel, sid and sod",
                   views_text(task, assumed_views(xrays, result)));
    if (result->found.spread.depth_is_weak && result->judgement.verdict != RM_POSE_FAILED)
        ADD_REASON("depth is weak, since one direction of view holds it only by magnification: see "
                   "uncertainty, and add a view from another side");
    return reasons;
}

static json_t *uncertainty_of(const json_t *params, const struct rm_registration *result) {
    const struct rm_search_result *found = &result->found;
    struct rm_vec3 center =
        drr_frame_point(params, rm_mat4_point(&found->pose, found->extent.center));
    return json_pack("{so so so}", "translation_mm", api_json_numbers(found->spread.shift_mm, 3),
                     "rotation_degrees", api_json_numbers(found->spread.rotation_degrees, 3),
                     "center", api_json_numbers((double[]){center.x, center.y, center.z}, 3));
}

static json_t *rival_of(const struct rm_search_result *found) {
    return found->rival_share > 0
               ? json_pack("{so so}", "share", api_json_number(found->rival_share), "distance_mm",
                           api_json_number(found->rival_mm))
               : json_null();
}

json_t *drr_describe_registration(struct api_job *job, const struct drr_xrays *xrays,
                                  const struct rm_registration *result) {
    const struct rm_mat4 *pose = &result->found.pose;
    json_t *views = json_array(), *quantities = json_array();
    double scores[RM_REGISTER_MAX_VIEWS], agreements[RM_REGISTER_MAX_VIEWS], score = 0;
    for (size_t i = 0; i < xrays->views; i++) {
        json_array_append_new(views, corrected_view(job, i, &xrays->xrays[i].view, pose));
        json_array_append_new(
            quantities,
            json_string(result->shows_attenuation >> i & 1 ? "attenuation" : "transmission"));
        scores[i] = result->scores[i];
        score += scores[i] / (double)xrays->views;
        agreements[i] = result->found.agreements[i].share;
    }
    struct rm_mat4 motion = drr_frame_motion(job->params, pose);
    enum rm_pose_verdict verdict = verdict_of(xrays, result);
    return json_pack(
        "{ss so sb so so so so so so so so so sI sI}", "verdict", rm_verdict_name(verdict),
        "reasons", reasons_of(&job->task, xrays, result), "converged", verdict == RM_POSE_GOOD,
        "world_from_volume", api_json_matrix(&motion, 4), "uncertainty",
        uncertainty_of(job->params, result), "agreement",
        api_json_numbers(agreements, xrays->views), "rival", rival_of(&result->found), "quantities",
        quantities, "masked", api_json_numbers(result->masked_shares, xrays->views), "views", views,
        "score", api_json_number(score), "scores", api_json_numbers(scores, xrays->views),
        "iterations", (json_int_t)result->iterations, "renders", (json_int_t)result->renders);
}
