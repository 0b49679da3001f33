/* A node logs whatever a pod's first process writes, so there the guest encrypts it, with a key that the host sends
 * over stdin, which is not logged. This is for secrecy alone: the host trusts no frame, encrypted or not. */
#pragma once

#include "runtimes/channel/frame.h"

enum { CIPHER_KEY_DIGITS = 64 };

/* ChaCha20 for one stream. `key` is that many hex digits, used for no other; else NULL. The caller frees the result. */
struct cipher *cipher_new(const char *key);
