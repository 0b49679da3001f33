/* `patch: true`: makes the artifact changes.patch from what a job did to its repository. */
#pragma once

#include "jobs/manifest/spec.h"
#include "jobs/packing/pack.h"
#include "runtimes/attempt/artifacts.h"

/* Call it before the job is sent, so that the files which are there already stay out of the patch. */
void changes_begin(struct relay *relay, const struct spec *spec);
/* Call it once out/ and the state are in. It does nothing for a job that asks for no patch. Otherwise the outcome gets
 * the artifact and `changed_files`, or else a finding that says why not. The result is that reason, for the caller to
 * free; or NULL. What the sandbox does wrong ends the relay. */
char *changes_receive(struct relay *relay, struct collection *collection, const struct spec *spec,
                      const struct pack *pack, struct outcome *outcome);
