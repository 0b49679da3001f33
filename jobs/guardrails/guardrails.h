/* Looks for credentials, personal data and prompt injection in a stream, and flags, redacts or blocks them.
 *
 * `settings` is the member "guardrails" of a resolved policy, or NULL:
 *     {"secrets": "redact", "pii": "flag", "injection": "off", "rules": [{"name": "acme.yaml", "text": "..."}]}
 * A category that is missing is off. `rules` holds the operator's rule files. */
#pragma once

#include "jobs/base/files.h"
#include "jobs/base/json.h"
#include "jobs/result/findings.h"

/* Compiles an operator's rule file. An error is ERROR_INVALID and starts with name:line:column. */
MUST_CHECK bool guardrails_check_rules(const char *name, const char *text, struct error *err);
/* True if some category is `redact` or `block`, so that what leaves a filter may differ from what entered. */
bool guardrails_enforce(const json_t *settings);
/* For an input that is not text. Under `block` it adds a finding and gives the reason to reject the job, which the
 * caller frees. Otherwise it gives NULL. */
char *guardrails_refuse_unscanned(const json_t *settings, const char *source, struct findings *findings);

enum guarded {
    GUARDED_DATA, /* inputs, stdin, output and artifacts. JSON stays valid, and any bytes are safe. */
    GUARDED_CODE, /* never rewritten: `redact` only flags, and `block` lets every byte through but still blocks */
};

/* One stream's filter, for one thread. Making one compiles nothing. */
struct guard_filter;

/* `source` names the stream in findings, and is copied. `settings` must outlive the filter. A NULL sink only scans. */
struct guard_filter *guard_filter_new(const json_t *settings, const char *source, enum guarded what, sink_fn *sink,
                                      void *context);
/* The context is the filter. Under `redact` and `block`, bytes that may be the start of a match wait for the next
 * call; otherwise all pass at once. From a blocking match on, data is dropped, which is no failure. Fails only when
 * the sink does, or when a stored rule file no longer compiles. */
sink_fn guard_filter_write;
/* Ends the stream, passes on what waited, and adds a finding for each rule that matched. Call it once. */
MUST_CHECK bool guard_filter_finish(struct guard_filter *filter, struct findings *findings, struct error *err);
/* NULL, or the sentence that says why the job is rejected; borrowed. May be asked at any time. */
const char *guard_filter_blocked(const struct guard_filter *filter);
void guard_filter_free(struct guard_filter *filter);
DEFINE_OWNED(guard_filter, struct guard_filter, guard_filter_free)
