#!/usr/bin/env bash
# Runs three NATS servers and two Amends nodes on loopback, until Ctrl-C. `make cluster` builds them first.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
bin=${BIN:-$here/../../bin}
dir=${CLUSTER_DIR:-$here/data}
port=${CLUSTER_PORT:-7430} # the first of 16

umask 077
mkdir -p "$dir"
for secret in cluster.key amends.password route.password; do
  # The letter keeps nats-server from reading a password as a number.
  [[ -s $dir/$secret ]] || echo "k$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')" >"$dir/$secret"
done

servers=() nodes=()
stop() {
  trap '' INT TERM
  # The nodes go first, since they need a quorum to stop cleanly.
  for pid in ${nodes[@]+"${nodes[@]}"} ${servers[@]+"${servers[@]}"}; do
    kill "$pid" 2>/dev/null && wait "$pid" 2>/dev/null || true
  done
}
trap stop EXIT
trap 'exit 0' INT TERM
set -m # so that Ctrl-C reaches only this script

# await PID LOG TEXT waits until a process has logged TEXT.
await() {
  until grep -q "$3" "$2"; do
    kill -0 "$1" 2>/dev/null || { cat "$2" >&2; exit 1; }
    sleep 0.2
  done
}

urls= leaves= routes=()
for i in 1 2 3; do
  urls+=${urls:+,}nats://127.0.0.1:$((port + 6 + i))
  leaves+=${leaves:+,}nats://127.0.0.1:$((port + 9 + i))
  routes+=("NATS_ROUTE_$i=nats://route:$(<"$dir/route.password")@127.0.0.1:$((port + 12 + i))")
done
for i in 1 2 3; do
  (
    export "${routes[@]}" NATS_NAME=nats-$i NATS_STORE="\"$dir/nats-$i\"" \
      NATS_LISTEN="\"127.0.0.1:$((port + 6 + i))\"" NATS_LEAF_LISTEN="\"127.0.0.1:$((port + 9 + i))\"" \
      NATS_CLUSTER_LISTEN="\"127.0.0.1:$((port + 12 + i))\"" \
      NATS_ROUTE_PASSWORD="$(<"$dir/route.password")" NATS_AMENDS_PASSWORD="$(<"$dir/amends.password")"
    exec "$bin/nats-server" --config "$here/nats.conf"
  ) >"$dir/nats-$i.log" 2>&1 </dev/null &
  servers+=($!)
done
for i in 1 2 3; do
  await "${servers[i - 1]}" "$dir/nats-$i.log" 'Server is ready'
done

for i in 1 2; do
  "$bin/amends" serve --data "$dir/node-$i" --http "127.0.0.1:$((port + i))" --nats-listen "127.0.0.1:$((port + 3 + i))" \
    --nats "$urls" --nats-leaf "$leaves" --nats-user amends --nats-password-file "$dir/amends.password" \
    --cluster-key "$dir/cluster.key" "$@" >"$dir/node-$i.log" 2>&1 </dev/null &
  nodes+=($!)
done
for i in 1 2; do
  await "${nodes[i - 1]}" "$dir/node-$i.log" '"ready"'
  echo "node $i: http://127.0.0.1:$((port + i)), nats://127.0.0.1:$((port + 3 + i)), process ${nodes[i - 1]}"
done
echo "logs and data: $dir"
echo "try: bin/amends status --data $dir/node-1"
echo "Ctrl-C stops them all"
wait
