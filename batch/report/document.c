#include "batch/report/document.h"

#include <nettle/base64.h>
#include <nettle/sha2.h>
#include <string.h>

#include "jobs/base/embedded.h"

EMBEDDED(document_html)
EMBEDDED(report_html)
EMBEDDED(live_html)
EMBEDDED(report_css)
EMBEDDED(live_css)
EMBEDDED(elements_js)
EMBEDDED(charts_js)
EMBEDDED(trace_js)
EMBEDDED(job_js)
EMBEDDED(sections_js)
EMBEDDED(report_js)
EMBEDDED(patch_js)
EMBEDDED(server_js)
EMBEDDED(address_js)
EMBEDDED(output_js)
EMBEDDED(diff_js)
EMBEDDED(open_jobs_js)
EMBEDDED(search_js)
EMBEDDED(runs_js)
EMBEDDED(activity_js)
EMBEDDED(live_js)

#define SHARED_SCRIPTS \
    embedded_elements_js, embedded_charts_js, embedded_trace_js, embedded_job_js, embedded_sections_js

/* The lists end with NULL. */
static const struct document {
    const char *title, *body, *connects_to, *styles[3], *scripts[20];
} documents[] = {
    [DOCUMENT_REPORT] = {"sandbatch report",
                         embedded_report_html,
                         "'none'",
                         {embedded_report_css},
                         {SHARED_SCRIPTS, embedded_report_js}},
    [DOCUMENT_LIVE] = {"sandbatch",
                       embedded_live_html,
                       "'self'",
                       {embedded_report_css, embedded_live_css},
                       {SHARED_SCRIPTS, embedded_patch_js, embedded_server_js, embedded_address_js, embedded_output_js,
                        embedded_diff_js, embedded_open_jobs_js, embedded_search_js, embedded_runs_js,
                        embedded_activity_js, embedded_live_js}},
};

static char *joined(const char *const *texts)
{
    struct buffer whole = {0};
    for (; *texts; texts++)
        buffer_add(&whole, *texts);
    return buffer_take(&whole);
}

/* The name by which a Content-Security-Policy permits these texts, joined. The caller frees it. */
static char *policy_hash(const char *const *texts)
{
    OWNED_MEMORY char *text = joined(texts);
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

char *document_policy(enum document_kind kind)
{
    OWNED_MEMORY char *style_hash = policy_hash(documents[kind].styles);
    OWNED_MEMORY char *script_hash = policy_hash(documents[kind].scripts);
    return xasprintf("default-src 'none'; style-src '%s'; script-src '%s'; connect-src %s; img-src data:; "
                     "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
                     style_hash, script_hash, documents[kind].connects_to);
}

void document_append(struct buffer *out, enum document_kind kind, const json_t *data)
{
    const struct document *document = &documents[kind];
    OWNED_MEMORY char *policy = document_policy(kind);
    OWNED_MEMORY char *style = joined(document->styles);
    OWNED_MEMORY char *script = joined(document->scripts);
    OWNED_MEMORY char *json = json_without_tags(data);
    /* In the template's order. Only the template is searched, never what was put into it. */
    const struct {
        const char *mark, *text;
    } slots[] = {
        {"{{policy}}", policy}, {"{{title}}", document->title}, {"{{style}}", style}, {"{{body}}", document->body},
        {"{{data}}", json},     {"{{script}}", script},
    };
    const char *rest = embedded_document_html;
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        const char *mark = strstr(rest, slots[i].mark);
        buffer_append(out, rest, (size_t)(mark - rest));
        buffer_add(out, slots[i].text);
        rest = mark + strlen(slots[i].mark);
    }
    buffer_add(out, rest);
}
