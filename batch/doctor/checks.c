#include "batch/doctor/checks.h"

#include <stdio.h>
#include <string.h>

#include "batch/output/records.h"
#include "jobs/base/text.h"

static const char *const grade_names[] = {
    [GRADE_OK] = "ok", [GRADE_WARNING] = "warning", [GRADE_MISSING] = "missing", [GRADE_FAILED] = "failed"};

void checks_add(struct checks *found, const char *runtime, const char *check, struct diagnosis diagnosis)
{
    if (!found->rows)
        found->rows = json_array();
    found->by_grade[diagnosis.grade]++;
    json_array_append_new(
        found->rows, json_pack("{so ss ss so so so}", "runtime", json_lossy_text(runtime), "check", check, "result",
                               grade_names[diagnosis.grade], "detail", json_lossy_text(diagnosis.detail), "mechanism",
                               json_lossy_text(diagnosis.mechanism), "remedy", json_lossy_text(diagnosis.remedy)));
}

void checks_add_message(struct checks *found, const char *runtime, const char *check, enum grade grade,
                        const char *message)
{
    const char *divide = strstr(message, "; ");
    OWNED_MEMORY char *cause = divide ? xstrndup(message, (size_t)(divide - message)) : xstrdup(message);
    /* Where there is no remedy the cause is all that we have, and a table may cut it short. */
    checks_add(found, runtime, check, (struct diagnosis){grade, cause, NULL, divide ? divide + 2 : message});
}

/* Remedies are too long for a table. */
static void print_remedies(const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *detail = json_text_at(row, "detail"), *remedy = json_text_at(row, "remedy");
        if (!remedy)
            continue;
        OWNED(buffer) struct buffer text = {0};
        OWNED(buffer) struct buffer inert = {0};
        buffer_printf(&text, "\n%s, %s: %s\n", json_text_at(row, "runtime"), json_text_at(row, "check"), detail);
        if (!same_text(detail, remedy))
            buffer_printf(&text, "  Remedy: %s\n", remedy);
        text_append_inert(&inert, text.data, text.size, true);
        fputs(buffer_text(&inert), stdout);
    }
}

bool checks_print(const struct checks *found, enum record_format format, struct error *err)
{
    OWNED(records) struct records *records = records_new(format);
    if (format == FORMAT_TEXT)
        records_columns(records, (const char *const[]){"runtime", "check", "result", "mechanism", "detail", NULL});
    for (size_t i = 0; i < json_array_size(found->rows); i++)
        if (!records_add(records, json_array_get(found->rows, i), err))
            return false;
    if (!records_finish(records, err))
        return false;
    if (format == FORMAT_TEXT)
        print_remedies(found->rows);
    return true;
}

void checks_cleanup(struct checks *found)
{
    json_decref(found->rows);
}
