#!/usr/bin/env bash
# Runs a Docker engine for the tests, apart from any that the machine has.
#
#   .ci/docker.sh install                         Debian's packages
#   export BERTH_TEST_DOCKER=$(.ci/docker.sh up)  start it, with the test images
#   .ci/docker.sh run go test ./provider/docker   on its localhost, where it pulls from
#   .ci/docker.sh down                            stop it and delete its data
#
# To test against an engine of your own, set BERTH_TEST_DOCKER to its address
# and run `.ci/docker.sh images`, which needs Debian's busybox-static and git.
#
# BERTH_DOCKER_DIR is where it lives; keep that short, for the sockets' sake.
set -euo pipefail

script=$(realpath "$0")
# shellcheck source=.ci/box.sh
. "${script%/*}/box.sh"

dir=${BERTH_DOCKER_DIR:-/tmp/berth-docker}
address=unix://$dir/docker.sock

# images ADDRESS builds the images from this machine's files, so needs no registry.
images() {
	local root kind
	root=$(mktemp -d)
	for kind in busybox git; do
		"${kind}_root" "$root/$kind"
		tar -C "$root/$kind" --owner=0 --group=0 -c . |
			docker --host "$1" import -c 'ENV PATH=/usr/bin:/bin' -c 'CMD ["sh"]' - "localhost/berth-test:$kind" >/dev/null
	done
	rm -r "$root"
}

# agents ADDRESS builds an image with Claude Code and Codex, which need no Node, from BERTH_TEST_AGENTS.
agents() {
	local root programs=${BERTH_TEST_AGENTS%%:*}
	root=$(mktemp -d)
	chmod 755 "$root"
	git_root "$root"
	cp --dereference "$programs/claude" "$programs"/../@openai/codex-linux-*/vendor/*/bin/codex* "$root/usr/bin"
	# shellcheck disable=SC2046 # the libraries' paths have no spaces
	cp --parents --dereference $(ldd "$programs/claude" | grep -o '/[^ ]*\.so[^ ]*') "$root"
	tar -C "$root" --owner=0 --group=0 -c . |
		docker --host "$1" import -c 'ENV PATH=/usr/bin:/bin' - localhost/berth-test:agents >/dev/null
	rm -r "$root"
}

engine() {
	box_enter "$dir"
	mkdir -p /etc/docker
	mount -t tmpfs tmpfs /etc/docker # not the machine's settings, and dockerd writes a key here
	cat >"$dir/containerd.toml" <<-END
		version = 2
		root = "$dir/containerd"
		disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
		grpc.address = "$dir/containerd.sock"
	END
	containerd --config "$dir/containerd.toml" &
	wait_for 60 test -S "$dir/containerd.sock"
	exec dockerd --host "$address" --containerd "$dir/containerd.sock" --data-root "$dir/data" --bridge none --iptables=false
}

case ${1:-} in
install) debian_install docker.io containerd runc busybox-static git tini iproute2 ;;
up)
	if ! box_pid "$dir" >/dev/null; then
		box_down "$dir"
		box_up "$dir" env BERTH_DOCKER_DIR="$dir" "$script" engine
	fi
	wait_for 90 docker --host "$address" version || die "the engine did not start: $(tail -n 5 "$dir/log")"
	docker --host "$address" image inspect localhost/berth-test:git >/dev/null 2>&1 || images "$address"
	echo "$address"
	;;
images) images "${BERTH_TEST_DOCKER:-$address}" ;;
agents)
	address=${BERTH_TEST_DOCKER:-$address}
	docker --host "$address" image inspect localhost/berth-test:agents >/dev/null 2>&1 || agents "$address"
	;;
engine) engine ;;
run)
	box_pid "$dir" >/dev/null || die "there is no engine in $dir"
	box_net "$dir" env DOCKER_HOST="$address" "${@:2}"
	;;
down) box_down "$dir" ;;
*) die "usage: docker.sh install|up|images|agents|run COMMAND...|down" ;;
esac
