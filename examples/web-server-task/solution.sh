#!/bin/sh
# The task: serve /app/site with nginx on port 8080, and answer /health with "ok".
set -e
apt-get update
apt-get install -y --no-install-recommends nginx
cat >/etc/nginx/sites-enabled/default <<'END'
server {
    listen 8080;
    root /app/site;
    location = /health { return 200 ok; }
}
END
service nginx restart
