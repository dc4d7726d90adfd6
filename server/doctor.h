/* What `raymill doctor` prints of this host. */
#ifndef SERVER_DOCTOR_H
#define SERVER_DOCTOR_H

/* The command runs raymilld with this. It is no flag for users. */
#define DOCTOR_ARGUMENT "--findings"

/* Prints a line of JSON for each finding, as it is made, since a driver may crash the process:
 * `topic`, `status` (ok, note or problem), `found` and perhaps `cure`. Needs `options`. */
void doctor_examine(void);

#endif
