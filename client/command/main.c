#include "client/command/common/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const struct command *const commands[] = {
    &drr_command,        &register_command,  &fuse_command,    &project_command, &calibrate_command,
    &drive_command,      &heightmap_command, &change_command,  &volumes_command, &scenes_command,
    &heightmaps_command, &rigs_command,      &drives_command,  &jobs_command,    &info_command,
    &call_command,       &backup_command,    &restore_command, &samples_command, &doctor_command,
};

static void print_overview(void) {
    puts("Usage: raymill COMMAND [ARGUMENT...] [OPTION...]\n\n"
         "  raymill drr ct.nii.gz -o xray.png\n"
         "  raymill fuse recording/ -o mesh.ply\n"
         "  raymill project scan.pcd --calibration c.yaml --photo p.jpg -o overlay.png\n"
         "  raymill heightmap *.tif -o fused.tif\n\n"
         "Tasks, which start a server of their own if none is running:");
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (i && commands[i - 1]->is_task && !commands[i]->is_task)
            puts("\nOn a running server:");
        if (commands[i] == &samples_command)
            puts("\nWithout a server:");
        printf("  %-12s%s\n", commands[i]->name, commands[i]->summary);
    }
    print_common_options();
    puts("\nraymill COMMAND --help says more, and raymill --version gives the version.\n"
         "Exit codes: 1 a file or value is at fault, 2 usage, 3 no server or a busy one,\n"
         "4 no valid token, 5 the server failed, 130 interrupted.");
}

/* Moves the command's name ahead of any options that come before it. False if there is none. */
static bool bring_name_forward(int count, char **words) {
    int at = 0;
    while (at < count && words[at][0] == '-')
        at += 1 + common_option_takes_value(words[at]);
    if (at >= count)
        return false;
    char *name = words[at];
    memmove(words + 1, words, (size_t)at * sizeof *words);
    words[0] = name;
    return true;
}

static bool run_without_command(struct session *session, const char *word) {
    if (word && !strcmp(word, "--version"))
        printf("raymill %s\n", raymill_version());
    else if (word && (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help")))
        print_overview();
    else
        return fail(session, EXIT_USAGE, "name a command, such as drr or fuse; see raymill --help");
    return true;
}

static bool run(struct session *session, int count, char **words) {
    if (!bring_name_forward(count, words) || (count == 1 && !strcmp(words[0], "help")))
        return run_without_command(session, count > 0 ? words[0] : NULL);
    bool help = !strcmp(words[0], "help");
    for (size_t i = 0; i < COUNT(commands); i++)
        if (!strcmp(words[help], commands[i]->name))
            session->command = commands[i];
    if (!session->command)
        return fail(session, EXIT_USAGE, "'%s' is not a command; see raymill --help", words[help]);
    if (!help && !parse_options(session, count, words))
        return false;
    if (!help && !option(session, "help"))
        return session->command->run(session);
    print_help(session->command);
    return true;
}

static void close_session(struct session *session) {
    session->closing = true;
    progress_clear(session);
    discard_output(session);
    if (session->temporary && session->client && !session->private_server &&
        session->exit_code != EXIT_NO_SERVER && session->exit_code != EXIT_TOKEN) {
        struct raymill_request removal = {.method = "DELETE", .path = session->temporary};
        struct raymill_result result;
        if (raymill_call(session->client, &removal, &result) && !session->exit_code)
            warn(session, "%s stays on the server: %s", session->temporary,
                 raymill_error(session->client));
        raymill_result_free(&result);
    }
    raymill_close(session->client);
    stop_private_server(session);
    if (fflush(stdout) || ferror(stdout))
        record_failure(session, EXIT_INPUT, "cannot write to standard output: %s", strerror(errno));
    json_decref(session->given);
    json_decref(session->params);
    json_decref(session->creation);
    json_decref(session->item);
    release_kept(session);
}

int main(int argc, char **argv) {
    json_set_alloc_funcs(allocate, free);
    catch_signals();
    struct session session = {.given = json_object(),
                              .params = json_object(),
                              .creation = json_object(),
                              .item = json_object()};
    run(&session, argc - 1, argv + 1);
    close_session(&session);
    return session.exit_code;
}
