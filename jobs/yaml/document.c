#include "jobs/yaml/document.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "jobs/base/files.h"
#include "jobs/base/json.h"
#include "jobs/base/text.h"
#include "jobs/yaml/source.h"

enum { EXPANDED_BYTES_MAX = 4 * DOCUMENT_BYTES_MAX, BATCH_ROOTS = 256 };

/* What a value amounts to once its aliases are expanded. */
struct extent {
    size_t nodes;
    size_t bytes;
    int levels;
};

struct anchor {
    const struct node *node;
    struct extent extent;
};

struct reader {
    yaml_parser_t parser;
    struct buffer source;
    struct documents *file;
    json_t *anchor_index; /* name -> place in `anchors` */
    struct anchor *anchors;
    size_t anchor_count;
    struct extent total;      /* with the deepest level of the value being read */
    size_t cursor_characters; /* text_after's place in `source`, as libyaml counts */
    size_t cursor_bytes;      /* the same place, in bytes */
    documents_fn *take;       /* NULL to read the file whole */
    void *context;
};

static void reader_cleanup(struct reader *reader)
{
    yaml_parser_delete(&reader->parser);
    buffer_cleanup(&reader->source);
    documents_free(reader->file);
    json_decref(reader->anchor_index);
    free(reader->anchors);
}

static void event_cleanup(yaml_event_t *event)
{
    yaml_event_delete(event);
}

static struct node place_of(const struct reader *reader, yaml_mark_t mark)
{
    return (struct node){.file = reader->file, .line = (uint32_t)mark.line + 1, .column = (uint32_t)mark.column + 1};
}

static yaml_mark_t mark_at_offset(const struct buffer *source, size_t offset)
{
    yaml_mark_t mark = {0};
    for (size_t i = 0; i < offset && i < source->size; i++) {
        if (source->data[i] == '\n')
            mark = (yaml_mark_t){.line = mark.line + 1};
        else if (!utf8_is_continuation(source->data[i]))
            mark.column++;
    }
    return mark;
}

static const char *line_start(const struct buffer *source, size_t line)
{
    const char *at = buffer_text(source);
    for (const char *end; line && (end = strchr(at, '\n')); line--)
        at = end + 1;
    return at;
}

static bool has_slash_comment(const char *line)
{
    return starts_with(line + strspn(line, " \t"), "//");
}

static bool has_no_break_space(const char *line)
{
    return memmem(line, strcspn(line, "\n"), "\xc2\xa0", 2) != NULL;
}

/* libyaml says what it expected; this says what a person most likely did. */
static const char *syntax_remedy(const char *problem, const char *first, const char *earlier, const char *line)
{
    static const struct {
        const char *problem;
        const char *remedy;
    } remedies[] = {
        {"mapping values are not allowed", "; check the indent, and put quotes around a value that holds \": \""},
        {"unknown escape character", "; inside double quotes write \\\\ for a backslash, or use single quotes"},
        {"cannot start any token", "; put quotes around a value that starts with @, ` or %"},
        {"alphabetic or numeric character", "; put quotes around a value that starts with * or &"},
        {"unexpected end of stream", "; a closing quote is missing"},
        {"expected key", "; check the indent, and that a quoted value ends at its closing quote"},
        {"expected ':'", "; write key: value, with a space after the colon"},
    };
    if (starts_with(line + strspn(line, " "), "```"))
        return "; remove the Markdown fence around the file";
    if (has_slash_comment(first) || has_slash_comment(earlier) || has_slash_comment(line))
        return "; a comment starts with #, not //";
    if (has_no_break_space(line) || has_no_break_space(earlier))
        return "; there is a no-break space on this line or the one above, so retype it as a plain space";
    if (strstr(problem, "expected ','") && memmem(line, strcspn(line, "\n"), "${{", 3))
        return "; inside [ ] or { }, put quotes around a value that holds ${{ }}";
    for (size_t i = 0; i < COUNT_OF(remedies); i++)
        if (strstr(problem, remedies[i].problem))
            return remedies[i].remedy;
    return "";
}

