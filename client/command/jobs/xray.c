/* The tasks on a CT: drr and register. */
#include "client/command/common/options.h"

#include <string.h>

enum { DEFAULT_SIDE = 512, MOST_ANGLES = 360 };

static const struct option_row view_options[] = {
    {"primary", "DEGREES", .help = "C-arm angle toward the patient's left; a,b gives two views (0)",
     .key = "primary"},
    {"secondary", "DEGREES", .help = "C-arm angle toward the head, for all views or each (0)",
     .key = "secondary"},
    {"sid", "MM", "source to detector (1200)", TO_ITEM, .key = "sid"},
    {"sod", "MM", "source to isocenter (800)", TO_ITEM, .key = "sod"},
    {"pixel", "MM", "pixel size at the detector (fits the volume)", TO_ITEM, .key = "pixel"},
    {"isocenter", "X,Y,Z", "in LPS millimetres (the centre)", TO_ITEM, .key = "isocenter"},
    {"views", "JSON", .help = "instead, a list of views of any kind, or a file that holds it"},
    {"calibration", "FILE", .help = "gives K to those of --views that have only a pose"},
    {"quantity", "NAME", "what the images show: transmission or attenuation", TO_PARAMS,
     .key = "quantity"},
    {0},
};

static const struct option_row volume_options[] = {
    {"spacing", "X,Y,Z", "millimetres a voxel, for npy and TIFF", TO_CREATION, .key = "spacing"},
    {"series", "NUMBER", "which series of a DICOM folder", TO_CREATION, .key = "series"},
    {"phase", "NUMBER", "which phase of that series, from 1", TO_CREATION, .key = "phase"},
    {"labels", "FILE", .help = "a label volume, from which the request's labels pick"},
    {0},
};

static const struct option_row realism_options[] = {
    {"kvp", "KV", "a tube's spectrum, instead of one energy", TO_PARAMS, .key = "spectrum.kvp"},
    {"filtration", "NAME=MM", .help = "one of the tube's filters; repeat it for more (Al=2.5)"},
    {"mesh", "FILE", .help = "a closed STL or PLY surface to put in the scene; may be repeated"},
    {"material", "NAME", .help = "such as titanium or steel: for all meshes, or once for each"},
    {"meshes", "JSON", .help = "instead, each mesh's material and pose, or a file of them"},
    {"materials", "JSON",
     .help = "materials for --labels, as {\"5\":\"steel\"}, or a file of them"},
    {"scatter", "RATIO", "approximate scatter: its ratio to primary behind 200 mm of water",
     TO_PARAMS, .key = "scatter.ratio"},
    {"photons", "COUNT", "noise, for that many on an unshaded pixel", TO_PARAMS, .key = "photons"},
    {"blur", "PIXELS", "the detector's blur, as a standard deviation", TO_PARAMS, .key = "blur"},
    {0},
};

static size_t read_angles(struct session *session, const char *name, double *angles) {
    const char *text = option(session, name) ? option(session, name) : "0";
    size_t count = parse_numbers(text, angles, MOST_ANGLES);
    if (!count)
        record_failure(session, EXIT_USAGE, "--%s takes degrees, such as 30 or 0,90, not '%s'",
                       name, text);
    return count;
}

/* Only what was given, since a DICOM X-ray has the rest. */
static json_t *carm(const struct session *session, double primary, double secondary) {
    json_t *settings = json_object();
    if (option(session, "primary"))
        json_object_set_new(settings, "primary", json_real(primary));
    if (option(session, "secondary"))
        json_object_set_new(settings, "secondary", json_real(secondary));
    json_object_update(settings, session->item);
    return settings;
}

static bool set_orbit(struct session *session, double primary, double secondary) {
    json_t *orbit = carm(session, primary, secondary);
    json_object_del(orbit, "primary");
    json_object_update_new(orbit, json_pack("{s:f, s:f, s:o}", "from", primary, "to", primary + 360,
                                            "count", value_of(option(session, "orbit"))));
    return !json_object_set_new(session->params, "orbit", orbit);
}

/* The option holds the parameter's value, or an object with that value under `key`. */
static bool set_json_param(struct session *session, const char *name, const char *key) {
    if (!option(session, name))
        return true;
    json_t *given = read_json_option(session, name), *inner = json_object_get(given, key);
    bool is_set = !json_object_set(session->params, name, inner ? inner : given);
    json_decref(given);
    return is_set;
}

