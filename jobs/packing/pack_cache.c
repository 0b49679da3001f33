#include "jobs/packing/pack_cache.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <nettle/base16.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "jobs/base/clock.h"
#include "jobs/base/json.h"

#define ENTRY_FOLDER "cache/packed"

enum {
    ENTRY_BYTES_MAX = 1 << 20,
    DIGEST_DIGITS = 64,
    /* A change within one tick of the last would not show in a file's times. */
    TICK_MS = 20,
    COARSE_TICK_MS = 2000,
    /* A pack keeps a descriptor for each file that was found, and must leave some for the rest of the process. */
    DESCRIPTOR_MAX = 512,
};

static struct digest digest_of_both(const char *first, const char *second)
{
    OWNED_MEMORY char *both = xasprintf("%s\n%s", first, second);
    return digest_of(both, strlen(both));
}

static struct digest stamp_of(const struct stat *file)
{
    const int64_t numbers[] = {(int64_t)file->st_dev, (int64_t)file->st_ino, file->st_size,        file->st_mtim.tv_sec,
                               file->st_mtim.tv_nsec, file->st_ctim.tv_sec,  file->st_ctim.tv_nsec};
    return digest_of(numbers, sizeof(numbers));
}

/* True once any further change to the file will show. */
static bool wait_until_changes_show(const struct stat *file)
{
    int64_t changed_ms = file->st_ctim.tv_sec * SECOND_MS + file->st_ctim.tv_nsec / 1000000;
    int64_t wait_ms = changed_ms + (file->st_ctim.tv_nsec ? TICK_MS : COARSE_TICK_MS) - clock_now_ms();
    if (wait_ms > 0 && wait_ms <= TICK_MS)
        clock_sleep_ms(wait_ms);
    return wait_ms <= TICK_MS;
}

/* A write through a memory map sets the file's times only if its page was clean. So this makes every page clean, and
 * is false where none ever is. */
static bool make_mapped_writes_show(int fd)
{
    struct statfs system;
    if (fstatfs(fd, &system) != 0 || system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC)
        return false;
    return fdatasync(fd) == 0;
}

static char *entry_path(const char *home, const struct digest *key)
{
    return xasprintf("%s/" ENTRY_FOLDER "/%.3s", home, key->hex);
}

/* An entry is a digest of its key and its JSON, and then the JSON. So a torn or damaged one is ignored. */
static json_t *read_entry(const char *home, const struct digest *key)
{
    OWNED_MEMORY char *path = entry_path(home, key);
    OWNED(buffer) struct buffer text = {0};
    if (!file_read(path, ENTRY_BYTES_MAX, &text, IGNORED_ERROR) || text.size <= DIGEST_DIGITS ||
        !starts_with(text.data, digest_of_both(key->hex, text.data + DIGEST_DIGITS).hex))
        return NULL;
    return json_loads(text.data + DIGEST_DIGITS, 0, NULL);
}

static void write_entry(const char *home, const struct digest *key, const char *json)
{
    OWNED_MEMORY char *path = entry_path(home, key);
    OWNED_MEMORY char *folder = path_join(home, ENTRY_FOLDER);
    OWNED_MEMORY char *text = xasprintf("%s%s", digest_of_both(key->hex, json).hex, json);
    (void)!(make_folders(folder, 0700, IGNORED_ERROR) && file_write(path, text, strlen(text), 0600, IGNORED_ERROR));
}

static bool read_pack_hash(const json_t *json, struct sha256_ctx *out)
{
    const char *hex = json_text_at(json, "pack_after");
    struct base16_decode_ctx decoder;
    size_t size;
    base16_decode_init(&decoder);
    return hex && strlen(hex) == BASE16_ENCODE_LENGTH(sizeof(*out)) &&
           base16_decode_update(&decoder, &size, (uint8_t *)out, strlen(hex), hex);
}

