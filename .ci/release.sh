#!/usr/bin/env bash
# Installs berth in each way that a user can, and runs the main job with each:
# outside the checkout, with nothing of this environment, and never as root.
#
#   .ci/release.sh            go install, then a snapshot's archive and .deb
#   .ci/release.sh install    go install alone, which needs no goreleaser
#   .ci/release.sh dist       the snapshot that is in dist/ already
#
# It runs on Linux. Of the other platforms' files it checks only the contents.
set -euo pipefail
cd "$(dirname "$0")/.."

mode=${1:-all}
arch=$(go env GOARCH)
commit=$(git rev-parse HEAD)
work=$(mktemp -d)
chmod 755 "$work"
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

die() {
	echo "release.sh: $*" >&2
	exit 1
}

has() {
	local file
	for file in "${@:2}"; do
		[ -s "$1/$file" ] || die "${1#"$work/"} lacks $file"
	done
}

built_for() {
	local stamp
	stamp=$(go version -m "$1")
	[[ -x $1 && $stamp == *"GOOS=$2"* && $stamp == *"GOARCH=$3"* && $stamp == *CGO_ENABLED=0* ]] ||
		die "${1#"$work/"} is not a static program for $2/$3"
}

# main_job DIR uses the berth in that directory.
main_job() {
	local home as=()
	home=$(mktemp -d "$work/home.XXX")
	if [ "$(id -u)" = 0 ]; then
		chown nobody "$home"
		as=(runuser -u nobody --)
	fi
	echo "== the main job, with ${1#"$work/"}/berth"
	(cd "$home" && "${as[@]}" env -i HOME="$home" PATH="$1:$(dirname "$(command -v git)"):/usr/bin:/bin" COMMIT="$commit" \
		bash -euo pipefail -c "$job" </dev/null)
}

read -r -d '' job <<'END' || true
trap 'berth daemon stop' EXIT
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
berth version
[[ $(berth version --json) == *"$COMMIT"* ]]
git config --global user.name Test
git config --global user.email test@example.com
git init -q -b main shop
cd shop
echo hello >README
printf '[[check]]\nrun = "test -f README"\n' >berth.toml
git add .
git commit -qm Start

berth new fix
berth exec fix -- sh -c 'echo fixed >README && git commit -qam Fix'
berth exec fix -- rm README
berth undo fix
[[ $(berth call fix Read '{"file_path": "README"}') == *fixed* ]]
[[ $(berth diff fix) == *+fixed* && $(cat README) == hello ]]
berth merge fix
berth rm fix
[[ $(cat README) == fixed && -z $(git status --porcelain) ]]

# The page is inside the binary.
coproc ui { exec berth ui; }
server=$ui_PID
trap 'kill "$server"; berth daemon stop' EXIT
IFS=:/ read -r _ _ _ host port query <&"${ui[0]}"
exec 3<>"/dev/tcp/$host/$port"
printf 'GET /%s HTTP/1.0\r\nHost: %s\r\n\r\n' "$query" "$host" >&3
[[ $(cat <&3) == *'<title>berth</title>'* ]]
END

from_source() {
	GOBIN=$work/go-install go install -buildvcs=true ./cmd/berth
	main_job "$work/go-install"
}

snapshot() {
	if ! command -v goreleaser >/dev/null; then
		command -v micromamba >/dev/null || die "install goreleaser 2.11 or later"
		micromamba create -q -y -p "$work/tools" -c conda-forge 'goreleaser>=2.11'
		PATH=$PATH:$work/tools/bin
	fi
	goreleaser release --snapshot --clean --parallelism 2 --timeout 2h
}

from_snapshot() {
	local os cpu dir
	(cd dist && sha256sum --quiet --check ./*checksums.txt)
	for cpu in amd64 arm64; do
		for os in linux darwin; do
			dir=$work/$os-$cpu
			mkdir "$dir"
			tar -xzf dist/berth_*_"${os}_$cpu".tar.gz -C "$dir" --strip-components 1
			has "$dir" LICENSE man/berth.1.gz man/berth-new.1.gz completions/{berth.bash,_berth,berth.fish}
			built_for "$dir/berth" $os $cpu
		done
		built_for "$work/darwin-$cpu/berth-guest-linux-amd64" linux amd64
		built_for "$work/darwin-$cpu/berth-guest-linux-arm64" linux arm64

		dir=$work/deb-$cpu
		dpkg-deb --extract dist/berth_*_linux_"$cpu".deb "$dir"
		has "$dir/usr/share" man/man1/berth{,-new}.1.gz bash-completion/completions/berth \
			zsh/vendor-completions/_berth fish/vendor_completions.d/berth.fish doc/berth/copyright \
			berth/apparmor/usr.bin.berth
		dpkg-deb --control dist/berth_*_linux_"$cpu".deb "$dir/control"
		has "$dir/control" postinst postrm
		built_for "$dir/usr/bin/berth" linux $cpu
	done
	main_job "$work/linux-$arch"
	main_job "$work/deb-$arch/usr/bin"
}

case $mode in
all) from_source; snapshot; from_snapshot ;;
install) from_source ;;
dist) from_snapshot ;;
*) die "usage: release.sh [install|dist]" ;;
esac
