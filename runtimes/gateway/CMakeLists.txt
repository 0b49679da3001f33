pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.80)
find_library(HTTP_PARSER http_parser)
if(NOT HTTP_PARSER)
    message(FATAL_ERROR "libhttp_parser was not found: install libhttp-parser-dev")
endif()

# Programs apart from sandbatch, whose every start would otherwise pay for loading libcurl.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(gateway STATIC ${sources})
target_link_libraries(gateway PUBLIC runtimes PkgConfig::CURL ${HTTP_PARSER})
embed(gateway guard/docker_fields.json)

function(helper_program name main)
    add_executable(${name} ${main})
    target_link_libraries(${name} PRIVATE gateway)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SANDBATCH_LIBEXEC_DIR})
    install(TARGETS ${name} RUNTIME DESTINATION libexec/sandbatch)
endfunction()

helper_program(sandbatch-gateway main.c)
helper_program(sandbatch-docker-guard guard/main.c)
