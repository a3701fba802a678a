#!/usr/bin/env bash
# The first process of the node's network, mount and PID namespaces: when it ends, all of the
# node ends. node.py runs it in the cluster's folder, with kube-apiserver's flags as arguments.
set -euo pipefail

source "$(dirname "$0")/machine.sh"

NODE_IP=10.244.0.1
# A kubelet renews its lease four times in the lease's duration. So a quick cluster allows for seven
# missed heartbeats, where a usual one allows for five, and its heartbeats never wait for the disk.
LEASE_SECONDS=${QUICK:+8}
QUICK_ETCD=${QUICK:+--unsafe-no-fsync}
QUICK_CONTROLLERS=${QUICK:+--node-monitor-grace-period 15s --node-monitor-period 1s \
  --node-eviction-rate 10 --unhealthy-zone-threshold 1}

make_network() {
  ip link set lo up
  ip link add cni0 type bridge
  ip link set cni0 address 02:00:00:00:00:01 up
  ip addr add $NODE_IP/16 dev cni0
  ip route add 10.96.0.0/16 dev cni0
  sysctl -qw net.ipv4.ip_forward=1
  "$PYTHON" -I "$(dirname "$0")/relay.py" <&0 >log/relay.log 2>&1 &
  exec </dev/null
}

start_containerd() {
  mkdir cni
  cat >cni/10-pods.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0",
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/16",
 "gateway": "$NODE_IP", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
  cat >containerd.toml <<TOML
version = 2
root = "$PWD/containerd"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "testbed.local/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni" }
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  base_runtime_spec = "$PWD/container-spec.json"
[plugins."io.containerd.internal.v1.opt"]
  path = "$PWD/containerd-opt"
TOML
  daemon containerd --config containerd.toml
}

start_control_plane() {
  urgent_daemon etcd --data-dir etcd --quota-backend-bytes 4000000000 $QUICK_ETCD
  urgent_daemon kube-apiserver "$@" --etcd-servers http://127.0.0.1:2379 \
    --advertise-address $NODE_IP --allow-privileged --kubelet-preferred-address-types InternalIP
  wait_for kubectl get --raw /readyz
  daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --service-account-private-key-file accounts.key --root-ca-file ca.crt \
    --enable-hostpath-provisioner --flex-volume-plugin-dir "$PWD/volume-plugins" $QUICK_CONTROLLERS
  daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  kubectl create -f - <<YAML
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: kubernetes.io/host-path
YAML
}

start_dns() {
  cat >Corefile <<CORE
.:53 {
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    kubeconfig $KUBECONFIG testbed
    pods insecure
    ttl 30
  }
  template ANY ANY . {
    rcode NXDOMAIN
    match "^[^.]+\.$"
    fallthrough
  }
  $DNS_CACHE
}
CORE
  daemon coredns -conf Corefile
}

start_kubelet() {
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
resolvConf: ""
evictionHard: {memory.available: 100Mi}
nodeLeaseDurationSeconds: ${LEASE_SECONDS:-40}
imageGCHighThresholdPercent: 100
volumePluginDir: $PWD/volume-plugins
YAML
  join_cluster node-0 $NODE_IP "$KUBECONFIG"
}

make_network
shield_host
start_containerd
start_control_plane "$@"
start_dns
start_kubelet
wait_for kubectl get serviceaccount/default configmap/kube-root-ca.crt
stay
