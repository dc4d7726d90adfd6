/* The keys that calibration tools use, and the item that each one gives. */
#include "api/formats/calibration/calibration.h"

#include <string.h>
#include <strings.h>

#define COUNTS(...) ((const size_t[]){__VA_ARGS__, 0})
#define SCALAR COUNTS(1), "one number"

/* A key among `names` must have a value that fits. One among `vague_names` is also used for other
 * things, so it counts only if its value fits and no other key gives the item. */
static const struct rule {
    enum calibration_item item;
    const size_t *counts;
    const char *due;
    const char *names, *vague_names;
} rules[] = {
    {CALIBRATION_WIDTH, SCALAR, "image_width width cam_width img_dist_w", "img_width width_px"},
    {CALIBRATION_HEIGHT, SCALAR, "image_height height cam_height img_dist_h",
     "img_height height_px"},
    {CALIBRATION_SIZE, COUNTS(2), "2 numbers", "image_size",
     "resolution camera_resolution img_size"},
    {CALIBRATION_BINNING_X, SCALAR, "binning_x", NULL},
    {CALIBRATION_BINNING_Y, SCALAR, "binning_y", NULL},
    {CALIBRATION_SCALE, SCALAR, NULL, "scale"},

    {CALIBRATION_K, COUNTS(9), "9 numbers", "camera_matrix CameraMat K cam_K cam2img",
     "intrinsic intrinsics camera_intrinsic camera_intrinsics intrinsic_matrix cam_matrix mtx"},
    {CALIBRATION_INTRINSICS, COUNTS(2, 4, 5, 6), "4, 5 or 6 numbers", "intrinsics", "intrinsic"},
    {CALIBRATION_FX, SCALAR, "fx cam_fx gamma1", "fu mu"},
    {CALIBRATION_FY, SCALAR, "fy cam_fy gamma2", "fv mv"},
    {CALIBRATION_CX, SCALAR, "cx cam_cx", "cu u0 ppx"},
    {CALIBRATION_CY, SCALAR, "cy cam_cy", "cv v0 ppy"},
    {CALIBRATION_SKEW, SCALAR, NULL, "skew cam_skew"},
    {CALIBRATION_ROS_P, COUNTS(12), "12 numbers", "projection_matrix P", "projection"},
    {CALIBRATION_KITTI_P, COUNTS(12), "12 numbers", NULL, "intrinsic"},

    {CALIBRATION_LENS_MODEL, COUNTS(1), "one word",
     "distortion_model DistModel model cam_model model_type",
     "camera_model camera_type distortion_type lens_model projection_model type"},
    {CALIBRATION_FISHEYE_FLAG, SCALAR, NULL, "fisheye_model fisheye is_fisheye use_fisheye"},
    {CALIBRATION_DEPTH_MEASURE, COUNTS(1), "one word", NULL, "depth_measure"},
    {CALIBRATION_XI, SCALAR, NULL, "xi"},
    {CALIBRATION_ALPHA, SCALAR, NULL, "alpha"},
    {CALIBRATION_BETA, SCALAR, NULL, "beta"},
    {CALIBRATION_DISTORTION, COUNTS(1, 4, 5, 8, 12, 14), "4, 5, 8, 12 or 14 numbers",
     "distortion_coefficients DistCoeff D distortion dist_coeffs distortion_coeffs "
     "distortion_coeff dist_coefs dist_coef dist_coefficients cam_dist camera_dist_coeffs",
     "dist coeffs distortion_parameters distortion_params distortion_matrix distortion_vector "
     "distortion_coefs distortion_coefficient camera_distortion extra_params"},
    {CALIBRATION_K1, SCALAR, "cam_d0", "k1"},
    {CALIBRATION_K2, SCALAR, "cam_d1", "k2"},
    {CALIBRATION_P1, SCALAR, "cam_d2", "p1"},
    {CALIBRATION_P2, SCALAR, "cam_d3", "p2"},
    {CALIBRATION_K3, SCALAR, "cam_d4", "k3"},
    {CALIBRATION_K4, SCALAR, NULL, "k4"},
    {CALIBRATION_K5, SCALAR, NULL, "k5"},
    {CALIBRATION_K6, SCALAR, NULL, "k6"},

    {CALIBRATION_CAMERA_FROM_LIDAR, COUNTS(12, 16), "12 or 16 numbers",
     "Tr_velo_to_cam Tr_velo_cam Tr T", "extrinsic ExtrinsicMat"},
    {CALIBRATION_CAMERA_FROM_LIDAR, COUNTS(7, 12, 16), "7, 12 or 16 numbers",
     "camera_from_lidar T_cam_lidar T_camera_lidar lidar2cam lidar_to_camera "
     "T_cam_lidar_t_xyz_q_xyzw",
     NULL},
    {CALIBRATION_LIDAR_FROM_CAMERA, COUNTS(7, 12, 16), "7, 12 or 16 numbers",
     "CameraExtrinsicMat lidar_from_camera T_lidar_cam T_lidar_camera camera_to_lidar", NULL},
    {CALIBRATION_ROTATION, COUNTS(9), "9 numbers", "Rcl", NULL},
    {CALIBRATION_TRANSLATION, COUNTS(3), "3 numbers", "Pcl T Tr", NULL},
    {CALIBRATION_CAMERA_FROM_REFERENCE, COUNTS(9, 12, 16), "16 numbers", NULL, "rect"},
    {CALIBRATION_RECTIFICATION, COUNTS(9), "9 numbers", "rectification_matrix R R0_rect R_rect",
     "rectification"},
};

