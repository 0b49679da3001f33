#include "jobs/git/mirror.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/json.h"
#include "jobs/base/units.h"
#include "jobs/git/commit.h"
#include "jobs/git/internal.h"
#include "jobs/git/wire.h"

#define MIRRORS_FOLDER "cache/repos"
/* Within a mirror: a file for each run that has used it, with the commit and the branch that the run got. */
#define RUNS_FOLDER "runs"
#define REFS_PATH "/info/refs?service=git-upload-pack"
#define UNUSED_MS (30 * DAY_MS)
#define ACKNOWLEDGEMENTS_BYTES_MAX MIB

enum { HAVES_MAX = 10000 };

struct fetching {
    const struct mirror_request *request;
    const char *folder;
    struct git git; /* an empty one, from which git is pointed at the mirror */
    struct advertisement advertised;
    char *url;          /* after redirects */
    struct buffer refs; /* the new packed-refs */
    struct strings wants;
    struct strings haves;
};

static void fetching_cleanup(struct fetching *fetching)
{
    git_cleanup(&fetching->git);
    advertisement_cleanup(&fetching->advertised);
    free(fetching->url);
    buffer_cleanup(&fetching->refs);
    strings_cleanup(&fetching->wants);
    strings_cleanup(&fetching->haves);
}

#define IN_MIRROR(fetching, ...) GIT_ARGUMENTS("--git-dir", (fetching)->folder, __VA_ARGS__)

static bool list_remote_refs(struct fetching *fetching, struct error *err)
{
    const struct mirror_request *request = fetching->request;
    OWNED_MEMORY char *url =
        xasprintf("%.*s" REFS_PATH, (int)strlen(request->url) - ends_with(request->url, "/"), request->url);
    OWNED(buffer) struct buffer answer = {0};
    OWNED(buffer) struct buffer final_url = {0};
    if (!request->http(request->context, url, NULL, sink_to_buffer, &answer, &final_url, err))
        return false;
    if (!ends_with(buffer_text(&final_url), REFS_PATH))
        return error_invalid(err, "the server redirects to a page, as for signing in; correct the URL, or give the "
                                  "policy a login under fetch.logins");
    fetching->url = xstrndup(final_url.data, final_url.size - strlen(REFS_PATH));
    return advertisement_read(buffer_text(&answer), answer.size, &fetching->advertised, err);
}

/* A reader sees the old file or the new one, also after a crash. */
static bool replace_file(const char *folder, const char *name, const char *text, struct error *err)
{
    OWNED_MEMORY char *partial = path_join(folder, "partial");
    OWNED_MEMORY char *path = path_join(folder, name);
    return git_write(folder, "partial", text, err) &&
           (rename(partial, path) == 0 || error_errno(err, "cannot write %s", path));
}

static bool prepare_folder(struct fetching *fetching, struct error *err)
{
    const bool sha256 = strings_contain(&fetching->advertised.capabilities, "object-format=sha256");
    if (!git_open_empty(&fetching->git, sha256, fetching->request->tmp_folder, err))
        return false;
    for (const char *const *name = (const char *const[]){"refs", "objects/pack", RUNS_FOLDER, NULL}; *name; name++) {
        OWNED_MEMORY char *path = path_join(fetching->folder, *name);
        if (!make_folders(path, 0700, err))
            return false;
    }
    const char *branch = advertisement_head(&fetching->advertised);
    OWNED_MEMORY char *head = xasprintf("ref: %s\n", branch ? branch : "refs/remotes/origin/HEAD");
    OWNED_MEMORY char *config = git_plain_config(&fetching->git);
    return replace_file(fetching->folder, "config", config, err) && replace_file(fetching->folder, "HEAD", head, err);
}

