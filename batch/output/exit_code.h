/* How a command went, as scripts see it. */
#pragma once

enum exit_code {
    EXIT_ALL_SUCCEEDED = 0,
    EXIT_JOB_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_BROKEN = 3,
};
