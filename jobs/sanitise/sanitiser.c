#include "jobs/sanitise/sanitiser.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/text.h"
#include "jobs/sanitise/declaration.h"
#include "jobs/sanitise/decode.h"
#include "jobs/sanitise/json_scan.h"

/* Detection sees exactly this much, so that how the input arrives cannot change the result. */
enum { SAMPLE_BYTES = 64 * 1024 };

struct sanitiser {
    struct input_format format; /* final once `started` is set */
    sink_fn *sink;
    void *context;
    struct buffer sample;
    bool started;
    bool guessed;      /* only the sample says what this is */
    bool may_be_patch; /* its name says text, and its start says patch */
    bool had_bom;
    char *declared;  /* the encoding that the file declares, if nothing overrules it */
    bool redeclares; /* a declaration in the first chunk is still to be rewritten to say UTF-8 */
    bool patch_not_utf8;
    struct decoder decoder;
    struct buffer decoded;
    struct cleaner cleaner;
    struct json_scan json;
    struct json_keys keys;
};

struct sanitiser *sanitiser_new(struct input_format format, sink_fn *sink, void *context)
{
    struct sanitiser *sanitiser = xcalloc(1, sizeof(*sanitiser));
    sanitiser->format = format;
    sanitiser->sink = sink;
    sanitiser->context = context;
    return sanitiser;
}

bool sanitiser_passes_binary(const struct sanitiser *sanitiser)
{
    return sanitiser->format.type == INPUT_BINARY;
}

static bool is_json(const struct sanitiser *sanitiser)
{
    return sanitiser->format.type == INPUT_JSON || sanitiser->format.type == INPUT_JSONL;
}

static bool bad_encoding(const struct sanitiser *sanitiser, struct error *err)
{
    const char *encoding = sanitiser->format.encoding;
    return error_invalid(err,
                         "line %" PRId64 " is not valid %s; name the right encoding, as in `encoding: "
                         "windows-1252`, or say `type: binary` if this is not text",
                         sanitiser->cleaner.line_feeds + 1, encoding ? encoding : "UTF-8");
}

static bool bad_json(const struct sanitiser *sanitiser, struct error *err)
{
    if (sanitiser->keys.collided)
        return false;
    return error_invalid(err, "%s; correct it, or say `type: text` to pass it as text", err->message);
}

static bool clean_decoded(struct sanitiser *sanitiser, struct error *err)
{
    if (sanitiser->redeclares)
        declare_utf8(&sanitiser->decoded);
    sanitiser->redeclares = false;
    const char *text = buffer_text(&sanitiser->decoded);
    size_t size = sanitiser->decoded.size;
    buffer_resize(&sanitiser->cleaner.out, 0);
    if (sanitiser->guessed && memchr(text, 0, size))
        return error_invalid(err, "it starts as text but has a NUL byte further on; say `type: binary` to pass it "
                                  "unchanged, or `type: text` to clean it");
    if (!is_json(sanitiser))
        cleaner_put_text(&sanitiser->cleaner, text, size);
    else if (!json_scan_feed(&sanitiser->json, text, size, err))
        return bad_json(sanitiser, err);
    buffer_resize(&sanitiser->decoded, 0);
    const struct buffer *out = &sanitiser->cleaner.out;
    return !out->size || sanitiser->sink(sanitiser->context, out->data, out->size, err);
}

/* Shows the cleaner the first `size` bytes of a patch that wait in `decoded`, only so that it counts. */
static void inspect_patch(struct sanitiser *sanitiser, size_t size)
{
    OWNED(buffer) struct buffer valid = {0};
    text_append_valid(&valid, buffer_text(&sanitiser->decoded), size);
    sanitiser->patch_not_utf8 |= valid.size != size;
    cleaner_put_text(&sanitiser->cleaner, buffer_text(&valid), valid.size);
    buffer_resize(&sanitiser->cleaner.out, 0);
    buffer_consume(&sanitiser->decoded, size);
}

static bool found_removals(const struct sanitiser *sanitiser)
{
    bool found = false;
    for (size_t i = 0; i < REMOVAL_COUNT; i++)
        found |= sanitiser->cleaner.removed[i].count > 0;
    return found;
}

bool sanitiser_flagged_patch(const struct sanitiser *sanitiser)
{
    return sanitiser->format.type == INPUT_PATCH && (sanitiser->patch_not_utf8 || found_removals(sanitiser));
}