static bool syntax_error(const struct reader *reader, struct error *err)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR) {
        struct node place = place_of(reader, mark_at_offset(&reader->source, parser->problem_offset));
        if (strstr(problem, "control characters"))
            return node_error(&place, err,
                              "the control character U+%04X is not allowed; remove it, or write it as "
                              "\"\\u%04x\" in double quotes",
                              parser->problem_value, parser->problem_value);
        return node_error(&place, err, "the file is not valid UTF-8; save it as UTF-8");
    }
    struct node place = place_of(reader, parser->problem_mark);
    const char *line = line_start(&reader->source, parser->problem_mark.line);
    if (line[strspn(line, " ")] == '\t' && parser->problem_mark.column <= strspn(line, " \t"))
        return node_error(&place, err, "a tab is used as indent; YAML indents with spaces only");
    const char *earlier = parser->problem_mark.line ? line_start(&reader->source, parser->problem_mark.line - 1) : "";
    const char *remedy = syntax_remedy(problem, buffer_text(&reader->source), earlier, line);
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        return node_error(&place, err, "%s %s that starts on line %zu%s", problem, parser->context,
                          parser->context_mark.line + 1, remedy);
    return node_error(&place, err, "%s%s", problem, remedy);
}

static bool next_event(struct reader *reader, yaml_event_t *event, struct error *err)
{
    yaml_event_delete(event);
    return yaml_parser_parse(&reader->parser, event) || syntax_error(reader, err);
}

/* Counts a value that sits below `depth` others against the limits. */
static bool check_limits(struct reader *reader, const struct node *place, int depth, struct extent extent,
                         struct error *err)
{
    reader->total.nodes += extent.nodes;
    reader->total.bytes += extent.bytes;
    reader->total.levels = (int)max64(reader->total.levels, depth + extent.levels);
    if (reader->total.levels > DOCUMENT_LEVELS_MAX)
        return node_error(place, err, "nested deeper than the limit of %d levels", DOCUMENT_LEVELS_MAX);
    if (reader->total.nodes > DOCUMENT_NODES_MAX)
        return node_error(place, err, "more than the limit of a million nodes, with aliases expanded");
    if (reader->total.bytes > EXPANDED_BYTES_MAX)
        return node_error(place, err, "more than the limit of %d MiB of text, with aliases expanded",
                          EXPANDED_BYTES_MAX >> 20);
    return true;
}

static bool read_alias(struct reader *reader, const yaml_event_t *event, int depth, const struct node **out,
                       struct error *err)
{
    const char *name = (const char *)event->data.alias.anchor;
    struct node place = place_of(reader, event->start_mark);
    int64_t index = json_integer_at(reader->anchor_index, name, -1);
    if (index < 0)
        return node_error(&place, err,
                          "*%s is an alias, but no value before it in this document has the anchor &%s; "
                          "put quotes around it if it is text",
                          name, name);
    *out = reader->anchors[index].node;
    return check_limits(reader, &place, depth, reader->anchors[index].extent, err);
}

static void add_item(struct node *parent, const struct node *item)
{
    parent->items = array_grow(parent->items, parent->count, sizeof(void *));
    parent->items[parent->count++] = item;
}

/* Adds the entries of `from` whose keys are not yet in `seen`. */
static bool merge_map(struct node *map, const struct node *from, json_t *seen, struct error *err)
{
    if (from->kind != NODE_MAP)
        return node_error(from, err, "<< merges a mapping, or a list of mappings");
    for (size_t i = 0; i < from->count; i += 2) {
        if (json_object_get(seen, from->items[i]->text))
            continue;
        json_object_set_new_nocheck(seen, from->items[i]->text, json_true());
        add_item(map, from->items[i]);
        add_item(map, from->items[i + 1]);
    }
    return true;
}

