#include "runtimes/gateway/services/scrub.h"

#include <ctype.h>
#include <string.h>

/* A shorter one, such as a local server's placeholder, is found all over honest text and HTTP's own. Masking it would
 * break the answer, and the gaps would spell it out. */
enum { SECRET_MIN_BYTES = 6 };

static void learn_once(struct strings *secrets, const char *form)
{
    if (!strings_contain(secrets, form))
        strings_add(secrets, form);
}

/* Learns the text with a backslash before each of `special`. */
static void learn_escaped(struct strings *secrets, const char *text, const char *special)
{
    OWNED(buffer) struct buffer form = {0};
    for (const char *c = text; *c; c++)
        buffer_printf(&form, strchr(special, *c) ? "\\%c" : "%c", *c);
    learn_once(secrets, buffer_text(&form));
}

static void learn_forms(struct strings *secrets, const char *text)
{
    if (strlen(text) < SECRET_MIN_BYTES)
        return;
    learn_once(secrets, text);
    learn_escaped(secrets, text, "\"\\");
    learn_escaped(secrets, text, "\"\\/");
    OWNED(buffer) struct buffer form = {0};
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        buffer_printf(&form, isalnum(*c) || strchr("-._~", *c) ? "%c" : "%%%02X", *c);
    learn_once(secrets, buffer_text(&form));
}

void scrub_learn(struct strings *secrets, const char *credential)
{
    /* The token of "Bearer TOKEN" goes first: once it is masked, what is left is no secret. */
    const char *space = strchr(credential, ' ');
    if (space)
        learn_forms(secrets, space + 1);
    learn_forms(secrets, credential);
}

void scrub(const struct strings *secrets, char *data, size_t size)
{
    for (size_t i = 0; i < secrets->count && size; i++) {
        const char *secret = secrets->items[i];
        size_t length = strlen(secret);
        for (char *at = data; (at = memmem(at, size - (size_t)(at - data), secret, length)); at += length)
            memset(at, '*', length);
    }
}

size_t scrub_undecided(const struct strings *secrets, const char *data, size_t size)
{
    size_t longest = 0;
    for (size_t i = 0; i < secrets->count; i++)
        longest = (size_t)max64((int64_t)longest, (int64_t)strlen(secrets->items[i]));
    size_t held = 0;
    while (held < size && held + 1 < longest && data[size - held - 1] != '\n')
        held++;
    return held;
}
