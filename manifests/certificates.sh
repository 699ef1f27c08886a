#!/bin/sh
# Issues the certificates for install=extender-service, valid for a year. Run it again to renew them. Needs openssl.
#   FOLDER/ca.crt, ca.key  a CA for this purpose alone, made on the first run
#   FOLDER/evenkeel/       for Evenkeel's Secret
#   FOLDER/scheduler/      for kube-scheduler
set -eu
if [ $# -ne 2 ]; then
    echo "usage: $0 FOLDER SERVICE_IP" >&2
    exit 2
fi
address=$2
umask 077
mkdir -p "$1"
cd "$1"

new_key() {
    openssl ecparam -name prime256v1 -genkey -noout -out "$1"
}

# Takes a path without its suffix, the extensions, the days of validity, and the options that say who signs.
sign() {
    name=$1 extensions=$2 days=$3
    shift 3
    openssl req -new -key "$name.key" -subj "/CN=evenkeel $(echo "$name" | cut -d/ -f1)" -out request.csr
    printf '%s\n' "subjectKeyIdentifier=hash" "$extensions" | tr ' ' '\n' >extensions.cnf
    openssl x509 -req -in request.csr -extfile extensions.cnf -days "$days" "$@" -out "$name.crt"
    rm request.csr extensions.cnf
}

issue() {
    mkdir -p "$1"
    new_key "$1/tls.key"
    sign "$1/tls" "authorityKeyIdentifier=keyid $2" 365 -CA ca.crt -CAkey ca.key -CAcreateserial
    cp ca.crt "$1/ca.crt"
}

if [ ! -e ca.crt ]; then
    new_key ca.key
    sign ca "basicConstraints=critical,CA:TRUE keyUsage=critical,keyCertSign" 3650 -signkey ca.key
fi
# 127.0.0.1 is for reading the status page through kubectl port-forward.
issue evenkeel "extendedKeyUsage=serverAuth subjectAltName=IP:$address,IP:127.0.0.1"
issue scheduler "extendedKeyUsage=clientAuth"
