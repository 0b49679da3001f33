/* Deleting rows takes disk space too, so a little is set aside when the store is made. Spend it when gc meets a
 * full disk, and put it back afterwards. Neither fails. */
#pragma once

void store_reserve_spend(const char *home);
void store_reserve_make(const char *home);
