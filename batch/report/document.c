#include "batch/report/document.h"

#include <nettle/base64.h>
#include <nettle/sha2.h>
#include <string.h>

#include "jobs/base/embedded.h"

EMBEDDED(report_html)
EMBEDDED(report_css)
EMBEDDED(report_js)

/* The name by which a Content-Security-Policy permits this text. The caller frees it. */
static char *policy_hash(const char *text)
{
    struct sha256_ctx state;
    uint8_t digest[SHA256_DIGEST_SIZE];
    char encoded[BASE64_ENCODE_RAW_LENGTH(SHA256_DIGEST_SIZE) + 1] = {0};
    sha256_init(&state);
    sha256_update(&state, strlen(text), (const uint8_t *)text);
    sha256_digest(&state, sizeof(digest), digest);
    base64_encode_raw(encoded, sizeof(digest), digest);
    return xasprintf("sha256-%s", encoded);
}

/* JSON has a "<" only inside strings, where an escape means the same. The caller frees the result. */
static char *json_without_tags(const json_t *data)
{
    OWNED_MEMORY char *text = json_compact(data);
    OWNED(buffer) struct buffer out = {0};
    for (char *rest = text; rest;) {
        buffer_add(&out, strsep(&rest, "<"));
        buffer_add(&out, rest ? "\\u003c" : "");
    }
    return buffer_take(&out);
}

void report_document_append(struct buffer *out, const json_t *data)
{
    OWNED_MEMORY char *style_hash = policy_hash(embedded_report_css);
    OWNED_MEMORY char *script_hash = policy_hash(embedded_report_js);
    OWNED_MEMORY char *json = json_without_tags(data);
    /* In the template's order. Only the template is searched, never what was put into it. */
    const struct {
        const char *mark, *text;
    } slots[] = {
        {"{{style_hash}}", style_hash},     {"{{script_hash}}", script_hash},
        {"{{style}}", embedded_report_css}, {"{{data}}", json},
        {"{{script}}", embedded_report_js},
    };
    const char *rest = embedded_report_html;
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        const char *mark = strstr(rest, slots[i].mark);
        buffer_append(out, rest, (size_t)(mark - rest));
        buffer_add(out, slots[i].text);
        rest = mark + strlen(slots[i].mark);
    }
    buffer_add(out, rest);
}
