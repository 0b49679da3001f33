#include "jobs/manifest/gateway_ports.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_PORT = 3128 };

static void add_next_port(json_t *ports, int *next, json_t *purpose)
{
    for (;; ++*next) {
        OWNED_MEMORY char *port = xasprintf("%d", *next);
        if (!json_object_get(ports, port)) {
            json_object_set_new(ports, port, purpose);
            return;
        }
    }
}

json_t *gateway_ports_plan(const struct spec *spec)
{
    json_t *ports = json_object();
    const char *port;
    json_t *target;
    json_object_foreach (spec->network_forward, port, target)
        json_object_set_new(ports, port, json_pack("{ss}", "forward", json_string_value(target)));
    int next = FIRST_PORT;
    if (spec->network != NETWORK_NONE)
        add_next_port(ports, &next, json_pack("{sb}", "proxy", true));
    for (size_t i = 0; i < spec->services.count; i++)
        add_next_port(ports, &next, json_pack("{ss}", "service", spec->services.items[i]));
    return ports;
}

static const char *port_of_service(json_t *ports, const char *name)
{
    const char *port;
    json_t *purpose;
    json_object_foreach (ports, port, purpose)
        if (same_text(json_text_at(purpose, "service"), name))
            return port;
    return NULL;
}

static bool fill_text(const struct spec *spec, char **text, struct error *err)
{
    OWNED(buffer) struct buffer filled = {0};
    const char *rest = *text;
    for (const char *start = rest; (start = strstr(start, "${{")); start += strlen("${{")) {
        const char *word = start + strlen("${{") + strspn(start + strlen("${{"), " ");
        if (!starts_with(word, "services."))
            continue;
        word += strlen("services.");
        OWNED_MEMORY char *name = xstrndup(word, strcspn(word, " }"));
        const char *end = word + strlen(name) + strspn(word + strlen(name), " ");
        OWNED(json) json_t *ports = gateway_ports_plan(spec);
        const char *port = port_of_service(ports, name);
        if (!starts_with(end, "}}"))
            return error_invalid(err, "write ${{ services.%.100s }}, with nothing else between the braces", name);
        if (!port) {
            OWNED_MEMORY char *hint = schema_hint(name, &spec->services);
            return error_invalid(err, "the job has no service \"%.100s\"%s", name,
                                 *hint ? hint : "; list it under `services`");
        }
        buffer_append(&filled, rest, (size_t)(start - rest));
        buffer_printf(&filled, "http://127.0.0.1:%s", port);
        rest = end + strlen("}}");
    }
    if (filled.size) {
        buffer_add(&filled, rest);
        free(*text);
        *text = buffer_take(&filled);
    }
    return true;
}

bool gateway_ports_fill(struct spec *spec, const struct node *node, struct error *err)
{
    for (size_t i = 0; i < spec->env.count; i++)
        if (!fill_text(spec, &spec->env.items[i], err))
            return node_blame(node_at_key(node, "env"), err);
    /* Without services, such text in a command is the command's own. */
    for (size_t i = 0; spec->services.count && i < spec->command.count; i++)
        if (!fill_text(spec, &spec->command.items[i], err))
            return node_blame(node_at_key(node, "command"), err);
    return true;
}
