/* Bodies that travel partly through lent memory: the headers Raymill-Splices, of a request and of
 * an answer, and Raymill-Answer-Memory. docs/local.md describes them. */
#ifndef SERVER_SPLICED_H
#define SERVER_SPLICED_H

#include "server/http/exchange.h"

/* Once the body has come. Sets the request's splices, adds their size to `received`, and gives the
 * job the room for its answer. */
bool spliced_read_request(struct exchange *exchange, struct api_request *request);
/* After the job. Fails one that has touched a caller's GPU memory on the host. */
void spliced_check_job(struct exchange *exchange);
/* Moves what it can of the job's body to its room. `rest` gets what is still to be sent, and
 * `header` the value of Raymill-Splices. */
bool spliced_write_answer(struct exchange *exchange, struct api_pieces *rest, const char **header);

#endif
