#include "jobs/manifest/cases.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "jobs/base/units.h"
#include "jobs/manifest/listing.h"
#include "jobs/sanitise/decode.h"

static bool check_name(const char *name, struct error *err)
{
    return (path_is_plain(name) && strlen(name) <= 200) ||
           error_invalid(err, "\"%.100s\" will not do as a case's name; write up to 200 bytes, as for a file", name);
}

static bool check_tolerance(const char *text, struct error *err)
{
    char *end;
    const double tolerance = strtod(text, &end);
    return (!*end && isfinite(tolerance) && tolerance >= 0) ||
           error_invalid(err, "\"%.100s\" is not a number from 0 up, such as 1e-6", text);
}

static const struct field case_fields[] = {
    FIELD("name", CHECKED_TEXT(check_name), "The case's name; default: its number, from 1"),
    FIELD("stdin", SHAPE(.kind = SHAPE_TEXT, .any_bytes = true), "The program's standard input; default: none"),
    REQUIRED_FIELD("stdout", SHAPE(.kind = SHAPE_TEXT, .any_bytes = true), "What the program must print"),
    {0},
};

static const struct shape list_shape = {.kind = SHAPE_LIST, .least = 1, .item = RECORD_OF(case_fields)};

static const struct field setting_fields[] = {
    FIELD("path", &shape_word, "A folder with NAME.in and NAME.out for each case"),
    FIELD("list", SHAPE(.kind = SHAPE_EITHER, .forms = {[NODE_SCALAR] = &shape_word, [NODE_LIST] = &list_shape}),
          "The cases themselves, or a matrix's cell that holds them"),
    FIELD("compare", SHAPE(.kind = SHAPE_CHOICE, .choices = compare_mode_names),
          "How output is compared; default: lines, which ignores line ends and trailing blanks"),
    FIELD("tolerance", CHECKED_TEXT(check_tolerance), "The error that a number may have; it implies compare: tokens"),
    FIELD("fail_fast", &shape_boolean, "Stop at the first case that does not pass; default: false"),
    {0},
};

const struct shape cases_shape = {
    .kind = SHAPE_EITHER,
    .forms = {[NODE_SCALAR] = &shape_word, [NODE_LIST] = &list_shape, [NODE_MAP] = RECORD_OF(setting_fields)},
};

static const char *excluded_key(const struct spec *spec)
{
    if (spec->has_stdin)
        return "stdin";
    if (spec->state)
        return "state";
    return spec->services.count ? "services" : NULL;
}

bool cases_resolve(struct spec *spec, const json_t *value, const struct node *node, struct error *err)
{
    if (!value)
        return true;
    if (spec->step)
        return node_error(node, err, "a kept sandbox takes no \"cases\"");
    if (excluded_key(spec))
        return node_error(node, err, "each case runs by itself with its own input, so \"cases\" excludes \"%s\"",
                          excluded_key(spec));
    if (json_is_object(value) && !json_object_get(value, "path") == !json_object_get(value, "list"))
        return node_error(node, err, "cases needs exactly one of \"path\" and \"list\"");
    const char *compare = json_text_at(value, "compare"), *tolerance = json_text_at(value, "tolerance");
    if (tolerance && compare && !same_text(compare, "tokens"))
        return node_error(node_at_key(node, "tolerance"), err,
                          "tolerance is only for `compare: tokens`; remove `compare`");
    if (!compare)
        compare = compare_mode_names[tolerance ? COMPARE_TOKENS : COMPARE_LINES];
    spec->cases = json_pack("{ss ss* sb}", "compare", compare, "tolerance", tolerance, "fail_fast",
                            json_is_true(json_object_get(value, "fail_fast")));
    return true;
}

struct comparison cases_comparison(const struct spec *spec)
{
    const char *tolerance = json_text_at(spec->cases, "tolerance");
    return (struct comparison){.mode = choice_index(compare_mode_names, json_text_at(spec->cases, "compare")),
                               .tolerance = tolerance ? strtod(tolerance, NULL) : -1};
}

/* A list, or text that is a folder's path or a list. */
static json_t *source_of(const json_t *value)
{
    json_t *path = json_object_get(value, "path"), *list = json_object_get(value, "list");
    return path ? path : list ? list : (json_t *)value;
}

bool cases_are_listed(const json_t *value)
{
    const json_t *source = source_of(value);
    return json_object_get(value, "list") || json_is_array(source) || cell_is_list(json_string_value(source));
}

/* The extension of a file of expected output, or NULL. Problem packages for contests use .ans. */
static const char *expected_extension(const char *path)
{
    return ends_with(path, ".out") ? ".out" : ends_with(path, ".ans") ? ".ans" : NULL;
}