static bool set_views(struct session *session) {
    if (!set_json_param(session, "views", "views"))
        return false;
    if (json_object_get(session->params, "views") || json_object_get(session->params, "orbit"))
        return (!option(session, "primary") && !option(session, "secondary") &&
                !option(session, "orbit") && !json_object_size(session->item)) ||
               fail(session, EXIT_USAGE, "give either a list of views or C-arm options, not both");
    double primary[MOST_ANGLES], secondary[MOST_ANGLES];
    size_t primaries = read_angles(session, "primary", primary);
    size_t secondaries = read_angles(session, "secondary", secondary);
    size_t count = primaries > secondaries ? primaries : secondaries;
    if (!primaries || !secondaries)
        return false;
    if (primaries != secondaries && primaries > 1 && secondaries > 1)
        return fail(session, EXIT_USAGE, "--primary has %zu angles and --secondary %zu", primaries,
                    secondaries);
    if (option(session, "orbit"))
        return count == 1 ? set_orbit(session, primary[0], secondary[0])
                          : fail(session, EXIT_USAGE, "--orbit starts from one pair of angles");
    json_t *views = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            views, json_pack("{s:o}", option(session, "parallel") ? "parallel" : "carm",
                             carm(session, primary[i % primaries], secondary[i % secondaries])));
    return !json_object_set_new(session->params, "views", views);
}

static bool set_size(struct session *session) {
    double size[2] = {DEFAULT_SIDE, DEFAULT_SIDE};
    const char *text = option(session, "size");
    if (!text && option(session, "calibration"))
        return true;
    size_t count = text ? parse_numbers(text, size, 2) : 2;
    set_default(session->params, "width", json_real(size[0]));
    set_default(session->params, "height", json_real(size[count == 2]));
    return count || fail(session, EXIT_USAGE, "--size takes 512 or 640x480, not '%s'", text);
}

static json_t *member_object(json_t *object, const char *key) {
    set_default(object, key, json_object());
    return json_object_get(object, key);
}

static bool set_filtration(struct session *session) {
    const json_t *given = json_object_get(session->given, "filtration");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *text = json_string_value(json_array_get(given, i)), *equals = strchr(text, '=');
        double mm;
        if (!equals || !parse_numbers(equals + 1, &mm, 1))
            return fail(session, EXIT_USAGE,
                        "--filtration takes a material and millimetres, such as Cu=0.1, not '%s'",
                        text);
        json_t *filters = member_object(member_object(session->params, "spectrum"), "filtration");
        const char *name = format(session, "%.*s", (int)(equals - text), text);
        json_object_set_new(filters, name,
                            json_real(mm + json_number_value(json_object_get(filters, name))));
    }
    return true;
}

static bool set_meshes(struct session *session) {
    const json_t *names = json_object_get(session->given, "material");
    size_t count = json_array_size(json_object_get(session->given, "mesh"));
    if (!names)
        return set_json_param(session, "meshes", "meshes") &&
               (!count || json_object_get(session->params, "meshes") ||
                fail(session, EXIT_USAGE,
                     "--mesh needs --material, such as titanium, or --meshes"));
    if (option(session, "meshes") || !count ||
        (json_array_size(names) != 1 && json_array_size(names) != count))
        return fail(session, EXIT_USAGE,
                    "give --material once, or once for each --mesh, and not with --meshes");
    json_t *meshes = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(meshes, json_pack("{s:O}", "material",
                                                json_array_get(names, i % json_array_size(names))));
    return !json_object_set_new(session->params, "meshes", meshes);
}

static bool set_realism(struct session *session, struct inputs *inputs) {
    return set_filtration(session) && set_meshes(session) &&
           set_json_param(session, "materials", "materials") &&
           add_option_files(session, inputs, "mesh");
}

/* Uploads the first `count` arguments, if any, and gives the volume's path. */
static const char *store_volume(struct session *session, size_t count) {
    struct call call = {"PUT", task_resource(session, "volumes"), session->creation,
                        .main_input = true};
    if (!call.path || count == 0)
        return call.path;
    for (size_t i = 0; i < count; i++)
        if (!(count == 1 ? add_volume : add_file_or_folder)(session, &call.inputs, "volume",
                                                            session->arguments[i]))
            return NULL;
    progress_part(session, "reading the CT", 0, 0, 0.15);
    const char *labels = option(session, "labels");
    if (labels && !add_volume(session, &call.inputs, "labels", labels))
        return NULL;
    return ask(session, call, NULL) ? call.path : NULL;
}

static bool run_drr(struct session *session) {
    struct call call = {.method = "POST"};
    if (!add_option_files(session, &call.inputs, "calibration") || !set_size(session) ||
        !set_views(session) || !set_realism(session, &call.inputs) ||
        !prepare_result(session, "png, npy, tiff, safetensors, json"))
        return false;
    const char *volume = store_volume(session, session->argument_count);
    if (!volume)
        return false;
    progress_step(session, "rendering", 0, 0);
    call.path = format(session, "%s/drr", volume);
    return fetch_result(session, call, "image", NULL);
}

