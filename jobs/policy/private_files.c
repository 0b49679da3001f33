#include "jobs/policy/private_files.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/blob.h"
#include "jobs/base/files.h"
#include "jobs/base/text.h"
#include "jobs/yaml/document.h"

enum { COPY_MIN_BYTES = 12, PADDING_MAX_BYTES = 8, CREDENTIAL_MAX_BYTES = 16 * 1024 };

static void add_credential(struct private_files *files, const char *folder, const char *name)
{
    OWNED_MEMORY char *path = name[0] == '/' ? xstrdup(name) : path_join(folder, name);
    struct stat status;
    OWNED_MEMORY char *real = realpath(path, NULL);
    if (!real || stat(real, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    struct credential_file *file = APPEND(files->credentials, files->credential_count);
    *file = (struct credential_file){.path = TAKE(real), .status = status};
    if (status.st_size >= COPY_MIN_BYTES)
        file_read(file->path, CREDENTIAL_MAX_BYTES, &file->content, IGNORED_ERROR);
}

/* In settings, every `file` is a credential's, except that of a language. */
static void add_named_below(struct private_files *files, const char *folder, const struct node *node)
{
    for (size_t i = 0; i < node->count; i++) {
        const char *key = node->kind == NODE_MAP && i % 2 ? node->items[i - 1]->text : NULL;
        if (same_text(key, "file") && node->items[i]->kind == NODE_SCALAR)
            add_credential(files, folder, node->items[i]->text);
        else if (!same_text(key, "languages"))
            add_named_below(files, folder, node->items[i]);
    }
}

/* For a file that is not valid YAML at the moment: takes what follows each "file:". */
static void add_named_in_text(struct private_files *files, const char *folder, const char *path)
{
    OWNED(buffer) struct buffer text = {0};
    file_read(path, DOCUMENT_BYTES_MAX, &text, IGNORED_ERROR);
    for (const char *at = buffer_text(&text); (at = strstr(at, "file:"));) {
        at += strlen("file:");
        at += strspn(at, " \t'\"");
        OWNED_MEMORY char *name = xstrndup(at, strcspn(at, " \t\r\n'\",}"));
        add_credential(files, folder, name);
    }
}

static void add_named_in(struct private_files *files, const char *folder, const char *name)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) /* reading a pipe would hold up every submission */
        return;
    OWNED(documents) struct documents *settings = documents_read_settings(path, IGNORED_ERROR);
    if (!settings)
        add_named_in_text(files, folder, path);
    else if (settings->count)
        add_named_below(files, folder, settings->roots[0]);
}

struct private_files *private_files_load(const char *home)
{
    struct private_files *files = xcalloc(1, sizeof(*files));
    OWNED_MEMORY char *folder = path_join(home, "policies");
    OWNED(strings) struct strings names = {0};
    folder_list(folder, &names, IGNORED_ERROR);
    for (size_t i = 0; i < names.count; i++)
        if (ends_with(names.items[i], ".yaml"))
            add_named_in(files, folder, names.items[i]);
    add_named_in(files, home, "config.yaml");
    return files;
}

void private_files_free(struct private_files *files)
{
    if (!files)
        return;
    for (size_t i = 0; i < files->credential_count; i++) {
        free(files->credentials[i].path);
        buffer_cleanup(&files->credentials[i].content);
    }
    free(files->credentials);
    free(files->last_ordinary_folder);
    free(files);
}

/* Drops what editors and `echo` add to a key: a byte order mark, and blanks or line ends after it. */
static const char *bare_key(const struct buffer *text, size_t *size)
{
    const char *start = buffer_text(text), *end = start + text->size;
    start += utf8_bom_size(start);
    while (end > start && strchr(" \t\r\n", end[-1]))
        end--;
    *size = (size_t)(end - start);
    return start;
}

static bool has_size_of_copy(int64_t size_bytes, const struct buffer *credential)
{
    size_t key_size;
    bare_key(credential, &key_size);
    return key_size && (size_t)size_bytes >= key_size && (size_t)size_bytes <= credential->size + PADDING_MAX_BYTES;
}

static bool is_same_key(const struct buffer *text, const struct buffer *credential)
{
    size_t key_size, found_size;
    const char *key = bare_key(credential, &key_size), *found = bare_key(text, &found_size);
    return found_size == key_size && memcmp(found, key, key_size) == 0;
}

static bool is_copy(const char *path, const struct stat *status, const struct buffer *credential)
{
    if (!S_ISREG(status->st_mode) || !has_size_of_copy(status->st_size, credential))
        return false;
    OWNED(buffer) struct buffer text = {0};
    file_read(path, (size_t)status->st_size, &text, IGNORED_ERROR);
    return is_same_key(&text, credential);
}

