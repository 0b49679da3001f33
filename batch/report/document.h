/* Puts the report's page together from report.html, report.css, report.js and the data. */
#pragma once

#include "jobs/base/json.h"

/* Appends the page. The data goes in only as JSON that cannot end its element, whatever its strings hold. */
void report_document_append(struct buffer *out, const json_t *data);
