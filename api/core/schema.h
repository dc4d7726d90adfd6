/* Parameter tables as JSON Schema. Each function returns a new reference. */
#ifndef API_SCHEMA_H
#define API_SCHEMA_H

#include "api/core/params.h"

json_t *api_schema_reference(const char *name);

/* An object of those tables' rows, each in every form that api_check_params accepts. `tables` ends
 * with NULL. The objects within it are added to `components`, under their parameters' names; where
 * such a name is taken, `owner` goes before it. */
json_t *api_object_schema(json_t *components, const char *owner,
                          const struct api_param *const *tables);

#endif
