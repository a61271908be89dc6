#!/bin/sh
set -e

getent group howdah >/dev/null || groupadd --system howdah
getent passwd howdah >/dev/null ||
    useradd --system --gid howdah --home-dir /var/lib/howdah --shell /usr/sbin/nologin howdah
# The package does not own it, so no removal takes it away.
[ -d /var/lib/howdah ] || install -d -m 0700 -o howdah -g howdah /var/lib/howdah
chgrp howdah /etc/howdah
chmod 0750 /etc/howdah

if [ -d /run/systemd/system ]; then
    # Before version 231, systemd has another name for the cap on memory.
    if [ "$(systemctl --version | sed -n '1s/^systemd \([0-9]*\).*/\1/p')" -lt 231 ]; then
        for unit in /usr/lib/systemd/system/howdah-agent.service /usr/lib/systemd/system/howdah-server.service; do
            mkdir -p $unit.d
            sed -n 's/^MemoryMax=/[Service]\nMemoryLimit=/p' $unit >$unit.d/memory.conf
        done
    fi
    systemctl daemon-reload
    systemctl try-restart howdah-server.service howdah-agent.service ||
        echo "howdah did not restart; see journalctl -u howdah-server -u howdah-agent" >&2
fi
