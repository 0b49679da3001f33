file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(docker_guard STATIC ${sources})
target_link_libraries(docker_guard PUBLIC gateway)
embed(docker_guard docker_fields.json)

helper_program(sandbatch-docker-guard docker_guard)
