#include "runtimes/images/host_certificates.h"

#include <endian.h>
#include <nettle/sha1.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "jobs/base/files.h"
#include "jobs/base/text.h"
#include "jobs/base/units.h"
#include "runtimes/images/rooted.h"

#define PUBLIC_FOLDER "/usr/share/ca-certificates/mozilla"
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"

/* The authorities so far, in both forms. */
struct authorities {
    struct buffer bundle;
    struct buffer java_entries;
    uint32_t java_count;
};

static void authorities_cleanup(struct authorities *all)
{
    buffer_cleanup(&all->bundle);
    buffer_cleanup(&all->java_entries);
}

/* Appends the last `size` bytes of the number, the most significant first. */
static void add_number(struct buffer *out, uint64_t number, size_t size)
{
    const uint64_t big_endian = htobe64(number);
    buffer_append(out, (const char *)&big_endian + sizeof(big_endian) - size, size);
}

/* A JKS entry for a trusted certificate: the tag 2, an alias, a time, a type, and the certificate as DER. */
static void add_java_entry(struct authorities *all, const char *pem)
{
    const char *begin = strstr(pem, PEM_BEGIN), *body = begin ? begin + strlen(PEM_BEGIN) : "";
    OWNED(buffer) struct buffer der = {0};
    if (!base64_decode(&der, body, strcspn(body, "-")) || !der.size)
        return;
    struct buffer *out = &all->java_entries;
    add_number(out, 2, 4);
    add_number(out, strlen("public-0000"), 2);
    buffer_printf(out, "public-%04u", all->java_count++);
    add_number(out, 0, 8);
    add_number(out, strlen("X.509"), 2);
    buffer_add(out, "X.509");
    add_number(out, der.size, 4);
    buffer_append(out, der.data, der.size);
}

/* A JKS file ends with the SHA-1 of its password in UTF-16, a fixed phrase, and all that came before. */
static bool write_java_store(const struct authorities *all, const char *folder, struct error *err)
{
    static const char prefix[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    OWNED(buffer) struct buffer store = {0};
    add_number(&store, 0xfeedfeed00000002, 8); /* the format, and its version */
    add_number(&store, all->java_count, 4);
    buffer_append(&store, buffer_text(&all->java_entries), all->java_entries.size);
    struct sha1_ctx state;
    uint8_t sum[SHA1_DIGEST_SIZE];
    sha1_init(&state);
    sha1_update(&state, sizeof(prefix) - 1, (const uint8_t *)prefix);
    sha1_update(&state, store.size, (const uint8_t *)store.data);
    sha1_digest(&state, sizeof(sum), sum);
    buffer_append(&store, sum, sizeof(sum));
    OWNED_MEMORY char *path = path_join(folder, "java/cacerts");
    if (!rooted_make_parents(path, err) || !file_write(path, store.data, store.size, 0644, err))
        return false;
    return chmod(path, 0644) == 0 || error_errno(err, "cannot write %s", path); /* whatever our umask is */
}

bool host_certificates_write(const char *host, const char *root, struct error *err)
{
    OWNED_MEMORY char *from = xasprintf("%s" CERTIFICATES_FOLDER, host);
    OWNED_MEMORY char *to = xasprintf("%s" CERTIFICATES_FOLDER, root);
    OWNED_MEMORY char *public = xasprintf("%s" PUBLIC_FOLDER, host);
    OWNED(strings) struct strings names = {0};
    OWNED(authorities) struct authorities all = {0};
    if (!folder_list(from, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_MEMORY char *original = path_join(from, names.items[i]);
        OWNED_MEMORY char *link = path_join(to, names.items[i]);
        OWNED_MEMORY char *real = realpath(original, NULL);
        OWNED(buffer) struct buffer pem = {0};
        if (!real || !path_is_within(real, public))
            continue;
        if (!rooted_make_parents(link, err))
            return false;
        if (symlink(real + strlen(host), link) != 0)
            return error_errno(err, "cannot copy the link %s", original);
        if (!ends_with(link, ".pem")) /* the others are the same certificates, by their hashes */
            continue;
        if (!file_read(real, MIB, &pem, err))
            return false;
        buffer_printf(&all.bundle, "%s\n", buffer_text(&pem));
        add_java_entry(&all, buffer_text(&pem));
    }
    if (!all.bundle.size)
        return true;
    return rooted_write(root, CERTIFICATES_FOLDER "/ca-certificates.crt", all.bundle.data, err) &&
           write_java_store(&all, to, err);
}
