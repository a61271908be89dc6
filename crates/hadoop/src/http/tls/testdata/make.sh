#!/bin/bash
# Makes the certificates beside this script, each valid for a year, and keeps no key. It needs keytool and
# OpenSSL 3.0 or 3.1, since later ones no longer write version 1.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
host=ams.example.com
new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)

# NAME COMMON_NAME [OPTION]...
self_signed() {
    openssl req -x509 "${new_key[@]}" -keyout "$work/$1.key" -subj "/CN=$2" -days 365 -out "$1.pem" "${@:3}"
}

# NAME COMMON_NAME ISSUER [EXTENSION]...
signed() {
    local extensions=()
    if [ $# -gt 3 ]; then
        printf '%s\n' "${@:4}" >"$work/extensions"
        extensions=(-extfile "$work/extensions")
    fi
    openssl req "${new_key[@]}" -keyout "$work/$1.key" -subj "/O=Example/CN=$2" |
        openssl x509 -req -CA "$3.pem" -CAkey "$work/$3.key" -days 365 "${extensions[@]}" -out "$1.pem"
}

keytool -genkeypair -keyalg RSA -dname "CN=$host" -validity 365 -keystore "$work/keys.p12" -storepass secret
keytool -exportcert -keystore "$work/keys.p12" -storepass secret | openssl x509 -inform DER -out keytool.pem
self_signed self-signed $host
self_signed self-signed-twin $host
self_signed self-signed-with-names other.example.com -addext subjectAltName=DNS:$host
self_signed for-clients $host -addext extendedKeyUsage=clientAuth
self_signed authority Authority
self_signed authority-twin Authority
self_signed constrained Constrained -addext 'nameConstraints=critical,permitted;DNS:example.org'
signed version-1 $host authority
signed with-names other.example.com authority subjectAltName=DNS:$host
signed with-address $host authority subjectAltName=IP:192.0.2.1
signed intermediate Intermediate authority basicConstraints=CA:true
signed below-intermediate $host intermediate basicConstraints=CA:false
signed below-server $host with-names basicConstraints=CA:false
signed below-constrained $host constrained basicConstraints=CA:false
signed constrained-intermediate Intermediate authority basicConstraints=CA:true \
    'nameConstraints=critical,permitted;DNS:example.org'
signed below-constrained-intermediate $host constrained-intermediate basicConstraints=CA:false