bool private_files_may_be_copy(const struct private_files *files, int64_t size_bytes)
{
    for (size_t i = 0; i < files->credential_count; i++)
        if (has_size_of_copy(size_bytes, &files->credentials[i].content))
            return true;
    return false;
}

const char *private_files_copied_in(const struct private_files *files, const struct blob *content)
{
    for (size_t i = 0; i < files->credential_count; i++) {
        const struct credential_file *file = &files->credentials[i];
        if (!has_size_of_copy(content->size_bytes, &file->content))
            continue;
        OWNED(buffer) struct buffer text = {0};
        if (!blob_stream(content, sink_to_buffer, &text, IGNORED_ERROR) || is_same_key(&text, &file->content))
            return file->path;
    }
    return NULL;
}

static bool check_no_credential(const struct private_files *files, const char *label, const char *real,
                                const struct stat *status, struct error *err)
{
    for (size_t i = 0; i < files->credential_count; i++) {
        const struct credential_file *file = &files->credentials[i];
        if (same_inode(&file->status, status) || is_copy(real, status, &file->content))
            return error_as(err, CODE_NOT_PERMITTED,
                            "\"%s\" holds a service's credential, which no job may read; keep it apart from job "
                            "files, and use `services`",
                            label);
    }
    return true;
}

bool private_files_is_database(const char *name)
{
    return same_text(name, HOME_DATABASE_NAME) || same_text(name, HOME_DATABASE_NAME "-wal") ||
           same_text(name, HOME_DATABASE_NAME ".partial");
}

static bool has_entry(const char *folder, const char *name)
{
    OWNED_MEMORY char *path = path_join(folder, name);
    return file_exists(path);
}

/* A database alone does not make one: it may have been copied beside a manifest. */
static bool is_home(const char *folder)
{
    return (has_entry(folder, HOME_DATABASE_NAME) || has_entry(folder, HOME_DATABASE_NAME ".partial")) &&
           (has_entry(folder, "blobs") || has_entry(folder, "policies"));
}

static bool is_in_home(struct private_files *files, const char *real, bool is_folder)
{
    size_t size = is_folder ? strlen(real) : (size_t)(strrchr(real, '/') - real);
    OWNED_MEMORY char *folder = xstrndup(real, size);
    while (*folder && !path_is_within(files->last_ordinary_folder, folder)) {
        if (is_home(folder))
            return true;
        *strrchr(folder, '/') = '\0';
    }
    free(files->last_ordinary_folder);
    files->last_ordinary_folder = xstrndup(real, size);
    return false;
}

static bool refuse_home(const char *label, struct error *err)
{
    return error_as(err, CODE_NOT_PERMITTED,
                    "\"%s\" is part of a sandbatch home or of its backup, which no job may read; keep that apart from "
                    "job files",
                    label);
}

bool private_files_check(struct private_files *files, const char *label, const char *real, const struct stat *status,
                         struct error *err)
{
    if (real[0] != '/') /* a pipe or a socket */
        return true;
    if (private_files_is_database(strrchr(real, '/') + 1) || is_in_home(files, real, S_ISDIR(status->st_mode)))
        return refuse_home(label, err);
    return check_no_credential(files, label, real, status, err);
}

bool private_files_check_tree(struct private_files *files, const char *real, bool find_copies, struct error *err)
{
    bool examines_files = false;
    for (size_t i = 0; i < files->credential_count; i++) {
        const struct credential_file *file = &files->credentials[i];
        if (path_is_within(file->path, real))
            return check_no_credential(files, file->path, file->path, &file->status, err);
        examines_files |= find_copies || file->status.st_nlink > 1;
    }
    if (is_in_home(files, real, true))
        return refuse_home(real, err);

    int options = FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV | (examines_files ? 0 : FTS_NOSTAT);
    FTS *walk = fts_open((char *[]){(char *)real, NULL}, options, NULL);
    if (!walk)
        return error_errno(err, "cannot read %s", real);
    bool clean = true;
    for (const FTSENT *entry; clean && (entry = fts_read(walk));) {
        if (private_files_is_database(entry->fts_name))
            clean = refuse_home(entry->fts_path, err);
        else if (examines_files && entry->fts_info == FTS_F)
            clean = check_no_credential(files, entry->fts_path, entry->fts_path, entry->fts_statp, err);
    }
    fts_close(walk);
    return clean;
}
