/* The input is read as an .npmrc, and as a page of a private index. */
#include <stdlib.h>
#include <string.h>

#include "jobs/manifest/npmrc_logins.h"
#include "runtimes/gateway/services/links.h"

static void rewrite(const char *data, size_t size, size_t first_size, struct buffer *out)
{
    struct link_rewriter links = {.from = "https://a.test/a", .to = "http://b.test"};
    links_rewrite(&links, data, first_size, false, out);
    links_rewrite(&links, data + first_size, size - first_size, true, out);
    buffer_cleanup(&links.held);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED_MEMORY char *text = xstrndup((const char *)data, size);
    OWNED(buffer) struct buffer clean = {0};
    OWNED(buffer) struct buffer again = {0};
    npmrc_is_setting(text);
    npmrc_without_logins(text, &clean);
    if (npmrc_without_logins(buffer_text(&clean), &again))
        abort();

    /* Where a reply is split must not matter. */
    OWNED(buffer) struct buffer whole = {0};
    OWNED(buffer) struct buffer split = {0};
    rewrite((const char *)data, size, size, &whole);
    rewrite((const char *)data, size, size / 2, &split);
    if (whole.size != split.size || memcmp(buffer_text(&whole), buffer_text(&split), whole.size) != 0)
        abort();
    return 0;
}
