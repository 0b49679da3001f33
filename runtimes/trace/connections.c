#include "runtimes/trace/connections.h"

#include <string.h>

enum { CONNECTIONS_MAX = 20000, ADDRESS_BYTES = 128 };

/* Takes `item`. */
static void append_at(json_t **lists, const char *address, json_t *item)
{
    if (!*lists)
        *lists = json_object();
    json_append_at(*lists, address, item);
}

bool connections_note_made(struct connections *connections, const char *address, int pid, int64_t time_ms)
{
    if (connections->made_count == CONNECTIONS_MAX)
        return false;
    connections->made_count++;
    append_at(&connections->made, address, json_pack("[iI]", pid, (json_int_t)time_ms));
    return true;
}

void connections_note_stream(struct connections *connections, const char *address, int64_t stream)
{
    if (connections->stream_count == CONNECTIONS_MAX || strlen(address) > ADDRESS_BYTES)
        return;
    connections->stream_count++;
    append_at(&connections->streams, address, json_sprintf("%lld", (long long)stream));
}

static void count_destinations(const json_t *destinations, int pid, int64_t time_ms, struct rows *rows)
{
    size_t i;
    json_t *destination;
    json_array_foreach (destinations, i, destination)
        rows_count_access(rows, pid, ACCESS_CONNECT, json_text_at(destination, "target"),
                          json_text_at(destination, "error"), time_ms);
}

/* Removes from `unclaimed` the streams that these connections became. */
static void count_address(const char *address, const json_t *made, const json_t *streams, json_t *unclaimed,
                          struct rows *rows)
{
    size_t i;
    json_t *connection;
    json_array_foreach (made, i, connection) {
        const int pid = (int)json_integer_value(json_array_get(connection, 0));
        const int64_t time_ms = json_integer_value(json_array_get(connection, 1));
        const char *stream = json_string_value(json_array_get(streams, i));
        const json_t *destinations = stream ? json_object_get(unclaimed, stream) : NULL;
        if (destinations) {
            count_destinations(destinations, pid, time_ms, rows);
            json_object_del(unclaimed, stream);
        } else {
            rows_count_access(rows, pid, ACCESS_CONNECT, address, NULL, time_ms);
        }
    }
}

void connections_count(const struct connections *connections, const json_t *destinations, struct rows *rows)
{
    OWNED(json) json_t *unclaimed = json_copy((json_t *)destinations);
    const char *key;
    json_t *list;
    json_object_foreach (connections->made, key, list)
        count_address(key, list, json_object_get(connections->streams, key), unclaimed, rows);
    /* What the gateway saw is listed even if no process can be named for it. */
    json_object_foreach (unclaimed, key, list)
        count_destinations(list, 0, json_integer_at(json_array_get(list, 0), "at", 0), rows);
}

void connections_cleanup(struct connections *connections)
{
    json_decref(connections->made);
    json_decref(connections->streams);
    *connections = (struct connections){0};
}