/* A pack's digest must never be made from stored bytes that were not checked: it would vouch for their damage. */
static bool open_content(struct cached_file *cached, const json_t *json)
{
    struct blob *content = &cached->content;
    content->size_bytes = json_integer_at(json, "size", -1);
    snprintf(content->sha256.hex, sizeof(content->sha256.hex), "%s", json_text_at(json, "sha256"));
    OWNED_MEMORY char *path = xasprintf("%s/" BLOB_FOLDER "/%s", cached->home, content->sha256.hex);
    OWNED_FD int fd = content->fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    bool sound = fd >= 0 && fd < DESCRIPTOR_MAX && fstat(fd, &file) == 0 && file.st_size == content->size_bytes &&
                 file.st_mtime == BLOB_SOUND_TIME;
    if (!sound || (!cached->has_pack_hash && !(blob_verify(content, &sound, IGNORED_ERROR) && sound)))
        return false;
    content->fd = TAKE_FD(fd);
    return true;
}

static void read_findings(const json_t *rows, struct findings *out)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *source, *kind, *action, *detail;
        if (json_unpack(json_array_get(rows, i), "[ssss]", &source, &kind, &action, &detail) == 0)
            findings_add(out, source, kind, action, "%s", detail);
    }
}

void pack_cache_find(struct cached_file *cached, const char *home, int fd, const char *packing,
                     const struct sha256_ctx *pack_before)
{
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || !wait_until_changes_show(&file))
        return;
    *cached = (struct cached_file){.home = home, .fd = fd, .stamp = stamp_of(&file)};
    /* Another build of the program may sanitise or scan otherwise. */
    OWNED(buffer) struct buffer settings = {0};
    file_append_stamp(&settings, "/proc/self/exe");
    buffer_add(&settings, packing);
    cached->file_key = digest_of_both(cached->stamp.hex, settings.data);
    cached->place_key = digest_of_both(cached->file_key.hex, digest_finish(pack_before).hex);

    OWNED(json) json_t *json = read_entry(home, &cached->place_key);
    cached->has_pack_hash = json && read_pack_hash(json, &cached->pack_after);
    if (!json)
        json = read_entry(home, &cached->file_key);
    cached->found = json && open_content(cached, json);
    cached->has_pack_hash &= cached->found;
    if (cached->found)
        read_findings(json_object_get(json, "findings"), &cached->findings);
    else if (!make_mapped_writes_show(fd))
        cached->home = NULL;
}

void pack_cache_save(const struct cached_file *cached, const struct blob *content, const struct findings *findings,
                     size_t first_finding, const struct sha256_ctx *pack_after)
{
    struct stat file;
    if (!cached->home || cached->has_pack_hash || content->size_bytes <= BLOB_INLINE_MAX ||
        fstat(cached->fd, &file) != 0 || !same_text(stamp_of(&file).hex, cached->stamp.hex))
        return;
    json_t *rows = json_array();
    for (size_t i = first_finding; i < findings->count; i++) {
        const struct finding *each = &findings->items[i];
        json_array_append_new(rows, json_pack("[ssss]", each->source, each->kind, each->action, each->detail));
    }
    char hex[BASE16_ENCODE_LENGTH(sizeof(*pack_after)) + 1] = {0};
    base16_encode_update(hex, sizeof(*pack_after), (const uint8_t *)pack_after);
    OWNED(json)
    json_t *json = json_pack("{sssIsoss}", "sha256", content->sha256.hex, "size", (json_int_t)content->size_bytes,
                             "findings", rows, "pack_after", hex);
    OWNED_MEMORY char *text = json_compact(json);
    write_entry(cached->home, &cached->file_key, text);
    write_entry(cached->home, &cached->place_key, text);
}

void cached_file_cleanup(struct cached_file *cached)
{
    if (cached->found)
        fd_cleanup(&cached->content.fd);
    findings_cleanup(&cached->findings);
}
