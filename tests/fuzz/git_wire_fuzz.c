/* What a git server can answer. */
#include <stdlib.h>
#include <string.h>

#include "jobs/git/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    size_t offset;
    if (upload_pack_find((const char *)data, size, &offset, &err) && memcmp(data + offset, "PACK", 4) != 0)
        abort();
    OWNED(advertisement) struct advertisement advertised = {0};
    if (!advertisement_read((const char *)data, size, &advertised, &err))
        return 0;
    for (size_t i = 0; i < advertised.names.count; i++) /* each becomes a line of packed-refs */
        if (strpbrk(advertised.names.items[i], " \n") || strpbrk(advertised.ids.items[i], " \n"))
            abort();
    const char *head = advertisement_head(&advertised);
    if (head && strpbrk(head, " \n"))
        abort();
    free(upload_pack_request(&advertised, &advertised.ids, &advertised.ids));
    return 0;
}
