/* The routes of schedules. One that is added here is its token's, and fires from a stored copy of the request's body.
 */
#include "batch/http/routes.h"

#include "batch/client/schedules.h"
#include "batch/http/jobs.h"

bool http_schedules(struct http_call *call, struct error *err)
{
    OWNED(schedules) struct schedules all = {0};
    if (!client_schedules(&call->caller, NULL, &all, err))
        return false;
    json_t *records = json_array();
    for (size_t i = 0; i < all.count; i++)
        json_array_append_new(records, schedule_record(&all.items[i]));
    return http_reply_json(call, 200, json_pack("{so}", "schedules", records));
}

bool http_schedule(struct http_call *call, struct error *err)
{
    OWNED(schedules) struct schedules found = {0};
    return client_schedules(&call->caller, call->name, &found, err) &&
           http_reply_json(call, 200, schedule_record(&found.items[0]));
}

bool http_schedule_add(struct http_call *call, struct error *err)
{
    TAKING_TURNS(&call->server->submission_turns);
    OWNED(schedule) struct schedule wanted = {0};
    OWNED(schedules) struct schedules stored = {0};
    OWNED(findings) struct findings findings = {0};
    if (schedule_from_upload(call->body, call->body_size, flag_text(&call->query, "name"), call->caller.envelope,
                             &wanted, &findings, err) &&
        client_schedule_add_upload(&call->caller, &wanted, call->body, call->body_size, &stored, err))
        return http_reply_json(call, 200, schedule_record(&stored.items[0]));
    /* What is missing is something that the manifest names, and a 404 would blame the address. */
    return err->code == CODE_NOT_FOUND && http_reply_error(call, 400, err);
}

static bool change(struct http_call *call, enum schedule_change how, struct error *err)
{
    return client_schedule_change(&call->caller, &(struct strings){(char *[]){call->name, NULL}, 1}, how, err);
}

bool http_schedule_remove(struct http_call *call, struct error *err)
{
    return change(call, SCHEDULE_REMOVE, err) && http_reply_text(call, 204, NULL, "");
}

bool http_schedule_pause(struct http_call *call, struct error *err)
{
    return change(call, SCHEDULE_PAUSE, err) && http_schedule(call, err);
}

bool http_schedule_resume(struct http_call *call, struct error *err)
{
    return change(call, SCHEDULE_RESUME, err) && http_schedule(call, err);
}

static bool fire(struct http_call *call, struct ids *jobs, struct error *err)
{
    TAKING_TURNS(&call->server->submission_turns);
    return client_schedule_run(&call->caller, call->name, jobs, err);
}

bool http_schedule_run(struct http_call *call, struct error *err)
{
    int64_t wait_ms;
    OWNED(ids) struct ids jobs = {0};
    return http_read_wait(call, &wait_ms, err) && fire(call, &jobs, err) &&
           http_reply_when_ended(call, &jobs, wait_ms, err);
}
