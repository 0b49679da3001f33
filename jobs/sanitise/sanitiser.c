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
    struct input_format format; /* settled once `started` */
    sink_fn *sink;
    void *context;
    struct buffer sample;
    bool started;
    bool guessed; /* only the sample says that this is text */
    bool had_bom;
    char *declared;  /* the encoding that the file names, if that is the one being read */
    bool redeclares; /* the next text is the first, and is no longer in the encoding that it may name */
    bool seems_utf8; /* although another encoding was named */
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

/* They would be removed, and no ISO 8859 text has them. */
static bool check_controls(const struct sanitiser *sanitiser, struct error *err)
{
    const char *encoding = sanitiser->format.encoding;
    const char *page = encoding && !sanitiser->decoder.is_latin1 ? encoding_on_windows(encoding) : NULL;
    const uint8_t *text = (const uint8_t *)sanitiser->decoded.data;
    for (size_t i = 0; page && i + 1 < sanitiser->decoded.size; i++)
        if (text[i] == 0xc2 && text[i + 1] < 0xa0)
            return error_invalid(err,
                                 "the byte 0x%02x is no letter or sign in %s, but is one in %s; say `encoding: %s`",
                                 text[i + 1], encoding, page, page);
    return true;
}

static bool clean_decoded(struct sanitiser *sanitiser, struct error *err)
{
    if (!check_controls(sanitiser, err))
        return false;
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

bool sanitiser_flagged_patch(const struct sanitiser *sanitiser)
{
    bool flagged = sanitiser->patch_not_utf8;
    for (size_t i = 0; i < REMOVAL_COUNT; i++)
        flagged |= sanitiser->cleaner.removed[i].count > 0;
    return flagged && sanitiser->format.type == INPUT_PATCH;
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

/* Samples such as -257 in audio start like UTF-16; what follows them does not read as text. */
static bool reads_as_text(const struct buffer *sample, struct detected_encoding found)
{
    OWNED(decoder) struct decoder decoder = {0};
    OWNED(buffer) struct buffer text = {0};
    struct error ignored;
    return same_text(found.name, "UTF-8") ||
           (decoder_open(&decoder, found.name, &ignored) && decoder_feed(&decoder, sample->data, sample->size, &text) &&
            !memchr(buffer_text(&text), 0, text.size));
}

static enum input_type settle_type(struct sanitiser *sanitiser, struct detected_encoding found)
{
    const struct input_format *format = &sanitiser->format;
    if (format->type)
        return format->type;
    if (format->hint && !((format->hint == INPUT_BINARY || format->hint == INPUT_PATCH) && format->encoding))
        return format->hint;
    if (format->encoding || (found.name && reads_as_text(&sanitiser->sample, found)))
        return INPUT_TEXT;
    if (looks_like_patch(buffer_text(&sanitiser->sample)))
        return INPUT_PATCH;
    sanitiser->guessed = true;
    const struct buffer *sample = &sanitiser->sample;
    return looks_binary(sample->data, sample->size, sample->size < SAMPLE_BYTES) ? INPUT_BINARY : INPUT_TEXT;
}

/* A sample of ASCII tells nothing about what follows it. */
static bool is_surely_utf8(const struct buffer *sample, bool or_ascii)
{
    OWNED(decoder) struct decoder decoder = {0};
    OWNED(buffer) struct buffer text = {0};
    bool whole = sample->size < SAMPLE_BYTES, sure = or_ascii && whole;
    for (size_t i = 0; i < sample->size; i++)
        sure |= (sample->data[i] & 0x80) != 0;
    return sure && decoder_feed(&decoder, sample->data, sample->size, &text) &&
           (!whole || decoder_finish(&decoder, &text));
}

/* A name that could be read as ASCII cannot be right about UTF-16. */
static const char *follow_declaration(struct sanitiser *sanitiser)
{
    struct error ignored;
    const char *name = sanitiser->declared = declared_encoding(&sanitiser->sample);
    bool usable = name && strncasecmp(name, "UTF", 3) != 0 && strncasecmp(name, "UCS", 3) != 0 &&
                  !strcasestr(name, "unicode") && encoding_check(name, &ignored);
    return usable && !is_surely_utf8(&sanitiser->sample, true) ? name : NULL;
}

static bool start(struct sanitiser *sanitiser, struct error *err)
{
    struct input_format *format = &sanitiser->format;
    const struct buffer *sample = &sanitiser->sample;
    struct detected_encoding found = encoding_detect(sample->data, sample->size);
    sanitiser->started = true;
    format->type = settle_type(sanitiser, found);
    if (format->type == INPUT_BINARY || format->type == INPUT_PATCH)
        return pass(sanitiser, buffer_text(sample), sample->size, err);

    sanitiser->had_bom = found.bom_size > 0;
    if (sanitiser->had_bom || !format->encoding)
        format->encoding = same_text(found.name, "UTF-8") ? NULL : found.name;
    if (!format->encoding && !sanitiser->had_bom)
        format->encoding = follow_declaration(sanitiser);
    sanitiser->redeclares = format->encoding || sanitiser->had_bom;
    sanitiser->seems_utf8 = format->encoding && !found.name && is_surely_utf8(sample, false);
    sanitiser->json = (struct json_scan){.lines = format->type == INPUT_JSONL,
                                         .allows_non_finite = true,
                                         .cleaner = &sanitiser->cleaner,
                                         .keys = &sanitiser->keys};
    return (!format->encoding || decoder_open(&sanitiser->decoder, format->encoding, err)) &&
           pass(sanitiser, buffer_text(sample) + found.bom_size, sample->size - found.bom_size, err);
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
    if (converted && sanitiser->seems_utf8)
        findings_add(findings, source, "encoding", "warned",
                     "it looks like UTF-8 already, which reading it as %s garbles; remove `encoding`", encoding);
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
