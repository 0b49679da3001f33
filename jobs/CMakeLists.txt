pkg_check_modules(JOBS_LIBS REQUIRED IMPORTED_TARGET GLOBAL
    yaml-0.1>=0.2.2 libarchive>=3.4 jansson>=2.13 libutf8proc>=2.3 nettle>=3.7 libpcre2-8>=10.36)
find_library(CSV_LIBRARY csv)
if(NOT CSV_LIBRARY)
    message(FATAL_ERROR "libcsv was not found: install libcsv-dev")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(jobs STATIC ${sources})
target_link_libraries(jobs PUBLIC host_flags PkgConfig::JOBS_LIBS ${CSV_LIBRARY})

file(GLOB_RECURSE data CONFIGURE_DEPENDS *.sh *.yaml)
embed(jobs ${data})
