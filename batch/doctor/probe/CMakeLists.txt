# Static, so that doctor needs nothing of the image that it examines.
add_executable(sandbatch-probe main.c)
target_link_options(sandbatch-probe PRIVATE -static -s)
set_target_properties(sandbatch-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${SANDBATCH_LIBEXEC_DIR})
add_dependencies(sandbatch sandbatch-probe)

install(TARGETS sandbatch-probe DESTINATION libexec/sandbatch)
