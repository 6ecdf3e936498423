# Prepares new namespaces for a kubelet, and runs the arguments in them.
set -euo pipefail

# Anywhere else, what follows would change the machine.
if [ $$ != 1 ]; then
  echo "not the first process of new namespaces" >&2
  exit 1
fi

hostname "$NODE_NAME"

# The machine's cgroups are not ours to change, so pods get no limits.
findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET | while read -r target; do
  mount -o remount,bind,ro "$target"
done

for folder in /run /var/log /var/lib /usr/libexec; do
  for needed in "$PWD" "$HOME" "${TMPDIR-}"; do
    if [[ $needed/ = "$folder"/* ]]; then
      echo "the node has a $folder of its own, which would hide $needed; use a folder elsewhere" >&2
      exit 1
    fi
  done
  mount -t tmpfs -o mode=755 tmpfs "$folder"
done
mount --make-rshared /run
mount --make-rshared /var/lib

# A kubelet insists on these. They are the whole machine's, so it reads files in their place.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

# Cluster IPs need some route before kube-proxy's rules see them. This one leads only to pods.
ip link set lo up
# A bridge without an address of its own takes that of a pod, and changes it when the pod goes.
ip link add "$NODE_BRIDGE" address 02:00:00:00:00:01 type bridge
ip address add "$NODE_ADDRESS/24" dev "$NODE_BRIDGE"
ip link set "$NODE_BRIDGE" up
ip route add default dev "$NODE_BRIDGE"
echo 1 >/proc/sys/net/ipv4/ip_forward

unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY

# The shell stays, to reap the processes that containerd leaves to init.
"$@"
exit
