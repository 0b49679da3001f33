/* SQLite counts the bytes that it allocates, under one lock for all threads. That is a tenth of a short command's work,
 * and only a query's `max_heap_bytes` needs it. */
#pragma once

/* It has an effect only before the first store is opened. A query with `max_heap_bytes` is refused afterwards. */
void store_stop_counting_heap(void);
