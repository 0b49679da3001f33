#include "jobs/result/service_call.h"

struct buffer *service_call_text(struct service_call *call, size_t index)
{
    struct buffer *texts[] = {&call->service, &call->method,  &call->path, &call->model,    &call->problem,
                              &call->digest,  &call->request, &call->head, &call->response, &call->work_id};
    return index < COUNT_OF(texts) ? texts[index] : NULL;
}

void service_call_cleanup(struct service_call *call)
{
    for (size_t i = 0; service_call_text(call, i); i++)
        buffer_cleanup(service_call_text(call, i));
}
