/* Blocks of memory that a server on this machine can map too. A connection lends one, a result may
 * hold it, and it is freed when neither does. Both may let go from any thread. */
#ifndef CLIENT_BLOCKS_H
#define CLIENT_BLOCKS_H

#include <stdbool.h>
#include <stddef.h>

/* Private bytes on either side of a block, so that an answer's header can go before its arrays and
 * a NUL after them. */
enum { BLOCK_MARGIN = 1 << 20 };

struct block {
    char *address;
    size_t size;
    int descriptor; /* -1 once it is not to be used again */
    bool is_lent, is_held;
    struct block *next;
};

/* Of at least that size, and lent. NULL if there is no memory for it. */
struct block *block_new(size_t size);
/* Its connection lets go. Accepts NULL. */
void block_take_back(struct block *block);
/* False if it is held already, or is not to be used again. */
bool block_hold(struct block *block);
bool block_is_held(const struct block *block);
/* Lets go of the held block that has this address, in its margins too. False if there is none. */
bool block_release(const void *address);

#endif
