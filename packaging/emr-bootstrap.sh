#!/bin/bash
# A bootstrap action for Amazon EMR: installs howdah's agent on every node, and its server on the primary.
#
#   emr-bootstrap.sh PACKAGE ARCHIVE [KEY=VALUE]...
#
# PACKAGE is an s3:// or https:// address or a path, in which {arch} stands for the node's processor.
# Each KEY is a setting of howdah.toml, or else in upper case a variable of the services.
set -euo pipefail

# Bootstrap actions get a short PATH.
PATH=$PATH:/usr/sbin:/sbin
readonly info=/mnt/var/lib/info
readonly shutdown_actions=/mnt/var/lib/instance-controller/public/shutdown-actions
# The root volume is small.
readonly data=/mnt/var/lib/howdah

fail() {
    echo "emr-bootstrap.sh: $*" >&2
    exit 1
}

check_arguments() {
    [ $# -ge 2 ] || fail "give the package's address and an archive, such as s3://my-bucket/howdah"
    [[ ${2,,} =~ ^s3[an]?://[^/] ]] || fail "the archive $2 would end with the cluster; give one on S3, such as s3://my-bucket/howdah"
    for pair in "${@:3}"; do
        [[ $pair =~ ^[A-Za-z][A-Za-z0-9_-]*=[^[:cntrl:]]*$ ]] || fail "write each further argument as KEY=VALUE"
        case ${pair,,} in archive=* | howdah_archive=*) fail "the archive is the second argument" ;; esac
    done
    [ -r $info/instance.json ] || fail "there is no $info/instance.json; run this as a bootstrap action of EMR"
}

install_package() {
    local address=${1//\{arch\}/$(uname -m)} file
    file=$scratch/howdah.${address##*.}
    case $address in
        s3://*) aws s3 cp --only-show-errors "$address" "$file" ;;
        http://* | https://*) curl --fail --silent --show-error --location --retry 3 --output "$file" "$address" ;;
        *) cp -- "$address" "$file" ;;
    esac || fail "cannot fetch $address; check the address, and that the nodes' role may read it"
    case $file in
        *.rpm) sudo rpm --upgrade --replacepkgs "$file" ;;
        *.deb) sudo dpkg --install "$file" ;;
        *) fail "$address is neither an rpm nor a deb" ;;
    esac
}

# On the primary itself, and on old releases, job-flow.json says "localhost".
primary_address() {
    jq --raw-output --slurp --exit-status 'map(.masterHost, .masterPrivateDnsName) - [null, "", "localhost"] | first' \
        $info/extraInstanceData.json $info/job-flow.json || fail "EMR's files in $info do not name the primary node"
}

# All nodes of a cluster are in one subnet.
subnet() {
    local device
    device=$(ip -4 route show | sed -n 's/^default .*dev \([^ ]*\).*/\1/p' | head -n 1)
    ip -4 route show dev "$device" scope link | grep --only-matching --max-count=1 '^[0-9.]*/[0-9]*'
}

# A later value of a key takes the place of an earlier one, but networks add up.
write_settings() {
    local -A settings=()
    local pair name key options
    options=$(howdah agent --help && howdah serve --help)
    : >"$scratch/environment"
    for pair in "$@"; do
        name=${pair%%=*}
        key=${name,,}
        key=${key//_/-}
        if [[ $name =~ ^[A-Z0-9_]+$ && $options != *"  --$key "* ]]; then
            echo "$pair" >>"$scratch/environment"
        elif [ "$key" = allow ]; then
            settings[allow]=${settings[allow]:+${settings[allow]},}${pair#*=}
        else
            settings[$key]=${pair#*=}
        fi
    done
    for key in "${!settings[@]}"; do
        echo "$key = $(jq --null-input --arg text "${settings[$key]}" '$text')"
    done | sort >"$scratch/howdah.toml"
    sudo install --mode=0640 --group=howdah "$scratch/howdah.toml" "$scratch/environment" /etc/howdah/
}

# YARN closes each container's logs to all other users.
let_the_agent_read_logs() {
    printf '[Service]\nAmbientCapabilities=CAP_DAC_READ_SEARCH\n' >"$scratch/emr.conf"
    sudo install -D --mode=0644 "$scratch/emr.conf" /etc/systemd/system/howdah-agent.service.d/emr.conf
}

install_shutdown_action() {
    cat >"$scratch/howdah" <<'END'
#!/bin/bash
# EMR runs this on all nodes at once, and allows it 60 s.
# The agent sends its last samples and drains its logs. The collector outlasts both, and then flushes.
sudo systemctl stop howdah-agent.service &
if systemctl is-enabled --quiet howdah-server.service; then
    # The other nodes' agents have 15 s for their last send. A long drain must not use up the flush's time.
    while [ $SECONDS -lt 16 ] || { [ $SECONDS -lt 40 ] && [ -n "$(jobs -r)" ]; }; do sleep 0.5; done
    sudo systemctl stop --job-mode=ignore-dependencies howdah-server.service
fi
wait
! systemctl is-failed --quiet howdah-agent.service howdah-server.service
END
    # Later bootstrap actions write there without sudo.
    [ -d $shutdown_actions ] || sudo install --directory --owner="$(id -u)" --group="$(id -g)" $shutdown_actions
    sudo install --mode=0755 "$scratch/howdah" $shutdown_actions/howdah
}

start() {
    sudo systemctl enable --now "$1" || {
        sudo systemctl disable --now "$1"
        sudo journalctl --no-pager --output=cat --lines=20 --unit="$1" >&2
        fail "$1 did not start"
    }
}

check_arguments "$@"
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
is_primary=$(jq .isMaster $info/instance.json)
if [ "$is_primary" = true ]; then
    role=(listen=0.0.0.0:6188 collector=127.0.0.1)
    if network=$(subnet); then
        role+=("allow=$network")
    elif [[ " ${*,,}" != *" allow="* ]]; then
        fail "cannot tell this node's subnet; add the argument allow=CIDR"
    fi
else
    primary=$(primary_address)
    role=("collector=$primary")
    # All nodes get the same arguments, and one is enough for a source in HDFS.
    [[ ${*,,} != *logs=hdfs:* ]] || role+=("ship-from=$primary")
fi

install_package "$1"
# howdah takes the cluster's name from EMR's files, and looks for Hadoop's configuration until that appears.
write_settings "archive=$2" "data=$data" hdfs-user=hdfs "${role[@]}" "${@:3}"
sudo install --directory --mode=0700 --owner=howdah --group=howdah $data
let_the_agent_read_logs
install_shutdown_action
sudo systemctl daemon-reload
[ "$is_primary" != true ] || start howdah-server.service
start howdah-agent.service