/* These cannot mean anything else, so they count in any section of a file. */
static const char anywhere[] = "Rcl Pcl camera_from_lidar lidar_from_camera T_cam_lidar "
                               "T_camera_lidar T_lidar_cam T_lidar_camera";

static const char groups[] = "param projection_parameters distortion_parameters mirror_parameters "
                             "intrinsic intrinsics camera_matrix distortion "
                             "distortion_coefficients image_size resolution";

static const char remarks[] =
    /* ROS */
    "camera_name header frame_id do_rectify "
    /* OpenCV's samples, and Autoware */
    "calibration_time calibration_date nr_of_frames nframes frames_count board_width board_height "
    "square_size marker_size fix_aspect_ratio aspect_ratio flags flagValue avg_reprojection_error "
    "rms "
    "reprojection_error per_view_reprojection_errors extrinsic_parameters image_points grid_points "
    "camera_matrix_std_dev dist_coeffs_std_dev used_imgs rvecs tvecs "
    /* KITTI */
    "calib_time corner_dist delta_f delta_c Tr_imu_to_velo Tr_imu_velo Tr_cam_to_road sensor_type "
    /* Kalibr */
    "rostopic cam_overlaps timeshift_cam_imu "
    /* OpenCalib, and the infos that are made of nuScenes */
    "sensor_name target_sensor_name device_type param_type time_lag token timestamp img_path "
    "sample_data_token cam2ego ego2global lidar_points "
    /* Koide's */
    "meta init_T_lidar_camera init_T_lidar_camera_auto "
    /* raymill's answers */
    "name label durable version bytes warnings points points_in_image filled_pixels min_row "
    "max_row "
    "dropped verdict reasons uncertainty comment description";

