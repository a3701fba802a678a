#!/usr/bin/env bash
# The first process of a further node. further_node.py runs it in the node's folder, which lies in
# the cluster's, with the node's number as argument. The settings are node-0's, with new addresses.
set -euo pipefail

source "$(dirname "$0")/machine.sh"

NUMBER=$1 NODE_IP=10.200.0.$((10 + $1)) PODS=10.245.$1 CLUSTER=$(dirname "$PWD")

adapt() { sed "s#$CLUSTER/\(containerd\|cni\|volume\)#$PWD/\1#; ${2-}" "$CLUSTER/$1" >"$1"; }

make_network() {
  ip link set lo up
  wait_for ip link set eth0 address "02:00:00:00:01:$(printf %02x "$NUMBER")" up
  ip addr add "$NODE_IP/24" dev eth0
  ip route add default via 10.200.0.1 # To node-0, which has no route out.
  ip link add cni0 address 02:00:00:00:00:01 up type bridge
  ip addr add "$PODS.1/24" dev cni0
  sysctl -qw net.ipv4.ip_forward=1
}

hostname "node-$NUMBER"
make_network
shield_host
mount --bind "$CLUSTER/root/tmp/hostpath_pv" /tmp/hostpath_pv # Claims follow their pods.

mkdir -p cni
adapt containerd.toml
adapt kubelet.yaml
adapt cni/10-pods.conflist "s|10.244.0.0/16|$PODS.0/24|; s|10.244.0.1|$PODS.1|"
# The API server's certificate does not name the bridge.
adapt kubeconfig 's|"server": "https://127.0.0.1|"tls-server-name": "localhost", &|; s|127.0.0.1|10.244.0.1|'

daemon containerd --config containerd.toml
join_cluster "node-$NUMBER" "$NODE_IP" "$PWD/kubeconfig"
stay