const struct command drr_command = {
    "drr",
    "CT... -o FILE",
    "Render X-ray images of a CT",
    "CT is a NIfTI, NRRD or MetaImage file, a folder or an archive of DICOM slices, or an npy\n"
    "array or TIFF stack with --spacing. A PNG holds one view, as a radiologist sees it; npy\n"
    "holds many.\n\n"
    "  raymill drr ct.nii.gz -o xray.png\n"
    "  raymill drr dicom/ --primary 30 --size 1024 -o oblique.png\n"
    "  raymill drr ct.nii.gz --orbit 360 --quantity attenuation -o orbit.npy\n"
    "  raymill drr ct.nii.gz --kvp 80 --mesh screw.stl --material titanium -o screw.png\n",
    TABLES(result_options, view_options,
           (const struct option_row[]){
               {"size", "WxH", .help = "in pixels (512x512)", .key = "width height"},
               {"orbit", "COUNT", .help = "that many views, once round the patient",
                .key = "orbit.count"},
               {"parallel", NULL, .help = "parallel rays instead of a point source"},
               {0}},
           realism_options, volume_options, resource_options),
    0,
    ANY_NUMBER,
    true,
    run_drr,
};

static bool check_converged(struct session *session, const json_t *found) {
    const char *reason = json_string_value(json_array_get(json_object_get(found, "reasons"), 0));
    return !json_is_false(json_object_get(found, "converged")) ||
           fail(session, EXIT_INPUT, "the registration did not converge to a good pose: %s",
                reason ? in_own_words(session, reason)
                       : "check the views and --quantity, or start nearer with --initial");
}

/* Numbers are in the request already. A JSON file holds a pose, or an earlier answer. */
static bool read_initial_file(struct session *session) {
    const char *given = option(session, "initial");
    return !given || !has_suffix(given, ".json") ||
           set_json_param(session, "initial", "world_from_volume");
}

static bool run_register(struct session *session) {
    size_t volumes = !option(session, "name");
    struct call call = {"POST", .long_running = true};
    if (session->argument_count <= volumes)
        return fail(session, EXIT_USAGE, "usage: raymill register %s", register_command.usage);
    for (size_t i = volumes; i < session->argument_count; i++)
        if (!add_file_or_folder(session, &call.inputs, "image", session->arguments[i]))
            return false;
    if (!add_option_files(session, &call.inputs, "mask") ||
        !add_option_files(session, &call.inputs, "calibration") || !set_views(session) ||
        !set_json_param(session, "landmarks", "landmarks") ||
        !set_json_param(session, "bodies", "bodies") || !read_initial_file(session) ||
        (option(session, "output") && !prepare_result(session, "json, png")))
        return false;
    const char *volume = store_volume(session, volumes);
    if (!volume)
        return false;
    call.path = format(session, "%s/register", volume);
    progress_step(session, "registering", 0, 0);
    json_t *found = fetch_estimate(session, call, print_registration);
    bool done = found && check_converged(session, found);
    json_decref(found);
    return done;
}

const struct command register_command = {
    "register",
    "CT IMAGE... [-o FILE]",
    "Find the motion of a CT that explains X-ray images",
    "Each IMAGE has one view, which a DICOM file states itself; options override it. -o takes\n"
    "a .json for the answer, or a .png for the X-rays with the CT's edges drawn on them.\n"
    "With --name, the volume is the stored one, and all arguments are images. A folder of\n"
    "images stands for its files, in natural order.\n"
    "The exit code is 1 unless the verdict is good.\n\n"
    "  raymill register ct/ xray.dcm -o overlay.png\n"
    "  raymill register ct.nii.gz front.npy side.npy --primary 0,90 --pixel 0.6\n",
    TABLES(
        result_options, view_options,
        (const struct option_row[]){
            {"initial", "POSE",
             "a first guess of world_from_volume, or a .json of it or of an answer", TO_PARAMS,
             .key = "initial"},
            {"landmarks", "JSON", .help = "instead, points and their pixels, or a file of them"},
            {"search", "RANGE", "off, default, wide, or so many mm and degrees", TO_PARAMS,
             .key = "search"},
            {"seed", "NUMBER", "of the search (0)", TO_PARAMS, .key = "seed"},
            {"frames", "COUNT", "a sequence: each view has that many files in a row", TO_PARAMS,
             .key = "frames"},
            {"only", "1,2", "register only these values of --labels", TO_PARAMS, .key = "labels"},
            {"bodies", "JSON", .help = "sets of labels that each have a pose, or a file of them"},
            {"mask", "FILE", .help = "the pixels that count, once for each image"},
            {0}},
        volume_options, resource_options),
    1,
    ANY_NUMBER,
    true,
    run_register,
};
