#include <string.h>

#include "batch/client/operator.h"
#include "batch/command/command.h"
#include "jobs/base/text.h"

static bool print_problems(enum record_format format, const json_t *problems, struct error *err)
{
    if (format != FORMAT_TEXT)
        return records_print(format, problems, err);
    OWNED(buffer) struct buffer lines = {0};
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const char *message = json_text_at(json_array_get(problems, i), "message");
        text_append_inert(&lines, message, strlen(message), false);
        buffer_add(&lines, "\n");
    }
    return sink_to_stdout(NULL, lines.data, lines.size, err);
}

static bool run(struct invocation *call, struct error *err)
{
    OWNED(json) json_t *problems = json_array();
    if (!client_health(&call->client, problems, err) || !print_problems(call->format, problems, err))
        return false;
    call->exit_code = json_array_size(problems) ? EXIT_JOB_FAILED : EXIT_ALL_SUCCEEDED;
    return true;
}

const struct command command_health = {
    .name = "health",
    .group = GROUP_OPERATE,
    .summary = "report overdue schedules and stuck work; print nothing if all is well",
    .description = "Exits with 1, and prints a line for each cause, when a schedule is overdue, jobs wait with no "
                   "worker, a worker is silent, hooks or deliveries are stuck, the disk is nearly full, or the home "
                   "has no store. Run it from "
                   "cron, which mails what is printed.",
    .only_reads = true,
    .flag_sets = FLAGS_RECORDS,
    .run = run,
};
