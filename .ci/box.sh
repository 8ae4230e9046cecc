# shellcheck shell=bash
# What docker.sh and kubernetes.sh share. Source it, as root.
#
# A box runs an engine in namespaces and control groups of its own, with no
# network but loopback. Everything in it, mounts included, ends with its first
# process, so a test run cannot disturb the machine's own Docker or firewall.

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# wait_for SECONDS COMMAND...
wait_for() {
	local deadline=$((SECONDS + $1))
	until "${@:2}" >/dev/null 2>&1; do
		if ((SECONDS >= deadline)); then
			echo "${0##*/}: still failing after $1 s: ${*:2}" >&2
			return 1
		fi
		sleep 0.1
	done
}

# debian_install PACKAGE... adds the missing ones, and changes no other.
debian_install() {
	local package missing=()
	for package; do
		[ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	apt-get update -qq >&2
	DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends --no-upgrade --no-remove "${missing[@]}" >&2
}

# hierarchies prints "mount-point type controllers" for each cgroup hierarchy.
hierarchies() {
	local point type options
	findmnt -rn -t cgroup,cgroup2 -o TARGET,FSTYPE,FS-OPTIONS | while read -r point type options; do
		[[ $point == /sys/fs/cgroup* ]] || continue
		[ "$type" = cgroup ] || options=
		echo "$point $type $(tr , '\n' <<<"$options" | grep -Evx 'r[ow]|xattr|clone_children|release_agent=.*' | paste -sd,)"
	done
}

# box_up DIR COMMAND... starts COMMAND in a new box, which must call box_enter.
box_up() {
	local dir=$1 point type controllers parent group
	[ "$(id -u)" = 0 ] || die "needs root"
	[ ! -e "$dir" ] || die "$dir is in the way; run ${0##*/} down"
	mkdir -p "$dir"
	: >"$dir/cgroups"
	hierarchies >"$dir/hierarchies"
	while read -r point type controllers; do
		# Version 2 gives no controllers to the children of a group that has
		# processes, as the caller's has.
		parent=$point
		[ "$point" = /sys/fs/cgroup ] || parent+=$(awk -F: -v c="$controllers" '$2 == c { print $3 }' /proc/self/cgroup)
		group=${parent%/}/berth-box-$$
		mkdir "$group"
		echo "$group" >>"$dir/cgroups"
		if [[ ,$controllers, == *,cpuset,* ]]; then
			cat "$parent/cpuset.cpus" >"$group/cpuset.cpus"
			cat "$parent/cpuset.mems" >"$group/cpuset.mems"
		fi
	done <"$dir/hierarchies"
	(
		self=$BASHPID
		while read -r group; do echo "$self" >"$group/cgroup.procs"; done <"$dir/cgroups"
		echo "$self" >"$dir/pid"
		exec setsid env -i PATH="$PATH:/usr/sbin:/sbin" HOME="$dir" \
			unshare --fork --kill-child --pid --mount-proc --mount --net --uts --ipc --cgroup tini -- "${@:2}"
	) </dev/null >"$dir/log" 2>&1 &
}

# box_enter DIR gives a new box its own view of the machine.
box_enter() {
	local dir=$1 point type controllers name
	hostname box
	ip link set lo up
	mount -t sysfs sysfs /sys
	grep -q '^/sys/fs/cgroup ' "$dir/hierarchies" || mount -t tmpfs tmpfs /sys/fs/cgroup
	while read -r point type controllers; do
		mkdir -p "$point"
		[[ $controllers != name=* ]] || controllers=none,$controllers
		mount -t "$type" -o "${controllers:-rw}" cgroup "$point"
	done <"$dir/hierarchies"
	if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
		mkdir /sys/fs/cgroup/init
		for name in $(</sys/fs/cgroup/cgroup.procs); do echo "$name" >/sys/fs/cgroup/init/cgroup.procs 2>/dev/null || :; done
		for name in $(</sys/fs/cgroup/cgroup.controllers); do echo "+$name" >/sys/fs/cgroup/cgroup.subtree_control; done
	fi
	echo 'nameserver 127.0.0.1' >"$dir/resolv.conf"
	echo '127.0.0.1 localhost box' >"$dir/hosts"
	for name in resolv.conf hosts; do mount --bind "$dir/$name" "/etc/$name"; done
	mount -t tmpfs tmpfs /run
	mount -t tmpfs tmpfs /var/log
	mount --make-rshared /
}

# box_pid DIR prints the box's first process, and fails if it has ended.
box_pid() {
	local outer first
	outer=$(cat "$1/pid" 2>/dev/null) || return
	# After a restart of the machine the number may be another process's.
	grep -qs "/$(basename "$(head -n 1 "$1/cgroups")")" "/proc/$outer/cgroup" || return
	first=$(<"/proc/$outer/task/$outer/children")
	[ -n "$first" ] && echo "${first% }"
}

# box_net DIR COMMAND... runs COMMAND on the box's network.
box_net() { nsenter --net --target "$(box_pid "$1")" "${@:2}"; }

# box_down DIR ends the box and deletes DIR.
box_down() {
	local dir=$1 first group
	[ -e "$dir/cgroups" ] || return 0
	if first=$(box_pid "$dir"); then kill -KILL "$first"; fi
	while read -r group; do
		[ ! -d "$group" ] || wait_for 60 find "$group" -depth -type d -delete
	done <"$dir/cgroups"
	rm -rf --one-file-system "$dir"
}

# busybox_root DIR makes the least that berth asks of an image: sh, and no libc.
busybox_root() {
	local root=$1 applet
	mkdir -p "$root"/{bin,etc,root,tmp}
	chmod 1777 "$root/tmp"
	cp /bin/busybox "$root/bin/"
	for applet in $(/bin/busybox --list); do [ -e "$root/bin/$applet" ] || ln -s busybox "$root/bin/$applet"; done
	echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
	echo 'root:x:0:' >"$root/etc/group"
}

# git_root DIR makes that with Debian's git and bash in /usr/bin as well.
git_root() {
	local root=$1 programs=(/usr/bin/git /usr/bin/bash /usr/lib/git-core/git-remote-http)
	busybox_root "$root"
	# shellcheck disable=SC2046 # the libraries' paths have no spaces
	cp --parents --dereference "${programs[@]}" $(ldd "${programs[@]}" | grep -o '/[^ ]*\.so[^ ]*' | sort -u) "$root"
	cp --parents --recursive /usr/share/git-core/templates "$root"
	mkdir -p "$root/usr/lib/git-core"
	ln -s /usr/bin/git "$root/usr/lib/git-core/git"
	ln -s git-remote-http "$root/usr/lib/git-core/git-remote-https"
}
