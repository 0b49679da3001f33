pkg_check_modules(JOBS_LIBS REQUIRED IMPORTED_TARGET GLOBAL
    yaml-0.1>=0.2.2 jansson>=2.13 libutf8proc>=2.3 nettle>=3.7 libpcre2-8>=10.36)
find_library(CSV_LIBRARY csv)
if(NOT CSV_LIBRARY)
    message(FATAL_ERROR "libcsv was not found: install libcsv-dev")
endif()

# The shared libarchive loads libxml2, ICU and libstdc++ for formats that are never read here, which takes longer than
# a warm job runs. The static one needs only the decompressors.
option(SANDBATCH_SHARED_LIBARCHIVE "Link the shared libarchive: its updates need no rebuild, and commands start slower" OFF)
pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET GLOBAL libarchive>=3.4)
set(archive PkgConfig::ARCHIVE)
set(replaced __archive_write_entry_filetype_unsupported) # by base/static_libarchive.c
set(STATIC_LIBARCHIVE_OPTIONS -Wl,--wrap=${replaced},--undefined=__wrap_${replaced})
set(STATIC_LIBARCHIVE_OPTIONS ${STATIC_LIBARCHIVE_OPTIONS} PARENT_SCOPE)
if(NOT SANDBATCH_SHARED_LIBARCHIVE)
    find_library(ARCHIVE_STATIC libarchive.a REQUIRED)
    set(archive ${ARCHIVE_STATIC} -l:libz.so.1 -l:libzstd.so.1 -l:liblzma.so.5 -l:libbz2.so.1)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(jobs STATIC ${sources})
target_link_libraries(jobs PUBLIC host_flags ${archive} PkgConfig::JOBS_LIBS ${CSV_LIBRARY})
target_link_options(jobs INTERFACE ${STATIC_LIBARCHIVE_OPTIONS})

file(GLOB_RECURSE data CONFIGURE_DEPENDS *.sh *.yaml)
embed(jobs ${data})