static bool list_folder(const json_t *value, const struct path_access *paths, struct listing *out, struct error *err)
{
    const char *folder = json_string_value(source_of(value));
    if (!*folder)
        return error_invalid(err, "`cases` is empty for some of the matrix's values");
    return listing_make(paths, folder, out, err);
}

bool cases_withhold(const json_t *value, const struct path_access *paths, json_t *withheld, struct error *err)
{
    OWNED(listing) struct listing listing = {0};
    if (!cases_are_listed(value) && !list_folder(value, paths, &listing, err))
        return false;
    for (size_t i = 0; i < listing.count; i++)
        if (!listing.items[i].folder && expected_extension(listing.items[i].path))
            path_access_withhold(paths, listing.items[i].path, withheld);
    return true;
}

struct case_packing {
    struct packer *packer;
    const struct path_access *paths;
    bool exact;
    json_t *names; /* false for a case, and true for a folder of cases */
    size_t count;
    int64_t largest_input_bytes;
    size_t converted_count;
    const char *first_converted;
};

/* A case's artifacts go in a folder of its name, so no name may be the start of another's path. */
static bool take_name(struct case_packing *packing, const char *name, struct error *err)
{
    if (++packing->count > CASES_MAX)
        return error_invalid(err, "a job has at most 10,000 cases; spread them over jobs");
    if (!check_name(name, err))
        return false;
    bool is_free = !json_object_get(packing->names, name);
    for (const char *slash = name; is_free && (slash = strchr(slash + 1, '/'));) {
        OWNED_MEMORY char *folder = xstrndup(name, (size_t)(slash - name));
        is_free = !json_is_false(json_object_get(packing->names, folder));
        json_object_set_new_nocheck(packing->names, folder, json_true());
    }
    json_object_set_new_nocheck(packing->names, name, json_false());
    return is_free || error_invalid(err, "the name \"%s\" collides with another case's; rename one", name);
}

/* Like code, and unlike an input, a case is never cleaned: that could make a right answer wrong. */
static bool add_member(struct case_packing *packing, const char *name, const char *extension, const char *data,
                       size_t size, struct error *err)
{
    OWNED_MEMORY char *path = xasprintf(PACK_CASES_FOLDER "/%s%s", name, extension);
    if (same_text(extension, ".in"))
        packing->largest_input_bytes = max64(packing->largest_input_bytes, (int64_t)size);
    return packer_add(packing->packer,
                      &(struct content){.path = path, .is_code = true, .data = size ? data : "", .size = size}, err);
}

static json_t *parse_list(const json_t *text, struct error *err)
{
    OWNED(documents)
    struct documents *file = documents_parse(NULL, json_string_value(text), json_string_length(text), err);
    if (file && (file->count != 1 || file->roots[0]->kind != NODE_LIST))
        error_invalid(err, "it must be a list such as [{\"stdin\": \"1 2\", \"stdout\": \"3\"}]");
    else if (file)
        return schema_read(&list_shape, file->roots[0], "the list", err);
    return NULL;
}

static bool add_list(struct case_packing *packing, json_t *source, struct error *err)
{
    OWNED(json) json_t *list = json_is_array(source) ? json_incref(source) : parse_list(source, err);
    if (!list)
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const json_t *input = json_object_get(item, "stdin"), *output = json_object_get(item, "stdout");
        OWNED_MEMORY char *number = xasprintf("%zu", i + 1);
        const char *name = json_text_at(item, "name") ? json_text_at(item, "name") : number;
        if (!take_name(packing, name, err) ||
            !add_member(packing, name, ".in", json_string_value(input), json_string_length(input), err) ||
            !add_member(packing, name, ".out", json_string_value(output), json_string_length(output), err))
            return error_wrap(err, "case %zu", i + 1);
    }
    return true;
}

/* What Windows saves becomes UTF-8 with line feeds and no byte order mark. Binary data stays as it is. */
static bool convert_text(const struct buffer *bytes, struct buffer *out, struct error *err)
{
    if (!byte_order_mark(buffer_text(bytes), bytes->size).size)
        buffer_append(out, buffer_text(bytes), bytes->size);
    else if (!decode_text(bytes->data, bytes->size, NULL, out, err))
        return error_invalid(err, "%s, or use `compare: exact`, which converts nothing", err->message);
    if (memchr(buffer_text(out), '\0', out->size))
        return true;
    size_t kept = 0;
    for (size_t i = 0; i < out->size; i++)
        if (out->data[i] != '\r' || out->data[i + 1] != '\n')
            out->data[kept++] = out->data[i];
    buffer_resize(out, kept);
    return true;
}

