# Static, so that it runs in any image. It takes the few sources that it shares, not their libraries.
find_library(ARCHIVE_STATIC libarchive.a REQUIRED)
find_library(NETTLE_STATIC libnettle.a REQUIRED)
include(CheckSymbolExists)
check_symbol_exists(SECCOMP_ADDFD_FLAG_SEND linux/seccomp.h HAVE_LINUX_5_14_HEADERS)
if(NOT HAVE_LINUX_5_14_HEADERS)
    message(FATAL_ERROR "building needs the headers of Linux 5.14 or later: install a newer linux-libc-dev")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB shared CONFIGURE_DEPENDS
    ../channel/*.c ../../jobs/base/environment.c ../../jobs/base/dns.c ../../jobs/policy/network_rules.c
    ../../jobs/base/buffer.c ../../jobs/base/clock.c ../../jobs/base/error.c ../../jobs/base/files.c
    ../../jobs/base/exact_tar.c ../../jobs/base/memory.c ../../jobs/base/static_libarchive.c)
add_executable(sandbatch-guest ${sources} ${shared})
target_link_libraries(sandbatch-guest PRIVATE ${ARCHIVE_STATIC} ${NETTLE_STATIC} Threads::Threads)
target_link_options(sandbatch-guest PRIVATE -static ${STATIC_LIBARCHIVE_OPTIONS})
set_target_properties(sandbatch-guest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SANDBATCH_LIBEXEC_DIR})

file(GLOB data CONFIGURE_DEPENDS *.py *.js *.cjs)
embed(sandbatch-guest ${data})

install(TARGETS sandbatch-guest DESTINATION libexec/sandbatch)

# The image that carries the guest into a Kubernetes pod.
set(image ${PROJECT_BINARY_DIR}/sandbatch-guest-image.tar)
add_custom_target(guest-image
    COMMAND ${PROJECT_SOURCE_DIR}/packaging/kubernetes/guest-image.sh
            $<TARGET_FILE:sandbatch-guest> localhost/sandbatch-guest:${PROJECT_VERSION} ${image}
    DEPENDS sandbatch-guest
    BYPRODUCTS ${image}
    VERBATIM)
