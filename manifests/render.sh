#!/bin/sh
# Renders the plain YAML from the chart, into manifests/plain or the folder given. Needs helm.
set -eu
here=$(dirname "$0")
out=${1:-$here/plain}

render() {
    variant=$1
    shift
    # Without hooks: kubectl would run them at once.
    yaml=$(helm template evenkeel "$here/chart" --namespace evenkeel --kube-version 1.34.3 --no-hooks "$@")
    mkdir -p "$out/$variant"
    printf '%s\n' "# Made by manifests/render.sh. Edit the chart, not this file." "$yaml" |
        grep -v '^$' >"$out/$variant/evenkeel.yaml"
}

render default
render rebalance --set rebalance.mode=on
