/* A tool's result: the same facts as text for a model and as structured content, and any images. */
#pragma once

#include "jobs/base/error.h"
#include "jobs/base/json.h"

/* In base64 these stay under the 5 MB that models take for an image, and the 10 MiB that clients take for a message. */
enum { IMAGE_BYTES_MAX = 3750000, IMAGES_BYTES_MAX = 6000000, IMAGES_MAX = 8 };

struct answer {
    json_t *data; /* may hold a record's special values */
    struct buffer text;
    json_t *images;
    size_t image_bytes;
};

struct answer answer_blank(void);
void answer_cleanup(struct answer *answer);

/* Takes `value`. NULL and JSON's null set nothing. */
void answer_set(struct answer *answer, const char *key, json_t *value);
/* Adds a line to the text alone. */
void answer_say(struct answer *answer, const char *format, ...) PRINTF_LIKE(2, 3);
void answer_say_json(struct answer *answer, const char *label, const json_t *value);
/* Something that the model should know, though it is no error. */
void answer_note(struct answer *answer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Makes it an error. The remedy says what the model can change. */
void answer_fail(struct answer *answer, const char *code, const char *message, const char *remedy_format, ...)
    PRINTF_LIKE(4, 5);

bool answer_has_room_for_image(const struct answer *answer, int64_t size_bytes);
/* False if it is no picture that models can see, or there is no room. */
bool answer_add_image(struct answer *answer, const char *data, size_t size);

json_t *answer_to_result(const struct answer *answer);