static bool keep_bytes(void *bytes, const void *data, size_t size, struct error *err)
{
    buffer_append(bytes, data, size);
    return ((struct buffer *)bytes)->size <= CASE_FILE_BYTES_MAX ||
           error_invalid(err, "it is larger than the limit of %s for a case", size_text(CASE_FILE_BYTES_MAX).text);
}

static bool add_file(struct case_packing *packing, const char *name, const char *extension, const char *path,
                     struct error *err)
{
    OWNED(found_path) struct found_path found = {.fd = -1};
    if (path_access_find(packing->paths, path, &found, err) != ACCESS_OK)
        return false;
    OWNED_FD int fd = found_path_open(&found, path, err);
    if (fd < 0)
        return false;
    OWNED(buffer) struct buffer bytes = {0};
    OWNED(buffer) struct buffer text = {0};
    if (!fd_stream(fd, keep_bytes, &bytes, err) || (!packing->exact && !convert_text(&bytes, &text, err)))
        return error_wrap(err, "%s", path);
    const struct buffer *content = packing->exact ? &bytes : &text;
    if (content->size != bytes.size && !packing->converted_count++)
        packing->first_converted = path;
    return add_member(packing, name, extension, content->data, content->size, err) || error_wrap(err, "%s", path);
}

static int compare_naturally(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* Maps each case's name to the paths of its "input" and its "expected" output. */
static bool pair_files(const struct listing *listing, json_t *pairs, struct strings *names, struct error *err)
{
    for (const struct listed *item = listing->items; item && item < listing->items + listing->count; item++) {
        const char *extension = ends_with(item->tail, ".in") ? ".in" : expected_extension(item->tail);
        if (item->folder || !extension)
            continue;
        OWNED_MEMORY char *name = xstrndup(item->tail, strlen(item->tail) - strlen(extension));
        if (!json_object_get(pairs, name)) {
            json_object_set_new_nocheck(pairs, name, json_object());
            strings_add(names, name);
        }
        const char *role = same_text(extension, ".in") ? "input" : "expected";
        if (json_object_get(json_object_get(pairs, name), role))
            return error_invalid(err, "the case \"%s\" has both a .out and a .ans file; remove one", name);
        json_object_set_new_nocheck(json_object_get(pairs, name), role, json_string_nocheck(item->path));
    }
    if (!names->count)
        return error_invalid(err, "\"%s\" is not a folder of cases; give each case two files, NAME.in and NAME.out",
                             listing->start);
    qsort(names->items, names->count, sizeof(char *), compare_naturally);
    return true;
}

static bool add_folder(struct case_packing *packing, const json_t *value, struct error *err)
{
    OWNED(listing) struct listing listing = {0};
    OWNED(json) json_t *pairs = json_object();
    OWNED(strings) struct strings names = {0};
    if (!list_folder(value, packing->paths, &listing, err) || !pair_files(&listing, pairs, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        const json_t *pair = json_object_get(pairs, name);
        const char *input = json_text_at(pair, "input"), *expected = json_text_at(pair, "expected");
        if ((!input || !expected) && listing.is_glob)
            return error_invalid(err, "the pattern matches only %s of the case \"%s\"; name the folder instead",
                                 input ? input : expected, name);
        if (!input || !expected)
            return error_invalid(err, "%s has no %s%s beside it; add that file, which may be empty, or remove this one",
                                 input ? input : expected, name, input ? ".out" : ".in");
        if (!take_name(packing, name, err) || !add_file(packing, name, ".in", input, err) ||
            !add_file(packing, name, ".out", expected, err))
            return false;
    }
    if (packing->converted_count)
        findings_add(&packing->packer->findings, "cases", "line_endings", "converted",
                     "%zu files, first %s, had CRLF or a byte order mark; `compare: exact` converts nothing",
                     packing->converted_count, packing->first_converted);
    return true;
}

bool cases_pack(struct packer *packer, const json_t *value, const struct path_access *paths, struct error *err)
{
    const struct pack before = packer->pack;
    OWNED(json) json_t *names = json_object();
    struct case_packing packing = {
        .packer = packer, .paths = paths, .exact = same_text(json_text_at(value, "compare"), "exact"), .names = names};
    if (!packer_add_folder(packer, PACK_CASES_FOLDER, err))
        return false;
    if (!(cases_are_listed(value) ? add_list(&packing, source_of(value), err) : add_folder(&packing, value, err)))
        return error_wrap(err, "cases");
    json_object_clear(packer->paths); /* no later part can have these */
    packer->pack.footprint_bytes = before.footprint_bytes + size_in_whole_pages(packing.largest_input_bytes);
    packer->pack.file_count = before.file_count + 1;
    return packer_finish(packer, err);
}
