/* The OCI bundle that describes a sandbox to runsc. */
#pragma once

#include "runtimes/backend.h"

/* Writes config.json in the cell's folder. */
bool bundle_write(const struct cell *cell, struct error *err);
