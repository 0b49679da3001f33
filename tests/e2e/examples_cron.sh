#!/bin/sh
# Runs a real cron daemon on one crontab. Start it under `unshare --mount`: it hides the machine's own crontabs, and
# puts $SANDBATCH where the example expects it. The daemon's clock starts just before a full minute, to save the wait.
#
# Usage: examples_cron.sh CRONTAB
set -eu
test "$(readlink /proc/self/ns/mnt)" != "$(readlink "/proc/$PPID/ns/mnt")"

for folder in /run /etc/cron.d /var/spool/cron /usr/local/bin; do
    mount -t tmpfs -o mode=755 none "$folder"
done
mount --bind /dev/null /etc/crontab
mkdir -m 1730 /var/spool/cron/crontabs
ln -s "$SANDBATCH" /usr/local/bin/sandbatch
crontab "$1"

# The faketime command would stay between us and the daemon, and not pass signals on.
library=$(faketime now printenv LD_PRELOAD)
exec env LD_PRELOAD="$library" FAKETIME="@2027-01-01 00:00:58" /usr/sbin/cron -f
