#include "store/connection/heap.h"

#include <sqlite3.h>

void store_stop_counting_heap(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}
