#!/usr/bin/env bash
# Runs a PostgreSQL server for the tests, on a unix socket only.
#
#   export BERTH_TEST_POSTGRES=$(.ci/postgres.sh up)
#   .ci/postgres.sh restart    crash it, and wait until it has recovered
#   .ci/postgres.sh down       stop it and delete its data
#
# BERTH_POSTGRES_DIR is where it lives; keep that short, for the socket's sake.
# BERTH_POSTGRES_BIN is the directory of initdb and pg_ctl.
set -euo pipefail

dir=${BERTH_POSTGRES_DIR:-/tmp/berth-postgres-$(id -u)}

die() {
	echo "postgres.sh: $*" >&2
	exit 1
}

programs() {
	if [ -n "${BERTH_POSTGRES_BIN:-}" ]; then
		echo "$BERTH_POSTGRES_BIN"
	elif command -v pg_ctl >/dev/null; then
		dirname "$(command -v pg_ctl)"
	else # Debian keeps them off PATH
		printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1
	fi
}

bin=$(programs)
[ -x "$bin/pg_ctl" ] || die "PostgreSQL is not installed; install it, or set BERTH_POSTGRES_BIN"

# PostgreSQL will not run as root.
server() {
	local command=("$bin/$1" -D "$dir/data" "${@:2}")
	[ "$(id -u)" != 0 ] || command=(runuser -u nobody -- "${command[@]}")
	(cd / && "${command[@]}" >/dev/null)
}

create() {
	mkdir -m 700 "$dir" || die "remove $dir, or set BERTH_POSTGRES_DIR"
	[ "$(id -u)" != 0 ] || chown nobody "$dir"
	server initdb --username=postgres --auth=trust --encoding=UTF8 --no-locale --no-sync
	cat >>"$dir/data/postgresql.conf" <<-END
		listen_addresses = ''
		unix_socket_directories = '$dir'
		max_connections = 300
		fsync = on
	END
}

start() { server pg_ctl status || server pg_ctl start --wait --log="$dir/log"; }
stop() { ! server pg_ctl status || server pg_ctl stop --wait --mode=immediate; }

case ${1:-} in
up)
	[ -d "$dir/data" ] || create
	start
	echo "postgres:///postgres?host=$dir&user=postgres"
	;;
restart)
	[ -d "$dir/data" ] || die "there is no server in $dir"
	stop
	start
	;;
down)
	if [ -f "$dir/data/PG_VERSION" ]; then
		stop
		rm -r "$dir/data"
		rm -f "$dir/log" "$dir"/.s.PGSQL.*
		rmdir "$dir"
	fi
	;;
*) die "usage: postgres.sh up|restart|down" ;;
esac
