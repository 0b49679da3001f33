#include "jobs/sanitise/declaration.h"

#include <string.h>
#include <strings.h>

#include "jobs/sanitise/decode.h"

enum { HEAD_BYTES = 4096, NAME_BYTES_MAX = 40 };

#define BLANKS " \t\r\n"

struct span {
    size_t at;
    size_t size; /* 0 for none */
};

/* The name after `key` and a sign, if that comes before the first of `ends`. */
static struct span name_after(const char *head, const char *from, const char *key, const char *ends)
{
    const char *at = strcasestr(from, key);
    if (!at || at > from + strcspn(from, ends))
        return (struct span){0};
    at += strlen(key);
    at += strspn(at, BLANKS);
    if (!*at || !strchr("=:\"", *at))
        return (struct span){0};
    at += 1 + strspn(at + 1, BLANKS "\"'");
    size_t size = strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return (struct span){(size_t)(at - head), size <= NAME_BYTES_MAX ? size : 0};
}

static struct span in_comment(const char *head)
{
    struct span found = name_after(head, head, "coding", "\r\n");
    const char *second = head + strcspn(head, "\r\n");
    second += strspn(second, "\r\n");
    return found.size || *second != '#' ? found : name_after(head, second, "coding", "\r\n");
}

/* The first that starts after `offset`. XHTML has two. */
static struct span find(const struct buffer *text, size_t offset)
{
    OWNED_MEMORY char *head = xstrndup(buffer_text(text), HEAD_BYTES);
    struct span found = *head == '#'                    ? in_comment(head)
                        : starts_with(head, "@charset") ? name_after(head, head, "charset", ";")
                        : starts_with(head, "<?xml")    ? name_after(head, head, "encoding", ">")
                                                        : (struct span){0};
    const char *tag = head[strspn(head, BLANKS)] == '<' ? head : "";
    while ((!found.size || found.at <= offset) && (tag = strcasestr(tag, "<meta")))
        found = name_after(head, tag++, "charset", ">");
    return found.at > offset ? found : (struct span){0};
}

char *declared_encoding(const struct buffer *text)
{
    struct span found = find(text, 0);
    OWNED_MEMORY char *name = xstrndup(buffer_text(text) + found.at, found.size);
    /* UTF-8 needs no conversion, and a name that could be read as ASCII cannot be right about UTF-16. */
    bool is_unicode =
        strncasecmp(name, "UTF", 3) == 0 || strncasecmp(name, "UCS", 3) == 0 || strcasestr(name, "unicode");
    if (is_unicode || !encoding_check(name, IGNORED_ERROR))
        return NULL;
    return TAKE(name);
}

void declare_utf8(struct buffer *text)
{
    for (struct span found = {0}; (found = find(text, found.at)).size;) {
        if (found.size == strlen("UTF-8") && strncasecmp(text->data + found.at, "UTF-8", found.size) == 0)
            continue;
        OWNED(buffer) struct buffer old = *text;
        *text = (struct buffer){0};
        buffer_append(text, old.data, found.at);
        buffer_add(text, "UTF-8");
        buffer_append(text, old.data + found.at + found.size, old.size - found.at - found.size);
    }
}
