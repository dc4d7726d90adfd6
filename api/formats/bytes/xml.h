#ifndef API_XML_H
#define API_XML_H

#include "compute/runtime/task.h"

#include <libxml/tree.h>

/* A document with a root and no DTD, for xmlFreeDoc; or NULL, and the task has failed. The caller
 * limits the size. */
xmlDoc *xml_parse(struct rm_task *task, struct rm_bytes bytes, const char *what);

#endif
