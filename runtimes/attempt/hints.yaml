# What programs print when they meet one of the sandbox's walls. The match that comes last in a failed job's output
# wins, and on one line the first of these.
#
#   cause     the public word for the wall; docs/results.md lists them
#   when      holds for this job, or the entry is passed over
#   signs     PCRE2 patterns, any of which will do
#   hint      what follows "its output suggests that". $1 is the pattern's group, and $policy, $image and $pids the job's.

- cause: pids
  signs:
    - can't start new thread
    - unable to create (?:new )?native thread
    - (?:fork|vfork|clone|pthread_create|[Tt]hread|spawn)\w*\b.{0,80}(?:[Rr]esource temporarily unavailable|EAGAIN)
    - '[Cc]annot fork|failed to create new OS thread|uv_thread_create|ERR_WORKER_INIT_FAILED'
    - (?:fork|fork_exec)\(.*\n(?:.*\n){0,2}BlockingIOError
    - std::system_error'\n +what\(\). +Resource temporarily unavailable
  hint: it met its limit of $pids processes and threads; raise limits.pids

- cause: nested_sandbox
  signs: ['bwrap: (?:No permissions to creat|Creating new namespace failed|setting up uid map|loopback: |Failed to make /)']
  hint: >-
    its commands did not run, because its own sandbox (bwrap) cannot start inside this one; turn that off, in Codex with
    --dangerously-bypass-approvals-and-sandbox

- cause: socket
  when: no_ip_sockets
  signs:
    - socket\.py", line \d+, in __init__\n(?:.*\n){0,2}PermissionError
    - urlopen error \[Errno 1\]
    - (?:listen|connect|bind) EPERM
    - (?i)socket.{0,60}operation not permitted
    - Address family not supported
  hint: >-
    the system call socket was denied, as policy "$policy" allows no IP sockets; the policy "standard" or
    `ip_sockets: true` allows loopback, and network.allow other hosts

- cause: syscall
  when: built_in_seccomp
  signs:
    - LeakSanitizer does not work under (ptrace)
  hint: >-
    the system call $1 was denied, which LeakSanitizer needs; set ASAN_OPTIONS=detect_leaks=0, or allow it in a
    policy's own seccomp profile

- cause: syscall
  when: built_in_seccomp
  signs:
    - \b(ptrace|process_vm_readv|process_vm_writev|bpf|io_uring_setup|u?mount2?|chroot|pivot_root|unshare|setns|keyctl|userfaultfd|perf_event_open|personality|sethostname|clock_settime)\b.{0,100}[Oo]peration not permitted
  hint: the system call $1 was denied; a policy's own seccomp profile can allow it, if it needs no capability

- cause: network
  when: no_network
  signs: &direct_connection
    - Temporary failure in name resolution|Could not resolve host|Name or service not known|[Nn]etwork is unreachable
    - EAI_AGAIN|ENETUNREACH|getaddrinfo ENOTFOUND|UnknownHostException|unable to resolve host|Temporary failure resolving
    - 'dial (?:tcp|udp).{0,20}lookup '
    - curl. \(7\) (?!.*(?:localhost|127\.0\.0\.1))
  hint: it wanted the network, and it has none; list the hosts under network.allow, with a policy such as "standard"

- cause: network
  signs: *direct_connection
  hint: it tried to reach a host directly, and only the proxy in HTTPS_PROXY leads out; use that, or network.forward

- cause: network
  when: no_network
  signs: ['[Cc]onnection refused|ECONNREFUSED']
  hint: >-
    it wanted a server that is not in its sandbox; it has no network, and its localhost is its own, so list other hosts
    under network.allow

- cause: network
  signs:
    - certificate verify failed|unable to get local issuer certificate|self.signed certificate
    - certificate signed by unknown authority|PKIX path building failed
  hint: >-
    it did not trust a server's certificate; the host image has your site's own authorities only if the policy has
    `host_image: {local_certificates: true}`

- cause: not_executable
  when: no_executable_files
  signs:
    - failed to map segment from shared object
    - (?m)(?:^|[ '"])(?:\./|/workspace/|/tmp/)\S+ [Pp]ermission denied
    - Permission denied. '(?:\./|/workspace/|/tmp/)
    - spawn(?:Sync)? \S+ EACCES
  hint: >-
    a file could not be executed: under the policy "$policy" nothing writable is executable; run a script through its
    interpreter, or use the policy "standard" for a compiled program

- cause: read_only
  when: not_root
  signs: ['[Rr]ead-only file system']
  hint: >-
    it wrote to a read-only place, such as the image or a mounted input; write in /workspace or /tmp, name the folder
    as its `workdir`, or get a writable root with `user: root`

- cause: read_only
  signs: ['[Rr]ead-only file system']
  hint: it wrote to a mounted input or a set-up, which are read-only for root too; copy the files first

- cause: needs_root
  when: not_root
  signs:
    - (?i)are you root\?|(?:must|needs? to) be (?:run as )?(?:root|superuser)|requires (?:root|superuser)|only root (?:can|may)
    - sudo:.{0,60}(?:not found|no new privileges|must be owned|effective uid)
    - (?:chown|chgrp|useradd|groupadd|setuid|setgid|setgroups)\b.{0,120}(?:[Oo]peration not permitted|Permission denied)
    - (?m)(?:^|[ '"])/(?:etc|root|var|usr|opt|run|srv|app|home)\b\S*.{0,30}[Pp]ermission denied
    - Permission denied.{0,8} '/(?:etc|root|var|usr|opt|run|srv|app|home)\b
  hint: >-
    it needed a file or a power that only root has; add `user: root`, with a policy that permits it, such as "standard"

- cause: module
  signs:
    - No module named '?([\w.]{1,80})
    - Cannot find (?:module|package) '([\w@][\w@./-]{0,80})'
    - cannot load such file -- ([\w./-]{1,80})
    - Can't locate ([\w/]{1,80}\.pm) in @INC
    - no required module provides package ([\w./-]{1,80})
    - 'error while loading shared libraries: ([\w.+-]{1,80}): cannot open'
  hint: >-
    the module "$1" is neither in the image "$image" nor in its code; install it with `setup`, or use an image that
    has it
