/* What a job left in its state folder. It is stored as a part of a pack, and the next job gets it as one. */
#pragma once

#include "jobs/base/blob.h"

/* Below /workspace. */
#define STATE_FOLDER ".sandbatch-state"

struct state_content {
    struct blob tar;         /* members below STATE_FOLDER, with no end marker */
    int64_t size_bytes;      /* of its files */
    int64_t footprint_bytes; /* as in struct pack */
    int64_t file_count;      /* with folders and links */
};
