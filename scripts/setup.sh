# shellcheck shell=bash
# The set-up that scripts/run and scripts/test share. They source this file in the root of the checkout, and call `set_up`.

# Installs a C compiler and Rust if they are missing, and puts that Rust on this script's PATH.
set_up() {
    if ! has cc; then
        say "there is no C compiler, which some of howdah's libraries need"
        install_packages "build-essential" "gcc make"
    fi
    set_up_rust "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
}

# Takes the oldest version that will do. The user's shell profile and default toolchain stay as they are.
set_up_rust() {
    local version=$1 cargo
    # An earlier run may have installed rustup here.
    PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    if has_rust "$version"; then
        return
    fi
    if ! has rustup; then
        install_rustup "$version"
    fi
    if ! rustup toolchain list | grep "^${version}[.-]" >/dev/null; then
        say "installing Rust $version with rustup"
        rustup toolchain install "$version" --profile minimal --no-self-update
    fi
    # It goes first, because the system may have an older Rust that rustup does not manage.
    cargo=$(rustup which --toolchain "$version" cargo)
    PATH=$(dirname "$cargo"):$PATH
    export RUSTUP_TOOLCHAIN=$version
}

# Whether the Rust on the PATH is of this version or a later one.
has_rust() {
    local found
    has cargo && found=$(rustc --version 2>/dev/null | cut -d ' ' -f 2) || return 1
    printf '%s\n' "$1" "$found" | sort --version-sort --check=quiet
}

install_rustup() {
    if ! has curl; then
        say "there is no curl, which downloads rustup"
        install_packages "curl ca-certificates" "curl ca-certificates"
    fi
    say "installing rustup and Rust $1 into ${CARGO_HOME:-$HOME/.cargo} and ${RUSTUP_HOME:-$HOME/.rustup}"
    curl --proto '=https' --tlsv1.2 --fail --silent --show-error https://sh.rustup.rs |
        sh -s -- -y --no-modify-path --profile minimal --default-toolchain "$1"
}

# Takes the names of the packages on Debian and Ubuntu, and then their names on the systems that use rpm.
install_packages() {
    local debs rpms manager
    read -ra debs <<<"$1"
    read -ra rpms <<<"$2"
    if has apt-get; then
        as_root apt-get update
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${debs[@]}"
        return
    fi
    for manager in dnf yum zypper; do
        if has "$manager"; then
            as_root "$manager" install -y "${rpms[@]}"
            return
        fi
    done
    fail "found none of apt-get, dnf, yum and zypper; install $2 yourself, and run this again"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        say "running: $*"
        "$@"
    elif has sudo; then
        say "running: sudo $*"
        sudo "$@"
    else
        fail "this needs root, and there is no sudo; run this script as root, or have root install what is missing"
    fi
}

has() {
    command -v "$1" >/dev/null
}

say() {
    echo "scripts/${0##*/}: $*" >&2
}

fail() {
    say "$@"
    exit 1
}
