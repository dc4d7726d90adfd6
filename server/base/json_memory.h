/* jansson's memory. What it gives out is malloc's, so text that jansson made may still go to free.
 */
#ifndef SERVER_JSON_MEMORY_H
#define SERVER_JSON_MEMORY_H

/* Before any thread starts. */
void json_memory_install(void);

#endif
