/* What the commands on heightmaps share. */
#ifndef COMMAND_HEIGHTMAP_H
#define COMMAND_HEIGHTMAP_H

#include "client/command/common/session.h"

struct models {
    const char **paths;
    size_t count;
};

/* The path of a map that covers the files, or of the one that --name names. */
const char *make_map(struct session *session, struct models models);
/* `summaries` gets each one's, by its id. */
bool add_observations(struct session *session, const char *map, struct models models,
                      json_t *summaries);

#endif
