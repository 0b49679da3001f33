/* What the command line and a server send each other: the line "sandbatch 1", a line of JSON (the head), and then any
 * bytes (the data).
 *
 * File names and a job's text need not be UTF-8, and JSON's strings must be. So each byte of a string or key travels as
 * the character with that number, as in Latin-1. */
#pragma once

#include "jobs/base/json.h"

#define MESSAGE_START "sandbatch 1\n"

/* Starts as {0}. It owns the head, and borrows the data. */
struct message {
    json_t *head; /* an object */
    const char *data;
    size_t size;
};

/* Appends all that comes before the data. */
void message_append_head(struct buffer *out, const json_t *head);
bool is_message(const void *bytes, size_t size);
/* Where the data starts, or 0 if the head is not complete yet. */
size_t message_head_size(const char *bytes, size_t size);
/* Parses a message. Input that is not a message, or whose head is larger than the limit, is an ERROR_INVALID. */
MUST_CHECK bool message_read(const char *bytes, size_t size, size_t head_bytes_max, struct message *out,
                             struct error *err);
void message_cleanup(struct message *message);

/* A JSON string of exactly these bytes, or JSON's null for NULL. It is valid only in a message's head. */
json_t *message_text(const char *text);
json_t *message_texts(const struct strings *list);
/* Sets a member of an object in a head, and takes ownership of `value`. The key need not be UTF-8. */
void message_set(json_t *object, const char *key, json_t *value);
