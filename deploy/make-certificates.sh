#!/bin/sh
# Usage: make-certificates.sh FOLDER HOST...
#
# Makes an authority (ca.pem, ca.key) and, for each host, HOST.pem and HOST.key. A certificate lasts
# a year, and also names localhost and 127.0.0.1. Whatever exists is kept: delete it to renew it.
set -eu
[ $# -ge 2 ] || { echo "usage: $0 FOLDER HOST..." >&2; exit 2; }
mkdir -p -- "$1"
cd -- "$1"
shift

issue() {
    name=$1
    shift
    [ ! -e "$name.pem" ] || return 0
    openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
        -addext subjectKeyIdentifier=hash -keyout "$name.key" -out "$name.pem" "$@"
    echo "made ${name#./}.pem"
}

issue ca -days 3650 -subj "/CN=Raftcast authority" \
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign,cRLSign

for host; do
    case $host in
        "" | ca | *[!A-Za-z0-9.:_-]*) echo "'$host' is not a host's name or address" >&2; exit 2 ;;
        *:*) kind=IP ;;
        *[!0-9.]*) kind=DNS ;;
        *) kind=IP ;;
    esac
    issue "./$host" -days 365 -subj "/CN=Raftcast node" -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=critical,CA:FALSE -addext authorityKeyIdentifier=keyid \
        -addext extendedKeyUsage=serverAuth,clientAuth \
        -addext "subjectAltName=$kind:$host,DNS:localhost,IP:127.0.0.1"
done
