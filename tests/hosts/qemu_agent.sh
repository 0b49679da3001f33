#!/bin/bash
# Serves qemu.sh from inside the guest, on its second serial port. A line in is a command in base64; a line out is an
# exit code and the output in base64. The first line out says that the guest has booted.
exec 4<>/dev/ttyS1
stty raw -echo <&4
echo '0 ' >&4
cd /opt || exit
while read -r command <&4; do
    bash -ec "$(base64 -d <<<"$command")" </dev/null >/run/agent-output 2>&1 4>&-
    echo "$? $(base64 -w 0 /run/agent-output)" >&4
done
