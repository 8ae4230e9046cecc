#!/usr/bin/env bash
# Runs a one-node Kubernetes cluster for the tests, in a box with no way out.
#
#   .ci/kubernetes.sh install
#   export BERTH_TEST_KUBERNETES=$(.ci/kubernetes.sh up)    a kubeconfig
#   .ci/kubernetes.sh run go test ./provider/kubernetes     only this reaches the API
#   .ci/kubernetes.sh run kubectl get pods -A
#   .ci/kubernetes.sh down
#
# It has the images localhost/busybox:test and localhost/git:test, and a few
# volumes to claim. It accepts a NetworkPolicy, and does not enforce it.
#
# BERTH_KUBERNETES_DIR is where it lives; keep that short, for the sockets' sake.
# BERTH_KUBERNETES_PREFIX is where install puts the programs.
set -euo pipefail

script=$(realpath "$0")
# shellcheck source=.ci/box.sh
. "${script%/*}/box.sh"

dir=${BERTH_KUBERNETES_DIR:-/tmp/berth-kubernetes}
prefix=${BERTH_KUBERNETES_PREFIX:-/tmp/berth-kubernetes-programs}
PATH=$prefix/bin:$PATH
node=10.77.0.1
# With no kube-proxy, the API server itself listens at its Service's address.
service=10.78.0.1

install() {
	debian_install git containerd runc containernetworking-plugins iptables iproute2 busybox-static tini openssl
	[ -x "$prefix/bin/kubelet" ] || micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
		kubernetes-{server,node,client}=1.34.3 etcd=3.4.16 >&2
}

# start PROGRAM ARGUMENT... runs a component. The cluster ends if it does.
start() {
	{
		"$@" >"$1.log" 2>&1 || :
		echo "$1 has ended: $(tail -n 1 "$1.log")"
		kill $$
	} &
}

# Every component is the same administrator, with one self-signed certificate.
make_identity() {
	openssl req -x509 -nodes -days 7 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key.pem -out cert.pem \
		-subj /O=system:masters/CN=tests -addext "subjectAltName=IP:127.0.0.1,IP:$node,IP:$service" 2>/dev/null
	kubectl config set-cluster box --server https://127.0.0.1 --certificate-authority cert.pem
	kubectl config set-credentials box --client-certificate cert.pem --client-key key.pem
	kubectl config set-context box --cluster box --user box
	kubectl config use-context box
}

start_control_plane() {
	start etcd --data-dir /run/etcd --listen-peer-urls http://127.0.0.1:2380 \
		--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
	start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node --authorization-mode RBAC \
		--secure-port 443 --service-cluster-ip-range "${service%.1}.0/24" --kubelet-preferred-address-types InternalIP \
		--{tls-cert-file,client-ca-file,kubelet-client-certificate,service-account-key-file}=cert.pem \
		--{tls-private-key-file,kubelet-client-key,service-account-signing-key-file}=key.pem \
		--service-account-issuer https://127.0.0.1
	wait_for 180 kubectl get --raw /readyz
	local alone=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0)
	start kube-scheduler "${alone[@]}"
	start kube-controller-manager "${alone[@]}" --root-ca-file cert.pem --service-account-private-key-file key.pem \
		--flex-volume-plugin-dir /run/flex
}

