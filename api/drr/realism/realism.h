/* The parameters of docs/realism.md. */
#ifndef API_DRR_REALISM_H
#define API_DRR_REALISM_H

#include "api/drr/drr.h"
#include "compute/realism/realism.h"

/* material.c: a name, or an object with a name or a mixture, and a density. */
extern const struct api_param drr_material_fields[];
#define DRR_MATERIAL .type = API_OBJECT, .fields = drr_material_fields, .choices = rm_material_names
/* `param` names the parameter in errors. */
bool drr_find_material(struct rm_task *task, const char *name, const char *param,
                       struct rm_material *material);
/* Gives the material's index in `matter`, to which it is added unless it is there. */
bool drr_add_material(struct rm_task *task, const json_t *given, const char *param,
                      struct rm_matter *matter, size_t *index);

/* tube.c: fields of `spectrum`. */
extern const struct api_param drr_tube_params[];
bool drr_names_a_tube(const json_t *spectrum);
bool drr_read_tube(struct rm_task *task, const json_t *given, struct rm_spectrum *spectrum);
/* Adds `spectrum` to the summary, if the request names a tube. */
bool drr_report_tube(struct api_job *job);

/* meshes.c */
extern const struct api_param drr_mesh_item;
#define DRR_MESH_INPUT                                                                             \
    {                                                                                              \
        "mesh", .repeated = true, .part_only = true, .kind = FILE_MESH,                            \
                .help = "A closed surface, in STL or PLY. Send one for each item of `meshes`, or " \
                        "one that all the items share."                                            \
    }
bool drr_read_meshes(struct api_job *job, size_t view_count, struct rm_matter *matter);
/* Warns of the meshes that no view shows. */
void drr_explain_meshes(struct api_job *job, const struct rm_matter *matter,
                        const struct rm_drr_settings *settings, const struct rm_view *views,
                        size_t view_count);

/* realism.c: `materials`, `meshes`, `blur` and `scatter`. */
extern const struct api_param drr_realism_params[];
/* For decode. `*realism` stays NULL if the request has none of them, and the rest accept that. */
bool drr_read_realism(struct api_job *job, const struct rm_drr_settings *settings,
                      size_t view_count, struct rm_realism **realism);
/* What it adds on the device to a plain slice of that size, whose views have that many values. */
double drr_realism_bytes(const struct rm_realism *realism, double slice_bytes, double view_values);
/* For run, before the render: fits the labels' materials to the job's volume. */
bool drr_prepare_realism(struct api_job *job, struct rm_realism *realism);
/* Adds what was used to the summary, and warns of what no view shows. */
bool drr_report_realism(struct api_job *job, const struct rm_realism *realism,
                        const struct rm_drr_settings *settings, const struct rm_view *views,
                        size_t view_count);

#endif
