/* Declares a file that CMake's embed() built into the program, as a NUL-terminated array. */
#pragma once

#define EMBEDDED(name) extern const char embedded_##name[];
