cmake_minimum_required(VERSION 3.19)
project(sandbatch VERSION 1.2.0 LANGUAGES C)

option(SANDBATCH_TESTS "Build the unit tests (needs cmocka)" OFF)
option(SANDBATCH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SANDBATCH_SANITIZE_THREADS "Build with ThreadSanitizer, and without the helper programs" OFF)
option(SANDBATCH_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
option(SANDBATCH_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(packaging/cmake/Targets.cmake)

add_subdirectory(jobs)
add_subdirectory(store)
add_subdirectory(runtimes)
add_subdirectory(batch)
add_subdirectory(packaging)

if(SANDBATCH_TESTS OR SANDBATCH_FUZZ)
    enable_testing()
    add_subdirectory(tests)
endif()
