/* What calibration files say, in the same terms for every tool that writes them.
 *
 * A format's reader knows only a syntax, and gives a file's entries. The layouts that need more
 * than a table of keys then take theirs, and keys.c takes the rest. All fill items, which
 * camera_fields.c turns into a camera. The files add up, so the intrinsics and the extrinsic may
 * come in separate ones. */
#ifndef API_CALIBRATION_H
#define API_CALIBRATION_H

#include "api/core/job.h"
#include "api/formats/calibration/entries.h"

#define CALIBRATION_MAX_BYTES RM_MIB
#define CALIBRATION_MAX_TABLE_BYTES (4 * RM_MIB) /* of a JSON list, as all of nuScenes' is */
#define CALIBRATION_MAX_FILES 8
#define CALIBRATION_MAX_CAMERAS 256                 /* in one file */
#define CALIBRATION_BARE_POSE "a 3x4 or 4x4 matrix" /* the key of one that has none */

enum calibration_item {
    CALIBRATION_WIDTH,
    CALIBRATION_HEIGHT,
    CALIBRATION_SIZE, /* width, height */
    CALIBRATION_BINNING_X,
    CALIBRATION_BINNING_Y,
    CALIBRATION_ROI, /* x, y, width, height */
    CALIBRATION_SCALE,

    CALIBRATION_K,
    CALIBRATION_INTRINSICS, /* fx fy cx cy, beside the model's own numbers */
    CALIBRATION_FX,
    CALIBRATION_FY,
    CALIBRATION_CX,
    CALIBRATION_CY,
    CALIBRATION_SKEW,
    CALIBRATION_ROS_P,   /* 3x4, for the rectified image */
    CALIBRATION_KITTI_P, /* the same, where images are rectified unless the request says not */

    CALIBRATION_CAMERA_MODEL, /* an enum calibration_model before CALIBRATION_NO_LENS */
    CALIBRATION_LENS_MODEL,   /* one of the others */
    CALIBRATION_FISHEYE_FLAG,
    CALIBRATION_DEPTH_MEASURE,
    CALIBRATION_XI,
    CALIBRATION_ALPHA,
    CALIBRATION_BETA,
    CALIBRATION_DISTORTION,
    /* The same under a key each, in the order of OpenCV's list. */
    CALIBRATION_K1,
    CALIBRATION_K2,
    CALIBRATION_P1,
    CALIBRATION_P2,
    CALIBRATION_K3,
    CALIBRATION_K4,
    CALIBRATION_K5,
    CALIBRATION_K6,

    CALIBRATION_CAMERA_FROM_LIDAR,
    CALIBRATION_LIDAR_FROM_CAMERA,
    CALIBRATION_ROTATION,    /* and */
    CALIBRATION_TRANSLATION, /* are camera_from_lidar in two parts */
    /* Where a file's extrinsic leads to another camera than the selected one. */
    CALIBRATION_CAMERA_FROM_REFERENCE,
    CALIBRATION_CAMERA_FROM_SOURCE, /* the request's source_frame */
    CALIBRATION_RECTIFICATION,      /* 3x3 */
    CALIBRATION_ITEMS
};

enum calibration_model {
    CALIBRATION_UNKNOWN_MODEL,
    CALIBRATION_PINHOLE,
    CALIBRATION_UNIFIED, /* its intrinsics start with xi */
    CALIBRATION_OMNIDIR, /* the same model; they end with it */
    CALIBRATION_EXTENDED_UNIFIED,
    CALIBRATION_DOUBLE_SPHERE,
    CALIBRATION_EQUIRECTANGULAR,
    CALIBRATION_SPHERICAL,
    CALIBRATION_ORTHOGRAPHIC,
    CALIBRATION_NO_LENS,
    CALIBRATION_PLUMB_BOB,
    CALIBRATION_RATIONAL,
    CALIBRATION_EQUIDISTANT,
    CALIBRATION_FOV,
};

struct calibration_file {
    const char *filename;
    struct entries entries;
    struct entry_value items[CALIBRATION_ITEMS]; /* each with a count of 0 while it is absent */
    /* The sections that describe a camera, and the one that is used, or NULL. */
    struct entry *cameras[CALIBRATION_MAX_CAMERAS], *camera;
    size_t camera_count;
};

struct calibration {
    /* Set before reading. */
    struct api_job *job;
    const char *select, *source_frame; /* or NULL */
    const char *camera_name;           /* in the request; it selects too, if a file has it */
    bool wants_unrectified;
    bool with_extrinsic;  /* the camera needs one */
    bool wants_extrinsic; /* and the parameters have none */
    bool is_nearest_rigid;

