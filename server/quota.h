/* What a tenant may keep. A running total only ever adds; the store is counted again when that
 * total would refuse something, so deletions need no bookkeeping and the usual check is free. */
#ifndef SERVER_QUOTA_H
#define SERVER_QUOTA_H

#include "server/access.h"

/* Fails with RM_FORBIDDEN unless that much more fits. The resources are counted as taken. */
bool quota_check(struct rm_task *task, struct tenant *tenant, size_t resources, size_t bytes);
/* Counts bytes that have been stored. */
void quota_note(struct tenant *tenant, size_t bytes);

#endif
