#include "jobs/manifest/install.h"

#include "jobs/base/embedded.h"
#include "jobs/policy/network_rules.h"

EMBEDDED(install_sh)

void install_script_quote(struct buffer *script, const char *word)
{
    buffer_add(script, " '");
    for (const char *at = word; *at; at++) {
        if (*at == '\'')
            buffer_add(script, "'\\''");
        else
            buffer_append(script, at, 1);
    }
    buffer_add(script, "'");
}

void install_script_add_word(struct buffer *script, const char *start, const char *word)
{
    buffer_add(script, start);
    install_script_quote(script, word);
    buffer_add(script, "\n");
}

void install_script_add(struct buffer *script, const char *start, const struct strings *words)
{
    buffer_add(script, start);
    for (size_t i = 0; words && i < words->count; i++)
        install_script_quote(script, words->items[i]);
    buffer_add(script, "\n");
}

bool install_script_begin(struct buffer *script, const json_t *indexes, struct strings *hosts, struct error *err)
{
    static const struct {
        const char *key, *variable, *plain_http_variable;
    } managers[] = {{"pip_index", "PIP_INDEX_URL", "PIP_TRUSTED_HOST"}, {"npm_registry", "npm_config_registry", NULL}};

    OWNED(strings) struct strings variables = {0};
    for (size_t i = 0; i < COUNT_OF(managers); i++) {
        const char *address = json_text_at(indexes, managers[i].key);
        struct url url;
        if (!address)
            continue;
        if (!url_parse(address, &url, err))
            return false;
        strings_addf(&variables, "%s=%s", managers[i].variable, address);
        if (managers[i].plain_http_variable && !url.tls)
            strings_addf(&variables, "%s=%s", managers[i].plain_http_variable, endpoint_text(&url.endpoint, 80).text);
        if (hosts)
            strings_add(hosts, endpoint_text(&url.endpoint, 0).text);
    }
    buffer_add(script, embedded_install_sh);
    if (variables.count)
        install_script_add(script, "export", &variables);
    return true;
}