    struct calibration_file *files;
    size_t file_count;
    const char *selected;     /* the name of the camera, once it is known */
    bool has_matched;         /* some file has the camera that `select` names */
    bool is_exclusive;        /* files that name another camera are left out */
    bool lacks_rectification; /* KITTI's Tr_velo_to_cam is there, and so R0_rect should be */
    bool is_undistorted;      /* the files have no P, but describe rectified images */
    const char *advice;       /* for a request that ends with no extrinsic, or NULL */
    struct entry_value items[CALIBRATION_ITEMS]; /* of all files */
};

/* calibration.c */

/* Adds a file of any format to `files`, which has room for it. */
bool calibration_add_file(struct calibration *calibration, const struct api_file *part);
/* Fills the items, once all files are added. */
bool calibration_interpret(struct calibration *calibration);
void calibration_name_unused(struct calibration *calibration);
void calibration_release(struct calibration *calibration);

/* Sets a file's item, and marks the value's entry as understood. */
bool calibration_put(struct calibration_file *file, enum calibration_item item,
                     struct entry_value value);
/* The same for an entry that must have `count` numbers. NULL is left out. */
bool calibration_take(struct calibration_file *file, enum calibration_item item,
                      struct entry *entry, size_t count);
bool calibration_put_pose(struct calibration_file *file, enum calibration_item item,
                          struct entry *entry, const struct rm_mat4 *pose);
/* Fails unless the value is `count` numbers. */
bool calibration_check(struct rm_task *task, const struct entry_value *value, size_t count);
/* Says what is wrong with a value; `due` is such as "9 numbers". */
bool calibration_refuse(struct rm_task *task, const struct entry_value *value, const char *due);
/* From 3x3, 3x4 or 4x4 numbers. */
struct rm_mat4 calibration_matrix(const struct entry_value *value);
/* From those, or tx ty tz qx qy qz qw. Fails unless it is rigid. */
bool calibration_pose(const struct calibration *calibration, const struct entry_value *value,
                      struct rm_mat4 *pose);
/* Has an item's entry named as unused after all, unless it is the number `neutral`. */
void calibration_leave(const struct entry_value *item, double neutral);
/* Adds a warning, unless another camera of the rig has added it. */
void calibration_warn(struct calibration *calibration, const char *sentence);

/* selection.c: which of several cameras is meant. */

struct calibration_names {
    const char *names[CALIBRATION_MAX_CAMERAS];
    size_t count;
};
/* Unless it is there already, or there is no room. */
void calibration_add_name(struct calibration_names *names, const char *name);
/* The index of the name that the request asks for, or else the count. */
size_t calibration_find_name(const struct calibration *calibration,
                             const struct calibration_names *names);
/* That, or `usual` with a warning if the request asks for none. Fails if `select` is not there. */
bool calibration_choose(struct calibration *calibration, const struct calibration_names *names,
                        size_t usual, size_t *chosen);
/* Fails, and lists the names. */
bool calibration_refuse_name(struct calibration *calibration, const char *param, const char *given,
                             const struct calibration_names *names);
/* Sets each file's cameras and camera. */
bool calibration_find_cameras(struct calibration *calibration);

/* keys.c */

enum calibration_sign { CALIBRATION_NO_SIGN, CALIBRATION_WEAK_SIGN, CALIBRATION_INTRINSIC_SIGN };
/* How surely the entry tells that its section describes a camera. */
enum calibration_sign calibration_sign_of(struct entry *entry);
/* Whether the entry only groups some keys of its section, as projection_parameters does. */
bool calibration_is_group(const struct entry *entry);
bool calibration_knows(const char *key);
/* Whether the key is known to say nothing of the geometry. */
bool calibration_is_remark(const char *key);
bool calibration_take_keys(struct calibration_file *file);

/* The layouts that need more than keys, each in its own file. */

bool kitti_knows(const char *key);
bool kitti_interpret(struct calibration *calibration);
bool nuscenes_interpret(struct calibration *calibration);
bool argoverse_interpret(struct calibration *calibration);
bool opencalib_interpret(struct calibration *calibration, struct calibration_file *file);
bool kalibr_interpret(struct calibration *calibration, struct calibration_file *file);

/* lens.c */

/* Adds the model and its coefficients to `camera`, where it lacks them, and sets CALIBRATION_K from
 * its other forms. */
bool calibration_complete_lens(struct calibration *calibration, json_t *camera);
/* Sets a field that the camera lacks. Takes the reference. */
bool calibration_complete(struct rm_task *task, json_t *camera, const char *field, json_t *value);

#endif
