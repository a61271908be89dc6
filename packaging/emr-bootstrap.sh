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
info=/mnt/var/lib/info
readonly shutdown_actions=/mnt/var/lib/instance-controller/public/shutdown-actions
# The root volume is small.
readonly data=/mnt/var/lib/howdah
# How long after its start the script stops waiting for a fault to pass.
readonly patience_seconds=1200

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
    [ -r "$info/instance.json" ] || fail "there is no $info/instance.json; run this as a bootstrap action of EMR"
}

# Runs a command until it succeeds. EMR terminates a node whose bootstrap action fails, so a passing fault must not fail it.
# The first argument names a function that reads the output of a failed attempt, and tells whether the fault may pass.
retry() {
    local may_pass=$1 pause=2
    shift
    until "$@" >"$scratch/output" 2>&1; do
        cat "$scratch/output" >&2
        if ! "$may_pass" <"$scratch/output" || [ $SECONDS -ge $patience_seconds ]; then
            return 1
        fi
        echo "emr-bootstrap.sh: this may pass, so it is tried again" >&2
        # The random part keeps a thousand nodes from coming back at once.
        sleep $((pause + RANDOM % pause))
        pause=$((pause < 16 ? pause * 2 : pause))
    done
    cat "$scratch/output"
}

# Anything may pass but a missing program, a wrong address and a missing right.
download_may_pass() {
    ! grep --quiet --extended-regexp \
        -e 'command not found|Invalid bucket name|An error occurred \((40[134]|AccessDenied|NoSuchBucket|NoSuchKey)\)' \
        -e 'curl: \((3|60)\)|returned error: (40[0-79]|410)'
}

# Amazon Linux updates itself while the node starts, and rpm waits for its lock only on a terminal.
installation_may_pass() {
    grep --quiet --ignore-case --extended-regexp '\block(ed)?\b|temporarily unavailable|rpmdb'
}

# howdah waits for a busy S3 by itself, but only for five minutes, and not for the network or the role's credentials.
# Its last error counts, apart from that of a restart by systemd which this script then stopped.
start_may_pass() {
    grep '^howdah: ' | grep --invert-match 'stopped before the start' | tail -n 1 |
        grep --quiet --extended-regexp 'S3 does not answer|S3 is busy or failing|AWS credentials'
}

# The first argument is the package's address, and the others are the settings.
install_package() {
    local address=${1//\{arch\}/$(uname -m)} file pair
    local -a copy=(aws s3 cp --only-show-errors)
    file=$scratch/howdah.${address##*.}
    for pair in "${@:2}"; do
        [[ ! ${pair,,} =~ ^(howdah_)?s3.requester.pays=(true|t|yes|y|on|1)$ ]] || copy+=(--request-payer requester)
    done
    case $address in
        s3://*) retry download_may_pass "${copy[@]}" "$address" "$file" ;;
        http://* | https://*)
            retry download_may_pass curl --fail --silent --show-error --location \
                --connect-timeout 30 --speed-time 60 --output "$file" "$address"
            ;;
        *) cp -- "$address" "$file" ;;
    esac || fail "cannot fetch $address; check the address, and that the nodes' role may read it"
    case $file in
        *.rpm) retry installation_may_pass sudo env LC_ALL=C rpm --upgrade --replacepkgs "$file" ;;
        *.deb) retry installation_may_pass sudo env LC_ALL=C dpkg --install "$file" ;;
        *) fail "$address is neither an rpm nor a deb" ;;
    esac || fail "cannot install $address"
}

# Prints the primary node that EMR's files name. On the primary itself, and on old releases, they may say "localhost".
primary_in_files() {
    jq --raw-output --slurp 'map(.masterHost, .masterPrivateDnsName) - [null, "", "localhost"] | first // empty' \
        "$info/extraInstanceData.json" "$info/job-flow.json"
}

# Prints the primary nodes of a cluster that has several, one on each line. Only EMR's API knows them all.
# The node's role may not be allowed to ask. Then the agent learns the others from the first collector that it reaches.
primaries_in_api() {
    local cluster group region
    local -a choice
    group=$(jq --raw-output 'first(.instanceGroups[]?
        | select((.instanceRole // "" | ascii_downcase) == "master" and .requestedInstanceCount > 1)
        | .instanceGroupId)' "$info/job-flow.json")
    case $group in
        "") return 0 ;;
        if-*) choice=(--instance-fleet-id "$group") ;;
        *) choice=(--instance-group-id "$group") ;;
    esac
    cluster=$(jq --raw-output .jobFlowId "$info/job-flow.json")
    region=$(jq --raw-output '.region // empty' "$info/extraInstanceData.json")
    timeout 20 aws emr list-instances --cluster-id "$cluster" "${choice[@]}" ${region:+--region "$region"} --output json |
        jq --raw-output '.Instances[] | select(.Status.State != "TERMINATED") | .PrivateIpAddress // empty' ||
        echo "emr-bootstrap.sh: EMR does not list the primary nodes; the agent will learn them from a collector" >&2
}

# Prints the collectors for this node's agent, separated by commas. The argument says whether this node is a primary.
collectors() {
    local first=127.0.0.1
    [ "$1" = true ] || first=$(primary_in_files)
    [ -n "$first" ] || fail "EMR's files in $info do not name the primary node"
    { echo "$first" && primaries_in_api; } | awk '!seen[$0]++' | paste --serial --delimiters=,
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

try_to_start() {
    sudo systemctl enable --now "$1" && return
    sudo systemctl disable --now "$1"
    sudo journalctl --no-pager --output=cat --lines=20 --unit="$1"
    return 1
}

start() {
    retry start_may_pass try_to_start "$1" || fail "$1 did not start"
}

main() {
    local is_primary network
    local -a role
    check_arguments "$@"
    scratch=$(mktemp --directory)
    trap 'rm -rf "$scratch"' EXIT
    is_primary=$(jq .isMaster "$info/instance.json")
    role=("collector=$(collectors "$is_primary")")
    if [ "$is_primary" = true ]; then
        role+=(listen=0.0.0.0:6188)
        if network=$(subnet); then
            role+=("allow=$network")
        elif [[ " ${*,,}" != *" allow="* ]]; then
            fail "cannot tell this node's subnet; add the argument allow=CIDR"
        fi
    fi

    install_package "$1" "${@:3}"
    # howdah takes the cluster's name from EMR's files, and looks for Hadoop's configuration until that appears.
    write_settings "archive=$2" "data=$data" hdfs-user=hdfs "${role[@]}" "${@:3}"
    sudo install --directory --mode=0700 --owner=howdah --group=howdah $data
    let_the_agent_read_logs
    install_shutdown_action
    sudo systemctl daemon-reload
    [ "$is_primary" != true ] || start howdah-server.service
    start howdah-agent.service
}

# Tests read this file with `source`, to try its functions without a machine of their own.
if ! (return 0 2>/dev/null); then
    main "$@"
fi
