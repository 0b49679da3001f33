/* sandbatch-generate FOLDER writes man1/, sandbatch.bash and _sandbatch there. */
#include <stdio.h>
#include <string.h>

#include "batch/cli/command_line.h"
#include "jobs/base/embedded.h"
#include "packaging/generate/generate.h"

EMBEDDED(completion_bash)
EMBEDDED(completion_zsh)

struct generated {
    const char *folder;
    struct buffer bash_arms, zsh_arms;
};

static void output_cleanup(struct generated *output)
{
    buffer_cleanup(&output->bash_arms);
    buffer_cleanup(&output->zsh_arms);
}

static bool save(const char *folder, const char *name, const char *text, struct error *err)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    return file_write(path, text, strlen(text), 0644, err);
}

static bool visit(struct generated *output, const struct command *command, const char *path, struct error *err)
{
    bash_append_arm(&output->bash_arms, command, path);
    zsh_append_arm(&output->zsh_arms, command, path);
    OWNED(buffer) struct buffer page = {0};
    man_append_page(&page, command, path);
    OWNED_MEMORY char *name = man_name(path);
    OWNED_MEMORY char *file = xasprintf("man1/%s.1", name);
    bool ok = save(output->folder, file, page.data, err);
    for (const struct command *const *each = command->subcommands; ok && each && *each; each++) {
        OWNED_MEMORY char *longer = xasprintf("%s %s", path, (*each)->name);
        ok = visit(output, *each, longer, err);
    }
    return ok;
}

static bool save_script(const char *folder, const char *name, const char *template, const char *arms, struct error *err)
{
    static const char mark[] = "    # The build puts an arm for each command here.\n";
    const char *place = strstr(template, mark);
    if (!place)
        return error_set(err, "the template of %s has no place for the commands", name);
    OWNED_MEMORY char *text = xasprintf("%.*s%s%s", (int)(place - template), template, arms, place + strlen(mark));
    return save(folder, name, text, err);
}

static bool generate(const char *folder, struct error *err)
{
    OWNED(output) struct generated output = {.folder = folder};
    OWNED_MEMORY char *pages = path_join(folder, "man1");
    return remove_tree(pages, err) && make_folders(pages, 0755, err) &&
           visit(&output, &program_command, program_command.name, err) &&
           save_script(folder, "sandbatch.bash", embedded_completion_bash, output.bash_arms.data, err) &&
           save_script(folder, "_sandbatch", embedded_completion_zsh, output.zsh_arms.data, err);
}

int main(int argc, char **argv)
{
    struct error err = {.message = "usage: sandbatch-generate FOLDER"};
    if (argc == 2 && generate(argv[1], &err))
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
