# Run by CPack on the staged files: moves them to where Debian, unlike a plain prefix, wants them.
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(share ${root}/usr/share)

file(COPY ${share}/sandbatch/apparmor/sandbatch DESTINATION ${root}/etc/apparmor.d)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(REMOVE ${share}/doc/sandbatch/LICENSE)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/copyright DESTINATION ${share}/doc/sandbatch NO_SOURCE_PERMISSIONS)
execute_process(COMMAND gzip -9 --no-name --recursive ${share}/man COMMAND_ERROR_IS_FATAL ANY)
# The builder's umask must not reach the package.
execute_process(COMMAND chmod -R u=rwX,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
