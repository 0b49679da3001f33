/* `setup.apt`: the job that installs Debian packages as root. Its layer lies over the image of the manifest's jobs. */
#pragma once

#include "jobs/manifest/setup_job.h"

MUST_CHECK bool apt_add(const struct setup_maker *maker, struct error *err);
/* Whether any URL in the text has a user or a password. */
bool apt_source_has_login(const char *text);
