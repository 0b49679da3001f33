#include "jobs/git/wire.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/git/commit.h"

enum { LENGTH_DIGITS = 4 };

/* A "pkt-line": four hex digits that count themselves too, and then the text. 0000 is a separator with no text. */
struct line {
    const char *text;
    size_t size; /* without its line end */
};

static bool next_line(const char *data, size_t size, size_t *offset, struct line *out)
{
    if (size - *offset < LENGTH_DIGITS)
        return false;
    char digits[LENGTH_DIGITS + 1] = "";
    memcpy(digits, data + *offset, LENGTH_DIGITS);
    size_t length = same_text(digits, "0000") ? LENGTH_DIGITS : strtoul(digits, NULL, 16);
    if (strspn(digits, "0123456789abcdefABCDEF") != LENGTH_DIGITS || length < LENGTH_DIGITS || length > size - *offset)
        return false;
    *out = (struct line){data + *offset + LENGTH_DIGITS, length - LENGTH_DIGITS};
    out->size -= out->size && out->text[out->size - 1] == '\n';
    *offset += length;
    return true;
}

static bool check_no_refusal(const struct line *line, struct error *err)
{
    OWNED_MEMORY char *text = xstrndup(line->text, line->size);
    return !starts_with(text, "ERR ") || error_invalid(err, "the server says: %.300s", text + strlen("ERR "));
}

static bool is_ref_name(const char *name)
{
    return git_ref_check(name, IGNORED_ERROR) &&
           (same_text(name, "HEAD") || (starts_with(name, "refs/") && path_is_plain(name) && !strstr(name, "/.")));
}

/* ID NAME. On the first line a NUL and the capabilities follow. */
static void add_ref(const struct line *line, struct advertisement *out)
{
    OWNED_MEMORY char *id = xstrndup(line->text, line->size);
    const size_t size = strlen(id);
    OWNED_MEMORY char *capabilities = size < line->size ? xstrndup(line->text + size + 1, line->size - size - 1) : NULL;
    for (char *rest = capabilities, *word; (word = strsep(&rest, " "));)
        strings_add(&out->capabilities, word);
    char *name = id;
    strsep(&name, " ");
    if (name && git_is_object_id(id) && is_ref_name(name)) {
        strings_add(&out->ids, id);
        strings_add(&out->names, name);
    }
}

bool advertisement_read(const char *data, size_t size, struct advertisement *out, struct error *err)
{
    static const char heading[] = "# service=git-upload-pack";
    struct line line;
    size_t offset = 0;
    if (!next_line(data, size, &offset, &line))
        line.size = 0;
    if (line.size && !check_no_refusal(&line, err))
        return false;
    if (line.size != strlen(heading) || memcmp(line.text, heading, line.size) != 0)
        return error_invalid(err, "the answer is not a git server's; give the URL that `git clone` takes, at a server "
                                  "that runs git (plain files, the \"dumb\" protocol, will not do)");
    while (next_line(data, size, &offset, &line)) {
        if (!check_no_refusal(&line, err))
            return false;
        add_ref(&line, out);
    }
    return (offset == size && !line.size) || error_invalid(err, "the server's list of branches is cut short");
}

const char *advertisement_head(const struct advertisement *advertised)
{
    for (size_t i = 0; i < advertised->capabilities.count; i++) {
        const char *word = advertised->capabilities.items[i];
        if (starts_with(word, "symref=HEAD:refs/heads/") && is_ref_name(word + strlen("symref=HEAD:")))
            return word + strlen("symref=HEAD:");
    }
    return NULL;
}

void advertisement_cleanup(struct advertisement *advertised)
{
    strings_cleanup(&advertised->names);
    strings_cleanup(&advertised->ids);
    strings_cleanup(&advertised->capabilities);
}

static void add_line(struct buffer *out, const char *word, const char *id, const char *more)
{
    buffer_printf(out, "%04zx%s %s%s\n", LENGTH_DIGITS + strlen(word) + strlen(id) + strlen(more) + 2, word, id, more);
}

char *upload_pack_request(const struct advertisement *advertised, const struct strings *wants,
                          const struct strings *haves)
{
    static const char *const useful[] = {"multi_ack_detailed", "thin-pack", "ofs-delta", "no-progress",
                                         "object-format=sha256"};
    OWNED(buffer) struct buffer chosen = {0};
    for (size_t i = 0; i < COUNT_OF(useful); i++)
        if (strings_contain(&advertised->capabilities, useful[i]))
            buffer_printf(&chosen, " %s", useful[i]);
    struct buffer body = {0};
    for (size_t i = 0; i < wants->count; i++)
        add_line(&body, "want", wants->items[i], i ? "" : buffer_text(&chosen));
    buffer_add(&body, "0000");
    for (size_t i = 0; i < haves->count; i++)
        add_line(&body, "have", haves->items[i], "");
    buffer_add(&body, "0009done\n");
    return buffer_take(&body);
}

bool upload_pack_find(const char *data, size_t size, size_t *offset, struct error *err)
{
    *offset = 0;
    for (struct line line; next_line(data, size, offset, &line);) /* which of the haves it knows */
        if (!check_no_refusal(&line, err))
            return false;
    return (size - *offset >= strlen("PACK") && memcmp(data + *offset, "PACK", strlen("PACK")) == 0) ||
           error_invalid(err, "the server sent no pack");
}
