#!/usr/bin/env bash
# Installs the package managers, and runs TestPackageManagers with them as berth-ci, with no
# network but loopback. It wants root, and Go, npm and micromamba. Arguments go to go test.
#
# BERTH_MANAGERS_DIR is where they go; they take about 4 GB. docs/packages.md names the
# same versions.
set -euo pipefail
cd "$(dirname "$0")/.."
dir=${BERTH_MANAGERS_DIR:-/tmp/berth-managers}

conda() { [ -d "$dir/$1/bin" ] || micromamba create -y -q -p "$dir/$1" -c conda-forge "${@:2}" >/dev/null; }
node() {
	[ -d "$dir/$1/bin" ] || PATH=$dir/node/bin:$PATH \
		npm install --global --silent --prefix "$dir/$1" --allow-scripts="${2%@*}" "$2"
}

conda node nodejs=26
conda python python=3.14 pip=26 uv=0.12 poetry=2.5
conda rust rust=1.96
conda java maven=3.9 gradle=9.3
conda ruby ruby=4
node pnpm10 pnpm@10
node pnpm11 pnpm@11.29.1
node pnpm12 pnpm@12.31.0
node yarn1 yarn@1.22.22
node yarn4 @yarnpkg/cli-dist@4.19.0
node bun bun@1.5.0
# The registry of the test serves these to Maven and Gradle.
[ -d /usr/share/maven-repo/org/apache/maven/surefire ] || apt-get install -y -qq --no-install-recommends \
	libmaven-compiler-plugin-java libmaven-resources-plugin-java libsurefire-java junit4 >/dev/null

export BERTH_TEST_MANAGERS=$dir BERTH_TEST_REQUIRE=1
isolated='ip link set lo up && ip address add 203.0.113.7 dev lo && ip address add 203.0.113.8 dev lo && exec "$@"'
go test -count=1 -run '^TestPackageManagers$' -exec "unshare --net sh -c '$isolated' sh $PWD/.ci/as-user.sh berth-ci" \
	./cmd/berth "$@"