/* Refuses a key given twice, and replaces << with what it merges. */
static bool finish_map(struct node *map, struct error *err)
{
    OWNED(json) json_t *seen = json_object();
    const struct node *merged = NULL;
    size_t kept = 0;
    for (size_t i = 0; i + 1 < map->count; i += 2) {
        const struct node *key = map->items[i], *value = map->items[i + 1];
        if (key->kind != NODE_SCALAR || strlen(key->text) != key->size)
            return node_error(key, err, "a key must be plain text; put quotes around a value that starts with {{");
        int64_t first_line = json_integer_at(seen, key->text, 0);
        if (first_line && key->lacks_colon)
            return node_error(key, err,
                              "\"%.100s\" is read as a key; inside { }, put quotes around a value that holds a comma",
                              key->text);
        if (first_line)
            return node_error(key, err, "duplicate key \"%.100s\"; it is first given on line %d", key->text,
                              (int)first_line);
        json_object_set_new_nocheck(seen, key->text, json_integer(key->line));
        if (key->plain && same_text(key->text, "<<")) {
            merged = value;
        } else {
            map->items[kept++] = key;
            map->items[kept++] = value;
        }
    }
    map->count = kept;
    size_t sources = !merged ? 0 : merged->kind == NODE_LIST ? merged->count : 1;
    for (size_t i = 0; i < sources; i++)
        if (!merge_map(map, node_at_index(merged, i), seen, err))
            return false;
    return true;
}

static bool read_node(struct reader *reader, const yaml_event_t *event, int depth, const struct node **out,
                      struct error *err);

static bool read_items(struct reader *reader, struct node *parent, bool in_braces, int depth, struct error *err)
{
    OWNED(event) yaml_event_t event = {0};
    while (next_event(reader, &event, err)) {
        if (event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT)
            return parent->kind == NODE_LIST || finish_map(parent, err);
        const struct node *item = NULL;
        if (!read_node(reader, &event, depth + 1, &item, err))
            return false;
        if (event.type == YAML_SCALAR_EVENT && (!in_braces || parent->count % 2))
            reader->file->nodes[reader->file->node_count - 1]->lacks_colon = false;
        add_item(parent, item);
    }
    return false;
}

static bool check_tag(const struct node *node, const char *tag, struct error *err)
{
    if (!tag || TEXT_IS_ONE_OF(tag, YAML_STR_TAG, YAML_INT_TAG, YAML_FLOAT_TAG, YAML_BOOL_TAG, YAML_SEQ_TAG,
                               YAML_MAP_TAG, YAML_TIMESTAMP_TAG))
        return true;
    return node_error(node, err,
                      "the YAML tag \"%.100s\" is not supported; put quotes around a value that starts with !", tag);
}

/* What follows a mark and any blanks. Marks never go back. */
static const char *text_after(struct reader *reader, yaml_mark_t mark)
{
    const char *text = buffer_text(&reader->source);
    for (; reader->cursor_characters < mark.index && text[reader->cursor_bytes]; reader->cursor_characters++)
        reader->cursor_bytes += 1 + utf8_continuation_size(text + reader->cursor_bytes + 1, 3);
    return text + reader->cursor_bytes + strspn(text + reader->cursor_bytes, " \t");
}

static struct node *node_new(struct reader *reader, const yaml_event_t *event)
{
    struct documents *file = reader->file;
    struct node *node = xcalloc(1, sizeof(*node));
    file->nodes = array_grow(file->nodes, file->node_count, sizeof(void *));
    file->nodes[file->node_count++] = node;
    *node = place_of(reader, event->start_mark);
    if (event->type != YAML_SCALAR_EVENT) {
        node->kind = event->type == YAML_SEQUENCE_START_EVENT ? NODE_LIST : NODE_MAP;
        return node;
    }
    node->size = event->data.scalar.length;
    node->text = memcpy(xcalloc(node->size + 1, 1), event->data.scalar.value, node->size);
    node->plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && !event->data.scalar.tag;
    const char *next = text_after(reader, event->end_mark);
    node->lacks_colon = node->size && *next != ':'; /* read_items clears it for all but keys */
    node->before_hash = node->plain && next[0] == '#' && !strchr(" \t\r\n#", next[1]);
    return node;
}

