/* Writes the sample files. The command holds the same archive as the server's console, so this
 * needs neither a server nor an OpenCL driver. */
#include "client/command/common/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tar.h>

__asm__(".pushsection .rodata\nsample_archive: .incbin \"" SAMPLE_ARCHIVE "\"\n.popsection");
extern const char sample_archive[] __attribute__((visibility("hidden")));

/* A POSIX tar file's blocks, and the fields of a header. The build's own archive has short names.
 */
enum { BLOCK = 512, NAME_LENGTH = 100, SIZE_AT = 124, TYPE_AT = 156 };

struct sample {
    const char *path, *content;
    size_t size;
    bool is_folder;
};

static bool next_sample(struct session *session, const char **header, struct sample *sample) {
    if (!**header)
        return false;
    *sample = (struct sample){
        .path = format(session, "%s/%.*s", session->arguments[0], NAME_LENGTH, *header),
        .content = *header + BLOCK,
        .size = strtoul(*header + SIZE_AT, NULL, 8),
        .is_folder = (*header)[TYPE_AT] == DIRTYPE};
    *header = sample->content + (sample->size + BLOCK - 1) / BLOCK * BLOCK;
    return true;
}

static bool is_taken_by_another(const struct sample *sample) {
    struct stat status;
    if (sample->is_folder || stat(sample->path, &status))
        return false;
    FILE *file = (size_t)status.st_size == sample->size ? fopen(sample->path, "re") : NULL;
    if (!file)
        return true;
    size_t same = 0;
    while (same < sample->size && getc_unlocked(file) == (unsigned char)sample->content[same])
        same++;
    fclose(file);
    return same < sample->size;
}

static bool make_folders(struct session *session, const char *path) {
    for (size_t length = 1; length <= strlen(path); length++)
        if ((!path[length] || path[length] == '/') &&
            mkdir(format(session, "%.*s", (int)length, path), 0777) && errno != EEXIST)
            return fail(session, EXIT_INPUT, "cannot make %s: %s", path, strerror(errno));
    return true;
}

static bool write_sample(struct session *session, const struct sample *sample) {
    if (sample->is_folder)
        return make_folders(session, sample->path);
    if (!open_output(session, sample->path))
        return false;
    fwrite(sample->content, 1, sample->size, session->output);
    return finish_output(session, sample->path);
}

static bool run_samples(struct session *session) {
    const char *folder = session->arguments[0];
    if (!*folder)
        return fail(session, EXIT_USAGE, "the folder's name is empty");
    struct sample sample;
    for (const char *header = sample_archive; next_sample(session, &header, &sample);)
        if (is_taken_by_another(&sample))
            return fail(session, EXIT_INPUT,
                        "%s is there and differs from the sample, so nothing was written; name "
                        "another folder",
                        sample.path);
    if (!make_folders(session, folder))
        return false;
    int files = 0;
    for (const char *header = sample_archive; next_sample(session, &header, &sample);) {
        if (!write_sample(session, &sample))
            return false;
        files += !sample.is_folder;
    }
    if (option(session, "json"))
        printf("{\"files\": %d}\n", files);
    note(session, "wrote %d files to %s", files, folder);
    return true;
}

const struct command samples_command = {
    "samples",
    "DIR",
    "Write the files that the manual's examples name",
    "They are generated scenes: a chest CT, a room, a street and a town, with the same in more\n"
    "detail under large/. No file of yours is replaced.\n",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_samples,
};
