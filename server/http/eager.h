/* A thread that sleeps wakes some 50 microseconds late, with cold caches, which is much of a GPU's
 * job. So while a local caller's requests follow closely on each other, its thread watches for the
 * next without sleeping. A CPU device needs the cores itself, so its server never does. */
#ifndef SERVER_EAGER_H
#define SERVER_EAGER_H

#include <stdbool.h>

#define EAGER_SECONDS 0.005 /* a training loop takes about 3 ms between its calls */

/* Whether this server does so, and its callers should too. */
bool eager_pays(void);
/* Returns once there is something to read, or after EAGER_SECONDS; or at once, if too many do it.
 */
void eager_wait(int socket);

#endif
