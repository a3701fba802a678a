# What node.sh and further_node.sh share. Both run in their node's folder.

daemon() { "$@" >>"log/$1.log" 2>&1 & }

# For all that a heartbeat passes through. Where nodes are given up quickly, it goes first.
URGENT=${QUICK:+nice -n -10}
urgent_daemon() { $URGENT "$@" >>"log/$1.log" 2>&1 & }

wait_for() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { echo "timed out: $* (logs are in $PWD/log)" >&2; return 1; }
    sleep 0.3
  done
}

# The kubelet sets machine-wide sysctls and writes to fixed paths; give it copies of its own.
# Each start also has a new boot id.
shield_host() {
  local name path
  mkdir -p sysctl
  for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes kernel/random/boot_id; do
    cat "/proc/sys/${name/boot_id/uuid}" >"sysctl/${name//\//.}"
    mount --bind "sysctl/${name//\//.}" "/proc/sys/$name"
  done
  mount -t tmpfs tmpfs /run
  for path in /var/log /var/lib/cni /var/lib/kubelet /tmp/hostpath_pv; do
    mkdir -p "$path" "root$path"
    mount --bind "root$path" "$path"
  done
  mount --make-rshared /
}

join_cluster() {
  local name=$1 address=$2 kubeconfig=$3
  wait_for ctr version
  # It exits if containerd is still recovering from a power cut, and counts on systemd to retry.
  until $URGENT kubelet --config kubelet.yaml --kubeconfig "$kubeconfig" \
    --hostname-override "$name" --node-ip "$address"; do sleep 0.5; done >>log/kubelet.log 2>&1 &
  # After a short power cut the Node still reads Ready, from the last boot.
  wait_for kubectl --kubeconfig "$kubeconfig" wait "node/$name" --timeout 5s \
    --for "jsonpath={.status.nodeInfo.bootID}=$(cat /proc/sys/kernel/random/boot_id)"
  wait_for kubectl --kubeconfig "$kubeconfig" wait "node/$name" --timeout 5s --for condition=Ready
  daemon kube-proxy --kubeconfig "$kubeconfig" --hostname-override "$name" --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
    --conntrack-tcp-timeout-close-wait 0
}

# As process 1, stay to reap the containers' orphans.
stay() {
  touch ready
  while :; do sleep 3600 & wait $!; done
}
