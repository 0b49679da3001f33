#include "runtimes/gateway/services/scrub.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "jobs/base/text.h"

/* A shorter one, such as a local server's placeholder, is found all over honest text and HTTP's own. Masking it would
 * break the answer, and the gaps would spell it out. */
enum { SECRET_MIN_BYTES = 6 };
/* The base64 of a shorter one would occur by chance in pictures and embeddings. */
enum { ENCODED_MIN_BYTES = 8 };
enum { ESCAPE_MAX_BYTES = 6 };

static void learn_once(struct strings *secrets, const char *form)
{
    if (!strings_contain(secrets, form))
        strings_add(secrets, form);
}

/* Learns the digits that only the text decides, where it begins `offset` bytes into a group of three. */
static void learn_base64(struct strings *secrets, const char *text, size_t offset)
{
    OWNED_MEMORY char *shifted = xasprintf("%*s%s", (int)offset, "", text);
    OWNED(buffer) struct buffer form = {0};
    base64_append(&form, shifted, strlen(shifted));
    buffer_resize(&form, strlen(shifted) * 8 / 6);
    buffer_consume(&form, (offset * 8 + 5) / 6);
    learn_once(secrets, form.data);
    for (char *c = form.data; (c = strpbrk(c, "+/"));) /* the alphabet for URLs */
        *c = *c == '+' ? '-' : '_';
    learn_once(secrets, form.data);
}

static void learn_hex(struct strings *secrets, const char *text, bool upper_case)
{
    OWNED(buffer) struct buffer form = {0};
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        buffer_printf(&form, upper_case ? "%02X" : "%02x", *c);
    learn_once(secrets, buffer_text(&form));
}

static void learn_forms(struct strings *secrets, const char *text)
{
    if (strlen(text) >= SECRET_MIN_BYTES)
        learn_once(secrets, text);
    if (strlen(text) < ENCODED_MIN_BYTES)
        return;
    for (size_t offset = 0; offset < 3; offset++)
        learn_base64(secrets, text, offset);
    learn_hex(secrets, text, false);
    learn_hex(secrets, text, true);
}

void scrub_learn(struct strings *secrets, const char *credential)
{
    /* Once the token of "Bearer TOKEN" is masked, what is left is no secret. */
    const char *space = strchr(credential, ' ');
    const char *token = space && strlen(space + 1) >= SECRET_MIN_BYTES ? space + 1 : credential;
    learn_forms(secrets, token);

    /* Basic authentication encodes USER:PASSWORD, or KEY: alone. A password by itself may be a common word. */
    OWNED(buffer) struct buffer login = {0};
    if (!base64_decode(&login, token, strlen(token)) || !strchr(buffer_text(&login), ':') ||
        strlen(login.data) != login.size || !text_is_valid(login.data, login.size))
        return;
    buffer_resize(&login, login.size - ends_with(login.data, ":"));
    learn_forms(secrets, login.data);
}

/* The size of the escape for `c` that `data` begins with, as JSON, a URL or HTML has it; or 0. */
static size_t escape_size(unsigned char c, const char *data, size_t size)
{
    if (isalnum(c) || !strchr("\\%&", *data))
        return 0;
    char forms[8][ESCAPE_MAX_BYTES + 1];
    snprintf(forms[0], sizeof(forms[0]), "\\%c", c);
    snprintf(forms[1], sizeof(forms[1]), "\\u%04x", c);
    snprintf(forms[2], sizeof(forms[2]), "%%%02x", c);
    snprintf(forms[3], sizeof(forms[3]), "%%25%02x", c);
    snprintf(forms[4], sizeof(forms[4]), "&#x%02x;", c);
    snprintf(forms[5], sizeof(forms[5]), "&#%d;", c);
    snprintf(forms[6], sizeof(forms[6]), "&#%03d;", c);
    static const char *const entities[256] = {['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;"};
    snprintf(forms[7], sizeof(forms[7]), "%s", entities[c] ? entities[c] : forms[6]);
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (strlen(forms[i]) <= size && strncasecmp(data, forms[i], strlen(forms[i])) == 0)
            return strlen(forms[i]);
    return 0;
}

/* The size of the secret that `data` begins with, or 0. Each library escapes its own choice of the punctuation. */
static size_t match_size(const char *secret, const char *data, size_t size)
{
    if (strlen(secret) <= size && memcmp(data, secret, strlen(secret)) == 0)
        return strlen(secret);
    size_t at = 0;
    for (; *secret && at < size; secret++) {
        const size_t escaped = escape_size((unsigned char)*secret, data + at, size - at);
        if (!escaped && data[at] != *secret)
            return 0;
        at += escaped ? escaped : 1;
    }
    return *secret ? 0 : at;
}

void scrub(const struct strings *secrets, char *data, size_t size)
{
    for (size_t i = 0; i < secrets->count && size; i++) {
        const char *secret = secrets->items[i], *end = data + size;
        size_t plain = 0; /* its beginning, which is never escaped */
        while (isalnum((unsigned char)secret[plain]))
            plain++;
        for (char *at = data; at < end && (at = memmem(at, (size_t)(end - at), secret, plain)); at++)
            memset(at, '*', match_size(secret, at, (size_t)(end - at)));
    }
}

static size_t escaped_size_max(const char *secret)
{
    size_t size = 0;
    for (; *secret; secret++)
        size += isalnum((unsigned char)*secret) ? 1 : ESCAPE_MAX_BYTES;
    return size;
}

size_t scrub_undecided(const struct strings *secrets, const char *data, size_t size)
{
    size_t longest = 0;
    for (size_t i = 0; i < secrets->count; i++)
        longest = (size_t)max64((int64_t)longest, (int64_t)escaped_size_max(secrets->items[i]));
    size_t held = 0;
    while (held < size && held + 1 < longest && data[size - held - 1] != '\n')
        held++;
    return held;
}