static bool read_node(struct reader *reader, const yaml_event_t *event, int depth, const struct node **out,
                      struct error *err)
{
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, event, depth, out, err);

    struct node *node = node_new(reader, event);
    struct extent before = reader->total;
    reader->total.levels = depth;
    /* Scalars, sequences and mappings all start with an anchor and a tag. */
    const char *anchor = (const char *)event->data.scalar.anchor, *tag = (const char *)event->data.scalar.tag;
    bool nests = node->kind != NODE_SCALAR;
    bool in_braces = node->kind == NODE_MAP && event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
    if (!check_tag(node, tag, err) || !check_limits(reader, node, depth, (struct extent){1, node->size, nests}, err))
        return false;
    if (nests && !read_items(reader, node, in_braces, depth, err))
        return false;

    if (anchor) {
        struct extent now = reader->total;
        json_object_set_new_nocheck(reader->anchor_index, anchor, json_integer((json_int_t)reader->anchor_count));
        *APPEND(reader->anchors, reader->anchor_count) =
            (struct anchor){node, {now.nodes - before.nodes, now.bytes - before.bytes, now.levels - depth}};
    }
    reader->total.levels = (int)max64(reader->total.levels, before.levels);
    *out = node;
    return true;
}

static struct documents *documents_new(const char *label)
{
    struct documents *file = xcalloc(1, sizeof(*file));
    file->label = xstrdup(label);
    return file;
}

/* Hands a full batch on first, unless an alias may yet point into it. */
static bool read_root(struct reader *reader, const yaml_event_t *event, int depth, struct error *err)
{
    if (reader->take && reader->file->count >= BATCH_ROOTS && !json_object_size(reader->anchor_index)) {
        struct documents *batch = reader->file;
        reader->file = documents_new(batch->label);
        if (!reader->take(reader->context, batch, false, err))
            return false;
    }
    const struct node *root = NULL;
    if (!read_node(reader, event, depth, &root, err))
        return false;
    struct documents *file = reader->file;
    if (depth || !node_is_null(root)) {
        file->roots = array_grow(file->roots, file->count, sizeof(void *));
        file->roots[file->count++] = root;
    }
    return true;
}

