# Static, so that it runs in any image. It takes the few sources that it shares, not their libraries.
find_library(ARCHIVE_STATIC libarchive.a REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB shared CONFIGURE_DEPENDS
    ../frame.c ../streams.c ../environment.c
    ../../jobs/base/buffer.c ../../jobs/base/clock.c ../../jobs/base/error.c ../../jobs/base/files.c
    ../../jobs/base/memory.c)
add_executable(sandbatch-guest ${sources} ${shared})
target_link_libraries(sandbatch-guest PRIVATE ${ARCHIVE_STATIC})
target_link_options(sandbatch-guest PRIVATE -static)
set_target_properties(sandbatch-guest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SANDBATCH_LIBEXEC_DIR})

file(GLOB data CONFIGURE_DEPENDS *.py *.js *.cjs)
embed(sandbatch-guest ${data})

install(TARGETS sandbatch-guest DESTINATION libexec/sandbatch)