static bool pass(struct sanitiser *sanitiser, const char *data, size_t size, struct error *err)
{
    if (sanitiser->format.type == INPUT_PATCH && size) {
        buffer_append(&sanitiser->decoded, data, size);
        inspect_patch(sanitiser, utf8_start(sanitiser->decoded.data, sanitiser->decoded.size - 1));
    }
    if (sanitiser_passes_binary(sanitiser) || sanitiser->format.type == INPUT_PATCH)
        return !size || sanitiser->sink(sanitiser->context, data, size, err);
    for (size_t at = 0, step; at < size; at += step) {
        step = (size_t)min64((int64_t)(size - at), SAMPLE_BYTES);
        bool valid = decoder_feed(&sanitiser->decoder, data + at, step, &sanitiser->decoded);
        if (!clean_decoded(sanitiser, err))
            return false;
        if (!valid)
            return bad_encoding(sanitiser, err);
    }
    return true;
}

/* Samples such as -257 in audio start like a byte order mark, but what follows them is not text. */
static bool is_marked_as_text(const struct buffer *sample)
{
    struct byte_order_mark mark = byte_order_mark(sample->data, sample->size);
    OWNED(decoder) struct decoder decoder = {0};
    OWNED(buffer) struct buffer text = {0};
    if (same_text(mark.encoding, "UTF-8"))
        return true;
    if (!mark.encoding || !decoder_open(&decoder, mark.encoding, IGNORED_ERROR))
        return false;
    return decoder_feed(&decoder, sample->data, sample->size, &text) && !memchr(buffer_text(&text), 0, text.size);
}

static enum input_type settle_type(struct sanitiser *sanitiser)
{
    const struct input_format *format = &sanitiser->format;
    if (format->type)
        return format->type;
    if (format->hint && !((format->hint == INPUT_BINARY || format->hint == INPUT_PATCH) && format->encoding))
        return format->hint;
    if (format->encoding || is_marked_as_text(&sanitiser->sample))
        return INPUT_TEXT;
    if (looks_like_patch(buffer_text(&sanitiser->sample)))
        return INPUT_PATCH;
    sanitiser->guessed = true;
    const struct buffer *sample = &sanitiser->sample;
    return looks_binary(sample->data, sample->size, sample->size < SAMPLE_BYTES) ? INPUT_BINARY : INPUT_TEXT;
}

/* UTF-16 without a byte order mark can be valid UTF-8 by accident. Removing its many NULs would garble it. */
static bool has_scattered_nuls(const struct buffer *sample)
{
    size_t count = 0;
    for (size_t i = 1; i < sample->size; i++)
        count += !sample->data[i] && sample->data[i - 1];
    return count > 1 && count * 32 > sample->size;
}

/* Text in which fewer than one byte in 32 is a NUL, as in a log after a crash. */
static bool is_nearly_text(const struct buffer *sample)
{
    OWNED(buffer) struct buffer rest = {0};
    for (size_t at = 0; at < sample->size; at += strlen(sample->data + at) + 1)
        buffer_add(&rest, sample->data + at);
    const size_t cut_short = sample->size < SAMPLE_BYTES ? 0 : 3;
    return (sample->size - rest.size) * 32 < sample->size && !looks_binary(rest.data, rest.size, !cut_short) &&
           utf8_valid_size(rest.data, rest.size) + cut_short >= rest.size;
}

/* Settles the type and the encoding from the sample, and passes the sample on. */
static bool start(struct sanitiser *sanitiser, struct error *err)
{
    struct input_format *format = &sanitiser->format;
    const struct buffer *sample = &sanitiser->sample;
    sanitiser->started = true;
    sanitiser->may_be_patch = !format->type && format->hint == INPUT_TEXT && looks_like_patch(buffer_text(sample));
    format->type = settle_type(sanitiser);
    if (format->type == INPUT_BINARY || format->type == INPUT_PATCH)
        return pass(sanitiser, buffer_text(sample), sample->size, err);

    struct byte_order_mark mark = byte_order_mark(sample->data, sample->size);
    sanitiser->had_bom = mark.size > 0;
    if (sanitiser->had_bom)
        format->encoding = same_text(mark.encoding, "UTF-8") ? NULL : mark.encoding;
    else if (!format->encoding)
        format->encoding = sanitiser->declared = declared_encoding(sample);
    if (!format->encoding && has_scattered_nuls(sample))
        return error_invalid(err, "it has NUL bytes between its letters; name its encoding, as in `encoding: "
                                  "UTF-16LE`, or say `type: binary` if this is not text");
    if (format->encoding && !decoder_open(&sanitiser->decoder, format->encoding, err))
        return false;
    sanitiser->redeclares = format->encoding || sanitiser->had_bom;
    sanitiser->json = (struct json_scan){.lines = format->type == INPUT_JSONL,
                                         .allows_non_finite = true,
                                         .cleaner = &sanitiser->cleaner,
                                         .keys = &sanitiser->keys};
    return pass(sanitiser, buffer_text(sample) + mark.size, sample->size - mark.size, err);
}

