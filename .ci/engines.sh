#!/usr/bin/env bash
# Runs the tests that need Docker or Kubernetes, against engines of their own. It
# runs as root on Debian 12 with Go and micromamba, and installs the rest.
#
#   .ci/engines.sh                     both, one after the other
#   .ci/engines.sh docker -run Pulls   one, with further flags for go test
#   .ci/engines.sh kubernetes -run '^$' -bench Command
#
# Such tests are named TestDocker*, TestKubernetes* or TestFleet*.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=.ci/box.sh
. .ci/box.sh

export BERTH_TEST_REQUIRE=1 BERTH_DOCKER_DIR=/tmp/berth-docker-$$ BERTH_KUBERNETES_DIR=/tmp/berth-kubernetes-$$
user=berth-ci

down() {
	local status=0
	.ci/docker.sh down || status=1
	.ci/kubernetes.sh down || status=1
	return $status
}
trap down EXIT

# tests WRAPPER PATTERN FLAG... runs the packages that have such tests. They
# mostly wait for an engine, so more run at once than there may be cores.
tests() {
	local packages
	mapfile -t packages < <(grep -rlE --include '*_test.go' "^func $2" . | xargs dirname | sort -u)
	go test -count 1 -p 1 -parallel 4 -timeout 20m -exec "$1" -run "^$2" "${packages[@]}" "${@:3}"
}

docker_tests() {
	.ci/docker.sh install
	debian_install chromium
	BERTH_TEST_DOCKER=$(.ci/docker.sh up)
	BERTH_TEST_AGENTS=$(.ci/agents.sh)
	export BERTH_TEST_DOCKER BERTH_TEST_AGENTS
	tests "$PWD/.ci/docker.sh run" TestDocker "$@"
	if (($# == 0)); then
		# Containers are made another way for anybody but root.
		id $user >/dev/null 2>&1 || useradd --create-home $user
		chown $user "${BERTH_TEST_DOCKER#unix://}"
		# Only root has the modules to build a guest, and has installed the agents.
		tests "$PWD/.ci/docker.sh run $PWD/.ci/as-user.sh $user" TestDocker -skip 'SeparateGuest|RealAgents'
	fi
}

kubernetes_tests() {
	.ci/kubernetes.sh install
	debian_install postgresql
	BERTH_TEST_KUBERNETES=$(.ci/kubernetes.sh up)
	export BERTH_TEST_KUBERNETES
	tests "$PWD/.ci/kubernetes.sh run" 'Test(Kubernetes|Fleet)' "$@"
}

BERTH_TEST_E2B=$(.ci/e2b.sh)
export BERTH_TEST_E2B

for engine in ${1:-docker kubernetes}; do
	[[ $engine == @(docker|kubernetes) ]] || die "usage: engines.sh [docker|kubernetes [FLAG...]]"
	echo "== $engine, at ${SECONDS}s"
	"${engine}_tests" "${@:2}"
	down
done
echo "== the engines passed in ${SECONDS}s"
