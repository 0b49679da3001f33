/* Deleting rows takes disk space too, so a file of up to 4 MiB is set aside when the store is made. Remove it when gc
 * meets a full disk, or when a result would otherwise be lost, and make it again afterwards. Neither call fails. */
#pragma once

#include <stdint.h>

#define RESERVE_FILE "gc-reserve"

void store_reserve_spend(const char *home);
void store_reserve_make(const char *home);
/* What this process may still write there; INT64_MAX if the file system does not say. */
int64_t store_free_bytes(const char *home);