bool sanitiser_write(void *context, const void *data, size_t size, struct error *err)
{
    struct sanitiser *sanitiser = context;
    size_t sampled = 0;
    if (!sanitiser->started) {
        sampled = (size_t)min64((int64_t)size, (int64_t)(SAMPLE_BYTES - sanitiser->sample.size));
        buffer_append(&sanitiser->sample, data, sampled);
        if (sanitiser->sample.size < SAMPLE_BYTES)
            return true;
        if (!start(sanitiser, err))
            return false;
    }
    return sampled == size || pass(sanitiser, (const char *)data + sampled, size - sampled, err);
}

static void report(const struct sanitiser *sanitiser, const char *source, struct findings *findings)
{
    static const struct {
        const char *kind;
        const char *action;
        const char *noun;
    } words[REMOVAL_COUNT] = {
        [REMOVED_ESCAPE] = {"terminal_escape", "removed", "terminal escape"},
        [REMOVED_CONTROL] = {"control_character", "removed", "control character"},
        [REMOVED_BIDI] = {"bidi_control", "removed", "bidi control"},
        [REMOVED_TAG] = {"tag_character", "removed", "tag character"},
        [REMOVED_INVISIBLE] = {"invisible_character", "removed", "invisible character"},
        [REMOVED_SURROGATE] = {"lone_surrogate", "replaced", "lone surrogate"},
    };
    const char *encoding = sanitiser->format.encoding;
    bool converted = encoding && strncasecmp(encoding, "UTF-8", 5) != 0 && strcasecmp(encoding, "UTF8") != 0;
    if (converted)
        findings_add(findings, source, "encoding", "converted", "from %s to UTF-8", encoding);
    else if (sanitiser->had_bom)
        findings_add(findings, source, "bom", "removed", "a UTF-8 byte order mark");
    if (sanitiser->patch_not_utf8)
        findings_add(findings, source, "encoding", "flagged", "it has a NUL, or bytes that are not UTF-8");
    if (sanitiser->json.non_finite_line)
        findings_add(findings, source, "non_finite_number", "flagged",
                     "NaN or Infinity, first on line %" PRId64 ", was kept; strict JSON parsers refuse it",
                     sanitiser->json.non_finite_line);
    bool exact = sanitiser->format.type == INPUT_PATCH;
    for (size_t i = 0; i < REMOVAL_COUNT; i++) {
        struct tally tally = sanitiser->cleaner.removed[i];
        if (tally.count)
            findings_add(findings, source, words[i].kind, exact ? "flagged" : words[i].action,
                         "%" PRId64 " %s%s on line %" PRId64, tally.count, words[i].noun,
                         tally.count == 1 ? "," : "s, the first", tally.first_line);
    }
}

bool sanitiser_finish(struct sanitiser *sanitiser, const char *source, struct findings *findings, struct error *err)
{
    if (!sanitiser->started && !start(sanitiser, err))
        return false;
    if (sanitiser_passes_binary(sanitiser)) {
        findings_add(findings, source, "binary", "unsanitised", "binary data is passed unchanged");
        if (sanitiser->guessed && is_nearly_text(&sanitiser->sample))
            findings_add(
                findings, source, "binary", "warned",
                "it is not cleaned, because it has a NUL byte; say `type: text` to clean it, or `type: binary` "
                "if it is not text");
        return true;
    }
    if (sanitiser->format.type == INPUT_PATCH)
        inspect_patch(sanitiser, sanitiser->decoded.size);
    if (!decoder_finish(&sanitiser->decoder, &sanitiser->decoded))
        return bad_encoding(sanitiser, err);
    if (!clean_decoded(sanitiser, err))
        return false;
    if (is_json(sanitiser) && !json_scan_finish(&sanitiser->json, err))
        return bad_json(sanitiser, err);
    cleaner_break(&sanitiser->cleaner);
    if (sanitiser->may_be_patch && found_removals(sanitiser))
        return error_invalid(err, "it is named as text but is a patch, and cleaning would change it; say `type: patch` "
                                  "to pass it unchanged, or `type: text` to clean it");
    report(sanitiser, source, findings);
    return true;
}

void sanitiser_free(struct sanitiser *sanitiser)
{
    if (!sanitiser)
        return;
    buffer_cleanup(&sanitiser->sample);
    free(sanitiser->declared);
    buffer_cleanup(&sanitiser->decoded);
    decoder_cleanup(&sanitiser->decoder);
    cleaner_cleanup(&sanitiser->cleaner);
    json_keys_cleanup(&sanitiser->keys);
    free(sanitiser);
}
