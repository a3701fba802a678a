#!/usr/bin/env bash
# The first process of the node's network, mount and PID namespaces: when it ends, all of the
# node ends. node.py runs it in the cluster's folder, with kube-apiserver's flags as arguments.
set -euo pipefail

NODE_IP=10.244.0.1

daemon() { "$@" >"log/$1.log" 2>&1 & }

wait_for() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { echo "timed out: $* (logs are in $PWD/log)" >&2; return 1; }
    sleep 0.3
  done
}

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

# The kubelet sets machine-wide sysctls and writes to fixed paths; give it copies of its own.
shield_host() {
  local name path
  mkdir sysctl
  for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    cat "/proc/sys/$name" >"sysctl/${name//\//.}"
    mount --bind "sysctl/${name//\//.}" "/proc/sys/$name"
  done
  mount -t tmpfs tmpfs /run
  for path in /var/log /var/lib/cni /var/lib/kubelet /tmp/hostpath_pv; do
    mkdir -p "$path" "root$path"
    mount --bind "root$path" "$path"
  done
  mount --make-rshared /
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
  daemon etcd --data-dir etcd --quota-backend-bytes 4000000000
  daemon kube-apiserver "$@" --etcd-servers http://127.0.0.1:2379 --advertise-address $NODE_IP \
    --allow-privileged --kubelet-preferred-address-types InternalIP
  wait_for kubectl get --raw /readyz
  daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --service-account-private-key-file accounts.key --root-ca-file ca.crt \
    --enable-hostpath-provisioner --flex-volume-plugin-dir "$PWD/volume-plugins"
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
imageGCHighThresholdPercent: 100
volumePluginDir: $PWD/volume-plugins
YAML
  wait_for ctr version
  daemon kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" \
    --hostname-override node-0 --node-ip $NODE_IP
  wait_for kubectl wait --for condition=Ready node/node-0 --timeout 1s
  daemon kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override node-0 --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
    --conntrack-tcp-timeout-close-wait 0
}

make_network
shield_host
start_containerd
start_control_plane "$@"
start_dns
start_kubelet
wait_for kubectl get serviceaccount/default configmap/kube-root-ca.crt
touch ready
# As process 1, stay to reap the containers' orphans.
while :; do sleep 3600 & wait $!; done
