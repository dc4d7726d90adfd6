/* fuse_scans.c: the `fuse` command for a folder of lidar scans. */
#ifndef COMMAND_FUSE_H
#define COMMAND_FUSE_H

#include "client/command/common/session.h"

bool holds_scans(struct session *session, const char *folder);
/* Creates the scene at that path, and fuses the first `most` scans of the folder into it. */
bool fuse_scans(struct session *session, const char *folder, size_t most, const char *scene);

#endif