/* Appends the ids of the mirror's refs and recent commits, as a branch that was rewritten has lost its old tip. */
static bool list_known(struct fetching *fetching, struct buffer *out, struct error *err)
{
    if (git_run(&fetching->git, NULL, IN_MIRROR(fetching, "rev-list", "--all", "-n", "256"), NULL, out, err))
        return git_run(&fetching->git, NULL, IN_MIRROR(fetching, "rev-parse", "--all"), NULL, out, err);
    git_cleanup(&fetching->git); /* the mirror is damaged, so it starts again from nothing */
    fetching->git = (struct git){0};
    return folder_empty(fetching->folder, err) && prepare_folder(fetching, err);
}

/* As a clone does, it takes every branch and tag. Of the other refs, such as refs/pull/1/head, it takes only one that
 * `ref` names. */
static bool plan_fetch(struct fetching *fetching, struct error *err)
{
    OWNED(buffer) struct buffer known = {0};
    if (!list_known(fetching, &known, err))
        return false;
    OWNED(json) json_t *seen = json_object();
    for (char *rest = known.data, *id; (id = strsep(&rest, "\n")) && *id;) {
        if (!json_object_get(seen, id) && fetching->haves.count < HAVES_MAX)
            strings_add(&fetching->haves, id);
        json_object_set_new(seen, id, json_true());
    }
    const struct advertisement *advertised = &fetching->advertised;
    const char *ref = fetching->request->ref;
    for (size_t i = 0; i < advertised->names.count; i++) {
        const char *name = advertised->names.items[i], *id = advertised->ids.items[i];
        if (same_text(name, "HEAD"))
            name = "refs/remotes/origin/HEAD";
        else if (!starts_with(name, "refs/heads/") && !starts_with(name, "refs/tags/") && !same_text(name, ref) &&
                 !same_text(id, ref))
            continue;
        buffer_printf(&fetching->refs, "%s %s\n", id, name);
        if (!json_object_get(seen, id))
            strings_add(&fetching->wants, id);
        json_object_set_new(seen, id, json_true());
    }
    return fetching->refs.size || error_as(err, CODE_NOT_FOUND, "the repository is empty; push a commit to it");
}

/* Writes the pack, without what comes before it, to `pack_fd`. */
static bool download_pack(const struct fetching *fetching, int pack_fd, struct error *err)
{
    const struct mirror_request *request = fetching->request;
    OWNED_MEMORY char *url = xasprintf("%s/git-upload-pack", fetching->url);
    OWNED_MEMORY char *body = upload_pack_request(&fetching->advertised, &fetching->wants, &fetching->haves);
    OWNED(spool) struct spool *spool = spool_new(request->tmp_folder);
    OWNED(buffer) struct buffer final_url = {0};
    if (!request->http(request->context, url, body, spool_write, spool, &final_url, err))
        return false;
    const struct blob answer = spool_cut(spool);
    OWNED(buffer) struct buffer start = {0};
    size_t offset;
    return blob_stream_range(&answer, 0, ACKNOWLEDGEMENTS_BYTES_MAX, sink_to_buffer, &start, err) &&
           upload_pack_find(buffer_text(&start), start.size, &offset, err) &&
           blob_stream_range(&answer, (int64_t)offset, answer.size_bytes, sink_to_fd, &pack_fd, err);
}

static bool take_pack(const struct fetching *fetching, int pack_fd, struct error *err)
{
    const struct git *git = &fetching->git;
    OWNED(buffer) struct buffer tips = {0};
    for (size_t i = 0; i < fetching->wants.count; i++)
        buffer_printf(&tips, "%s\n", fetching->wants.items[i]);
    if (!git_run_on_files(git, NULL, IN_MIRROR(fetching, "index-pack", "--stdin", "--fix-thin"), pack_fd, -1, err))
        return false;
    if (git_run(git, NULL, IN_MIRROR(fetching, "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"), &tips,
                NULL, err))
        return true;
    return error_wrap(err, "the server sent only part of the history, as one with a shallow clone does");
}

/* The mirror may be what is damaged, so the next fetch starts from nothing. Returns false. */
static bool discard_mirror(const struct fetching *fetching)
{
    folder_empty(fetching->folder, IGNORED_ERROR);
    return false;
}

