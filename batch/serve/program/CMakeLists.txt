pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.72)

# sandbatch once more, with the server in it: see batch/serve/serve.h.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(sandbatch-serve ../../main.c ${sources})
target_link_libraries(sandbatch-serve PRIVATE batch PkgConfig::MICROHTTPD)
set_target_properties(sandbatch-serve PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SANDBATCH_LIBEXEC_DIR})
install(TARGETS sandbatch-serve RUNTIME DESTINATION libexec/sandbatch)
add_dependencies(sandbatch sandbatch-serve)
