# Copies programs of this machine, with the libraries that they load, into the folder $1, for an image.
# The other arguments are the paths of nginx, postgres, redis-server, openssl and java.
set -euo pipefail
root=$1 nginx=$2 postgres=$3 redis=$4 openssl=$5 java=$6
mkdir -p "$root"/{bin,etc,opt}
install -d -m 1777 "$root/tmp"

libraries() { ldd "$@" 2>/dev/null | grep -oP '/\S+(?= \(0x)' | sort -u || true; }
copy() { cp --parents --dereference --no-preserve=mode --recursive --update "$@" "$root"; }
add() {
  local program
  for program; do
    program=$(readlink -f "$program")
    # shellcheck disable=SC2046
    copy "$program" $(libraries "$program")
  done
}
link() { ln -s "$(readlink -f "$1")" "$root/bin/$(basename "$1")"; }

postgresql=$(dirname "$postgres")
for program in /bin/sh /bin/sleep "$nginx" "$openssl" "$redis" "$(dirname "$redis")/redis-cli" "$postgresql"/{postgres,initdb,psql}; do
  add "$program"
  link "$program"
done
add "$postgresql"/../lib/{plpgsql,dict_snowball}.so
copy /usr/share/postgresql /usr/share/zoneinfo/UTC

# The compiler lets java run a source file. Later Javas have elliptic curves in java.base, and an empty module of that name.
"$(dirname "$(readlink -f "$java")")/jlink" --add-modules=java.base,jdk.compiler,jdk.zipfs,jdk.crypto.ec --output="$root/opt/java"
# shellcheck disable=SC2046
copy $(libraries "$root"/opt/java/lib/{*.so,server/*.so} | grep -v "^$root")
ln -s /opt/java/bin/java "$root/bin/java"

# initdb refuses a user that has no name.
echo 'postgres:x:999:999::/tmp:/bin/sh' >"$root/etc/passwd"
chmod -R a+rx "$root"