static const char *const model_words[] = {
    [CALIBRATION_PINHOLE] = "pinhole perspective",
    [CALIBRATION_UNIFIED] = "omni mei omnidirectional unified",
    [CALIBRATION_OMNIDIR] = "omnidir",
    [CALIBRATION_EXTENDED_UNIFIED] = "eucm",
    [CALIBRATION_DOUBLE_SPHERE] = "ds double_sphere",
    [CALIBRATION_EQUIRECTANGULAR] = "equirectangular",
    [CALIBRATION_SPHERICAL] = "spherical",
    [CALIBRATION_ORTHOGRAPHIC] = "orthographic",
    [CALIBRATION_NO_LENS] = "none",
    [CALIBRATION_PLUMB_BOB] = "plumb_bob radtan radial-tangential opencv",
    [CALIBRATION_RATIONAL] = "rational_polynomial",
    [CALIBRATION_EQUIDISTANT] = ("equidistant equi fisheye kannala_brandt KannalaBrandt8 kb4 "
                                 "EquidistantCamera opencv_fisheye"),
    [CALIBRATION_FOV] = "fov atan",
};

static enum calibration_model model_named(const char *word) {
    for (size_t model = 0; word && model < RM_COUNT(model_words); model++)
        if (key_is_among(word, model_words[model]))
            return model;
    return CALIBRATION_UNKNOWN_MODEL;
}

/* ORB-SLAM writes Camera.fx for fx. */
static const char *without_prefix(const char *key) {
    const char *dot = strchr(key, '.');
    return dot && (!strncasecmp(key, "Camera.", 7) || !strncasecmp(key, "Camera1.", 8)) ? dot + 1
                                                                                        : key;
}

/* Words become numbers here. */
static bool fits(const struct rule *rule, bool is_vague, struct entry_value *value) {
    const size_t *count = rule->counts;
    while (*count && *count != value->count)
        count++;
    const char *word = value->word;
    if (!*count)
        return false;
    switch (rule->item) {
    case CALIBRATION_LENS_MODEL:
        value->numbers[0] = model_named(word);
        return !is_vague || model_named(word);
    case CALIBRATION_DEPTH_MEASURE:
        return word && key_is_among(word, "z range");
    case CALIBRATION_FISHEYE_FLAG:
        value->numbers[0] = word ? key_is(word, "true") : value->numbers[0];
        return !word || key_is_among(word, "true false");
    default:
        return !word;
    }
}

struct match {
    const struct rule *rule; /* NULL if the key is unknown, or is vague and does not fit */
    bool is_vague, fits;
    struct entry_value value;
};

static struct match match_of(struct entry *entry) {
    struct match match = {0};
    bool is_lens_list = key_is(entry->parent->key, "distortion") &&
                        key_is_among(entry->key, "parameters coefficients");
    const char *key = is_lens_list ? "distortion" : without_prefix(entry->key);
    if (!key[0] || entry->is_understood)
        return match;
    for (const struct rule *rule = rules; rule < rules + RM_COUNT(rules); rule++) {
        bool is_vague = !key_is_among(key, rule->names);
        if (is_vague && !key_is_among(key, rule->vague_names))
            continue;
        struct entry_value value = entry_value(entry);
        if (fits(rule, is_vague, &value))
            return (struct match){rule, is_vague, true, value};
        if (!is_vague && !match.rule)
            match = (struct match){.rule = rule, .value = entry_value(entry)};
    }
    return match;
}

bool calibration_is_group(const struct entry *entry) {
    return entry_is_section(entry) && key_is_among(entry->key, groups);
}

enum calibration_sign calibration_sign_of(struct entry *entry) {
    struct match match = match_of(entry);
    if (!match.rule || (!match.fits && match.value.count < 2))
        return CALIBRATION_NO_SIGN;
    switch (match.rule->item) {
    case CALIBRATION_K:
    case CALIBRATION_INTRINSICS:
    case CALIBRATION_ROS_P:
    case CALIBRATION_KITTI_P:
        return match.fits || strlen(entry->key) > 1 ? CALIBRATION_INTRINSIC_SIGN
                                                    : CALIBRATION_NO_SIGN;
    case CALIBRATION_CX:
        return CALIBRATION_INTRINSIC_SIGN;
    case CALIBRATION_LENS_MODEL:
        return model_named(match.value.word) ? CALIBRATION_WEAK_SIGN : CALIBRATION_NO_SIGN;
    default:
        return key_is_among(entry->key, anywhere) ? CALIBRATION_WEAK_SIGN : CALIBRATION_NO_SIGN;
    }
}

