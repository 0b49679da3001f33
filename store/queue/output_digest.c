#include "store/queue/output_digest.h"

struct digest output_digest(const struct buffer *out, const struct buffer *errors)
{
    const struct digest both[] = {digest_of(buffer_text(out), out->size), digest_of(buffer_text(errors), errors->size)};
    return digest_of(both, sizeof(both));
}
