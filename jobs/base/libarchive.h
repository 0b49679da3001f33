/* Loads the system's shared libarchive when it is first called, so that its security fixes need no rebuild. Linking it
 * would add about 2.5 ms to every command, as it needs libxml2 and ICU. Other code just includes <archive.h>. */
#pragma once

/* Exits with 127, as the dynamic loader would, if the library or the function is missing. */
void *libarchive_function(const char *name);

#define LIBARCHIVE_FUNCTION(name) ((__typeof__(&(name)))libarchive_function(#name))