static bool read_list_of_roots(struct reader *reader, yaml_event_t *event, struct error *err)
{
    const struct node place = place_of(reader, event->start_mark);
    if (!check_tag(&place, (const char *)event->data.sequence_start.tag, err))
        return false;
    while (next_event(reader, event, err)) {
        if (event->type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (!read_root(reader, event, 1, err))
            return false;
    }
    return false;
}

static bool read_documents(struct reader *reader, struct error *err)
{
    OWNED(event) yaml_event_t event = {0};
    while (next_event(reader, &event, err)) {
        if (event.type == YAML_STREAM_END_EVENT)
            return true;
        if (event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        json_object_clear(reader->anchor_index);
        if (!next_event(reader, &event, err))
            return false;
        if (reader->take && event.type == YAML_SEQUENCE_START_EVENT) {
            if (!read_list_of_roots(reader, &event, err))
                return false;
        } else if (!read_root(reader, &event, 0, err)) {
            return false;
        }
    }
    return false;
}

/* libyaml compares each %TAG with all before it, and reads them all before it gives an event. */
static bool check_directives(const struct reader *reader, struct error *err)
{
    const char *text = buffer_text(&reader->source), *end = text + reader->source.size;
    size_t count = 0;
    for (const char *at = text, *found; (found = memmem(at, (size_t)(end - at), "%TAG", 4)); at = found + 4) {
        if (memmem(at, (size_t)(found - at), "\n---", 4))
            count = 0;
        count +=
            found == text || strchr("\n\r\x85\xa8\xa9\xbf", found[-1]); /* the last bytes of line ends, and of a BOM */
        if (count > DOCUMENT_DIRECTIVES_MAX) {
            struct node place = place_of(reader, mark_at_offset(&reader->source, (size_t)(found - text)));
            return node_error(&place, err, "more than the limit of %d %%TAG lines; remove them, as tags are not used",
                              DOCUMENT_DIRECTIVES_MAX);
        }
    }
    return true;
}

static bool start_reader(struct reader *reader, const char *text, size_t size, struct error *err)
{
    struct node start = place_of(reader, (yaml_mark_t){0});
    if (size > DOCUMENT_BYTES_MAX)
        return node_error(&start, err, "larger than the limit of %d MiB; move large content into files of its own",
                          DOCUMENT_BYTES_MAX >> 20);
    if (!source_prepare(text, size, &reader->source, err))
        return node_blame(&start, err);
    if (!check_directives(reader, err))
        return false;
    if (!yaml_parser_initialize(&reader->parser))
        return error_set(err, "cannot start the YAML parser");
    yaml_parser_set_encoding(&reader->parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&reader->parser, (const uint8_t *)buffer_text(&reader->source), reader->source.size);
    return true;
}

struct documents *documents_parse(const char *label, const char *text, size_t size, struct error *err)
{
    OWNED(reader) struct reader reader = {.file = documents_new(label), .anchor_index = json_object()};
    if (!start_reader(&reader, text, size, err) || !read_documents(&reader, err))
        return NULL;
    return TAKE(reader.file);
}

bool documents_parse_batches(const char *label, const char *text, size_t size, documents_fn *take, void *context,
                             struct error *err)
{
    OWNED(reader)
    struct reader reader = {
        .file = documents_new(label), .anchor_index = json_object(), .take = take, .context = context};
    if (!start_reader(&reader, text, size, err) || !read_documents(&reader, err))
        return false;
    return take(context, TAKE(reader.file), true, err);
}

bool documents_read_text(const char *label, int fd, struct buffer *out, struct error *err)
{
    enum { STEP = 64 * 1024 };
    for (ssize_t got = STEP; got == STEP && out->size <= DOCUMENT_BYTES_MAX;) {
        got = read_full(fd, buffer_reserve(out, STEP), STEP);
        if (got < 0) {
            error_format(err, ERROR_INVALID, errno, "cannot read %s", label);
            return false;
        }
        buffer_resize(out, out->size + (size_t)got);
    }
    return true;
}

struct documents *documents_read_settings(const char *path, struct error *err)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) {
        error_format(err, ERROR_INVALID, errno, "cannot read %s", path);
        return NULL;
    }
    OWNED(buffer) struct buffer text = {0};
    if (!documents_read_text(path, fd, &text, err))
        return NULL;
    OWNED(documents) struct documents *file = documents_parse(path, buffer_text(&text), text.size, err);
    if (file && file->count > 1) {
        node_error(file->roots[1], err, "this file holds one document only; remove the --- above this line");
        return NULL;
    }
    return TAKE(file);
}

void documents_free(struct documents *file)
{
    if (!file)
        return;
    for (size_t i = 0; i < file->node_count; i++) {
        free(file->nodes[i]->text);
        free(file->nodes[i]->items);
        free(file->nodes[i]);
    }
    free(file->nodes);
    free(file->roots);
    free(file->label);
    free(file);
}

bool node_is_null(const struct node *node)
{
    return node->plain && (!node->size || same_text(node->text, "~") || same_text(node->text, "null"));
}

const struct node *node_at_key(const struct node *node, const char *key)
{
    for (size_t i = 0; node->kind == NODE_MAP && i < node->count; i += 2)
        if (same_text(node->items[i]->text, key))
            return node->items[i + 1];
    return node;
}

const struct node *node_at_index(const struct node *node, size_t index)
{
    return node->kind == NODE_LIST && index < node->count ? node->items[index] : node;
}

bool node_blame(const struct node *node, struct error *err)
{
    if (node && node->file->label)
        error_locate(err, node->file->label, node->line, node->column);
    return false;
}