bool calibration_knows(const char *key) {
    for (size_t i = 0; i < RM_COUNT(rules); i++)
        if (key_is_among(key, rules[i].names) || key_is_among(key, rules[i].vague_names))
            return true;
    return kitti_knows(key);
}

bool calibration_is_remark(const char *key) {
    return key_is_among(key, remarks);
}

/* One pass over a section. What an earlier pass has set stays. */
struct pass {
    struct calibration_file *file;
    bool takes_vague, is_elsewhere;
    bool is_set_here[CALIBRATION_ITEMS];
};

static bool take_roi(struct calibration_file *file, struct entry *roi) {
    static const char *const keys[] = {"x_offset", "y_offset", "width", "height"};
    struct entry_value window = {roi, .count = RM_COUNT(keys)};
    for (size_t i = 0; i < RM_COUNT(keys); i++) {
        struct entry_value value = entry_value(entry_child(roi, keys[i]));
        if (value.entry && !calibration_check(file->entries.task, &value, 1))
            return false;
        window.numbers[i] = value.numbers[0];
    }
    return calibration_put(file, CALIBRATION_ROI, window);
}

static bool take_entry(struct pass *pass, struct entry *entry) {
    struct match match = match_of(entry);
    if (!match.rule || match.is_vague != pass->takes_vague)
        return true;
    enum calibration_item item = match.rule->item;
    if (!match.value.count && !entry_is_section(entry) &&
        (item == CALIBRATION_DISTORTION || item == CALIBRATION_LENS_MODEL)) {
        entry_understand(entry);
        return true;
    }
    if (!match.fits)
        return entry_is_section(entry) ||
               calibration_refuse(pass->file->entries.task, &match.value, match.rule->due);
    if (item == CALIBRATION_LENS_MODEL && match.value.numbers[0] != CALIBRATION_UNKNOWN_MODEL &&
        match.value.numbers[0] < CALIBRATION_NO_LENS)
        item = CALIBRATION_CAMERA_MODEL;
    const struct entry_value *earlier = &pass->file->items[item];
    if (match.is_vague && item == CALIBRATION_CAMERA_FROM_LIDAR &&
        pass->file->items[CALIBRATION_LIDAR_FROM_CAMERA].count)
        return true;
    /* The same key twice must agree, however vague it is. */
    bool must_agree =
        pass->is_set_here[item] && (!match.is_vague || key_is(entry->key, earlier->entry->key));
    if (earlier->count && !must_agree && !entry_values_agree(earlier, &match.value))
        return true;
    pass->is_set_here[item] = true;
    return calibration_put(pass->file, item, match.value);
}

static bool take_section(struct pass *pass, struct entry *section) {
    bool taken = true;
    for (struct entry *entry = section->first; entry && taken; entry = entry->next) {
        if (entry->is_understood)
            continue;
        if (pass->is_elsewhere)
            taken = key_is_among(entry->key, anywhere) ? take_entry(pass, entry)
                                                       : take_section(pass, entry);
        else if (key_is(entry->key, "roi") && entry_child(entry, "x_offset"))
            taken = take_roi(pass->file, entry);
        else
            taken =
                calibration_is_group(entry) ? take_section(pass, entry) : take_entry(pass, entry);
    }
    return taken;
}

/* The camera's own section goes first, then those around it, and then the rest of the file. */
bool calibration_take_keys(struct calibration_file *file) {
    struct entry *root = &file->entries.root;
    if (root->is_understood)
        return true;
    for (struct entry *section = file->camera ? file->camera : root; section;
         section = section->parent)
        if (!take_section(&(struct pass){.file = file}, section) ||
            !take_section(&(struct pass){file, .takes_vague = true}, section))
            return false;
    return take_section(&(struct pass){file, .is_elsewhere = true}, root);
}
