#!/bin/sh
set -e

# dpkg says "remove", and rpm counts the versions that stay. An upgrade runs this too.
if [ "$1" = remove ] || [ "$1" = 0 ]; then
    for change in /etc/systemd/system/howdah-*.service.d/ambari.conf; do
        if [ -e "$change" ]; then
            echo "howdah stands in for Ambari Metrics here; run howdah-ambari back first, or delete $change" >&2
            exit 1
        fi
    done
    if [ -d /run/systemd/system ]; then
        systemctl stop howdah-agent.service howdah-server.service
        systemctl disable howdah-agent.service howdah-server.service
        rm -rf /usr/lib/systemd/system/howdah-agent.service.d /usr/lib/systemd/system/howdah-server.service.d
    fi
    echo "howdah's data directory and archive are kept."
fi
