/* The data folder's SQLite database, in WAL mode: one writer, whose commits are synced, and readers
 * that never wait for it. A thread holds one connection at a time. A thread of its own copies the
 * WAL into the database, so that a commit costs one write and one sync. */
#ifndef SERVER_STORE_DATABASE_H
#define SERVER_STORE_DATABASE_H

#include "server/store/embedded/sql.h"

struct database;

/* Refuses a folder that another process has open, or that a newer version wrote. */
struct database *database_open(struct rm_task *task, const char *folder);
void database_close(struct database *database);

/* Each hands out a connection, even to a failed task, and must be followed by its end. */
struct sql *database_read(struct database *database);
bool database_end_read(struct rm_task *task, struct sql *sql);
struct sql *database_write(struct rm_task *task, struct database *database);
/* Commits, or rolls back if the task has failed. After a failure, *in_doubt (which may be NULL)
 * tells that the change reached the file and could show after a crash. */
bool database_end_write(struct rm_task *task, struct database *database, bool *in_doubt);

/* Deleting needs room in the WAL. A reserve file holds that room while the disk fills. */
void database_spend_reserve_if_full(struct database *database);
/* Gives the pages of deleted rows back to the file system, and restores the reserve. */
void database_shrink(struct database *database);
/* Shrinking holds up writers, which would only take the pages again, so it can wait for a pause. */
void database_shrink_when_quiet(struct database *database);

#endif