# load NAME ROOT COMMAND imports a directory as an image. COMMAND is JSON.
load() {
	local digest
	tar -C "$2" -cf layer.tar .
	digest=$(sha256sum <layer.tar)
	cat >image.json <<-END
		{"os": "linux", "architecture": "$architecture",
		 "config": {"Env": ["PATH=/usr/bin:/bin"], "Cmd": $3},
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:${digest%% *}"]}}
	END
	echo "[{\"RepoTags\": [\"localhost/$1:test\"], \"Config\": \"image.json\", \"Layers\": [\"layer.tar\"]}]" >manifest.json
	tar -c manifest.json image.json layer.tar | ctr --address containerd.sock --namespace k8s.io images import -
}

start_runtime() {
	mkdir cni
	cat >cni/box.conflist <<-END
		{"cniVersion": "1.0.0", "name": "box", "plugins": [
		 {"type": "bridge", "bridge": "pods", "isGateway": true,
		  "ipam": {"type": "host-local", "subnet": "${node%.1}.0/24", "routes": [{"dst": "$service/32"}]}}]}
	END
	cat >containerd.toml <<-END
		version = 2
		root = "$dir/containerd"
		disabled_plugins = ["io.containerd.internal.v1.opt"]
		grpc.address = "$dir/containerd.sock"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:test"
		# Root in a CI container may not lower its scores.
		restrict_oom_score_adj = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		conf_dir = "$dir/cni"
	END
	start containerd --config containerd.toml
	busybox_root images/busybox
	git_root images/git
	wait_for 60 ctr --address containerd.sock version
	load pause images/busybox '["sleep", "2147483647"]'
	load busybox images/busybox '["sh"]'
	load git images/git '["sh"]'
}

start_node() {
	# The kubelet insists on these, which no namespace covers. It is shown files
	# that have them already, so the machine keeps its own.
	local setting
	for setting in vm/{overcommit_memory=1,panic_on_oom=0} kernel/{panic=10,panic_on_oops=1} \
		kernel/keys/root_{maxkeys=1000000,maxbytes=25000000}; do
		mkdir -p "/run/shown/${setting%/*}"
		echo "${setting#*=}" >"/run/shown/${setting%=*}"
		mount --bind "/run/shown/${setting%=*}" "/proc/sys/${setting%=*}"
	done
	cat >kubelet.yaml <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix://$dir/containerd.sock
		authentication: {x509: {clientCAFile: $dir/cert.pem}}
		cgroupDriver: cgroupfs
		failCgroupV1: false
		failSwapOn: false
		oomScoreAdj: 0
		maxOpenFiles: $(ulimit -Hn)
		volumePluginDir: /run/flex
		imageGCHighThresholdPercent: 100
		evictionHard: {memory.available: 50Mi}
	END
	start kubelet --config kubelet.yaml --kubeconfig kubeconfig --root-dir "$dir/kubelet" --node-ip $node
}

# Nothing provisions volumes here, and each of these can be claimed once.
make_volumes() {
	local n
	for n in {1..40}; do
		mkdir -p "volumes/$n"
		chmod 777 "volumes/$n"
		cat <<-END
			---
			{apiVersion: v1, kind: PersistentVolume, metadata: {name: box-$n},
			 spec: {capacity: {storage: 100Gi}, accessModes: [ReadWriteOnce, ReadWriteMany], hostPath: {path: $dir/volumes/$n}}}
		END
	done | kubectl create -f -
}

takes_pods() {
	kubectl get serviceaccount default && kubectl wait --for condition=Ready node/box &&
		[ -z "$(kubectl get node box -o 'jsonpath={.spec.taints}')" ]
}

inside() {
	box_enter "$dir"
	cd "$dir"
	export KUBECONFIG=$dir/kubeconfig
	architecture=$(dpkg --print-architecture)
	mount -t tmpfs tmpfs /var/lib # the kubelet and the CNI plugins have fixed paths there
	ip link add pods type bridge
	ip address add $node/24 dev pods
	ip address add $service/32 dev lo
	ip link set pods up
	make_identity
	start_runtime
	start_control_plane
	start_node
	make_volumes
	wait_for 180 takes_pods
	touch ready
	wait
}

settled() { [ -e "$dir/ready" ] || { [ -e "$dir/resolv.conf" ] && ! box_pid "$dir"; }; }

case ${1:-} in
install) install ;;
up)
	[ -x "$prefix/bin/kubelet" ] || die "run ${0##*/} install first"
	if ! box_pid "$dir" >/dev/null; then
		box_down "$dir"
		box_up "$dir" env BERTH_KUBERNETES_DIR="$dir" BERTH_KUBERNETES_PREFIX="$prefix" "$script" inside
	fi
	wait_for 400 settled || :
	[ -e "$dir/ready" ] || die "the cluster did not start; its logs are in $dir: $(tail -n 5 "$dir/log")"
	echo "$dir/kubeconfig"
	;;
inside) inside ;;
run)
	box_pid "$dir" >/dev/null || die "there is no cluster in $dir"
	box_net "$dir" env KUBECONFIG="$dir/kubeconfig" KUBECACHEDIR="$dir/cache" "${@:2}"
	;;
down) box_down "$dir" ;;
*) die "usage: kubernetes.sh install|up|run COMMAND...|down" ;;
esac