static bool update(const struct mirror_request *request, const char *folder, struct error *err)
{
    OWNED(fetching) struct fetching fetching = {.request = request, .folder = folder};
    if (!list_remote_refs(&fetching, err) || !prepare_folder(&fetching, err))
        return false;
    if (!plan_fetch(&fetching, err))
        return false;
    if (fetching.wants.count) {
        OWNED_FD int pack_fd = file_anonymous(request->tmp_folder, err);
        if (pack_fd < 0 || !download_pack(&fetching, pack_fd, err))
            return false;
        if (!take_pack(&fetching, pack_fd, err))
            return discard_mirror(&fetching);
    }
    if (!replace_file(folder, "packed-refs", fetching.refs.data, err))
        return false;
    /* This joins the packs once there are fifty. */
    return !fetching.wants.count ||
           git_run(&fetching.git, NULL, IN_MIRROR(&fetching, "-c", "gc.autoDetach=false", "gc", "--auto", "--quiet"),
                   NULL, NULL, err) ||
           discard_mirror(&fetching);
}

static bool open_mirror(const char *folder, const char *tmp_folder, const char *ref, struct git *out, struct error *err)
{
    OWNED_MEMORY char *real = realpath(folder, NULL);
    return git_open(out, real ? real : folder, &(struct strings){0}, tmp_folder, err) && git_select(out, ref, err);
}

bool mirror_fetch(const struct mirror_request *request, struct mirror *out, struct error *err)
{
    OWNED_MEMORY char *folder =
        xasprintf("%s/" MIRRORS_FOLDER "/%s", request->home, digest_of(request->url, strlen(request->url)).hex);
    if (!make_folders(folder, 0700, err))
        return false;
    out->lock_fd = folder_lock(folder, LOCK_EX);
    if (out->lock_fd < 0)
        return error_errno(err, "cannot lock %s", folder);

    OWNED_MEMORY char *key = xasprintf("%s\n%s", request->run, request->ref ? request->ref : "");
    OWNED_MEMORY char *run_file = xasprintf(RUNS_FOLDER "/%s", digest_of(key, strlen(key)).hex);
    OWNED_MEMORY char *earlier = git_read_small(folder, run_file);
    if (earlier && *earlier) {
        char *branch = earlier;
        if (!open_mirror(folder, request->tmp_folder, strsep(&branch, " "), &out->git, err))
            return false;
        out->git.branch = xstrdup(branch);
        return true;
    }
    struct git *git = &out->git;
    if (!update(request, folder, err) || !open_mirror(folder, request->tmp_folder, request->ref, git, err))
        return false;
    OWNED_MEMORY char *chosen =
        xasprintf("%s%s%s", git->commit, git->branch ? " " : "", git->branch ? git->branch : "");
    return replace_file(folder, run_file, chosen, err);
}

void mirror_cleanup(struct mirror *mirror)
{
    git_cleanup(&mirror->git);
    fd_cleanup(&mirror->lock_fd);
}

static bool is_unused(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && (time(NULL) - about.st_mtime) * SECOND_MS > UNUSED_MS;
}

/* The folder itself stays, as another process may be waiting for its lock. */
static void prune_mirror(const char *folder)
{
    OWNED_FD int lock_fd = folder_lock(folder, LOCK_EX | LOCK_NB);
    if (lock_fd < 0)
        return;
    if (is_unused(folder))
        folder_empty(folder, IGNORED_ERROR);
    OWNED_MEMORY char *runs = path_join(folder, RUNS_FOLDER);
    OWNED(strings) struct strings names = {0};
    folder_list(runs, &names, IGNORED_ERROR);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *path = path_join(runs, names.items[i]);
        if (is_unused(path))
            unlink(path);
    }
}

void mirrors_prune(const char *home)
{
    OWNED_MEMORY char *parent = path_join(home, MIRRORS_FOLDER);
    OWNED(strings) struct strings names = {0};
    folder_list(parent, &names, IGNORED_ERROR);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *folder = path_join(parent, names.items[i]);
        prune_mirror(folder);
    }
}
