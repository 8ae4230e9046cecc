# Git's remote helper in a workspace; see gitremote-helpers(7). It goes straight to a
# remote that the sandbox can use, and otherwise to berth, whose lines come first.
remote=$1
url=${2-}

# direct does what git would have done without a helper.
direct() {
	case $url in
	http://* | https://*) exec git "remote-${url%%:*}" "$remote" "$url" ;;
	esac
	protocol='' userandhost='' port='' path=''
	while IFS='=' read -r key value; do
		case $key in
		*protocol) protocol=$value ;;
		*userandhost) userandhost=$value ;;
		*port) port=${value#NONE} ;;
		*path) path=$value ;;
		esac
	done <<-END
		$(git fetch-pack --diag-url "$url")
	END
	case $protocol:$userandhost in
	file:* | ssh:[!-]*) ;;
	*)
		echo "berth: $remote cannot have this kind of address; add it under another name" >&2
		exit 1
		;;
	esac
	read -r _ && printf 'connect\n\n' && read -r _ service && echo || exit
	ssh=${GIT_SSH_COMMAND:-$(git config core.sshCommand)}
	[ -n "$ssh" ] || ssh=$(git rev-parse --sq-quote "${GIT_SSH:-ssh}")
	command="$service$(git rev-parse --sq-quote "$path")"
	unset $(git rev-parse --local-env-vars)
	[ "$protocol" = ssh ] || exec git "${service#git-}" "$path"
	exec sh -c "$ssh"' "$@"' ssh ${port:+-p "$port"} "$userandhost" "$command"
}

# A command that may not write to git's directory may not push either.
(: >>"$0") 2>/dev/null || settings="$settings 'http.$server.extraheader=Berth-Confined: 1'"

# settings has berth's token, so it goes in the environment and not on a command line.
host() {
	GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }$settings" exec git "$@"
}

# A remote that was given another address in here is not the user's any more.
name=$(git config --get-all "remote.$remote.berth" | while read -r name address; do
	if [ "$address" = "$url" ]; then
		echo "$name"
		break
	fi
done)
[ -n "$name" ] || direct
# A path can have the name of its remote, and the probe below then comes back here.
[ -z "${BERTH_PROBING-}" ] || direct

proxy=${https_proxy:-${HTTPS_PROXY-}}
case $proxy in
http://127.0.0.1:*) proxy=${proxy##*:} ;;
*) proxy=0 ;;
esac
route=$(host ls-remote "$server/$name/route/$proxy" 2>/dev/null </dev/null) || direct
case $route:$url in
*/trusted:*) host remote-http "$remote" "$server/$name" ;;
*/closed:http*://*) try='' ;;
# Ssh knows no proxy, so it gets out only if it has been told how.
*/closed:*) try=${GIT_SSH_COMMAND-}${GIT_SSH-}$(git config core.sshCommand || ls "$HOME/.ssh/config" 2>/dev/null) ;;
*) try=yes ;;
esac
why=''
if [ -n "$try" ]; then
	why=$(BERTH_PROBING=1 GIT_TERMINAL_PROMPT=0 git ls-remote -- "$url" HEAD 2>&1 >/dev/null </dev/null) && direct
	why=$(echo "$why" | { read -r first && echo " ($first)"; })
fi
echo "berth: the sandbox cannot use $remote$why, so git sees it as your checkout last fetched it;" \
	"for more, run outside: git fetch, or once: berth trust --remotes" >&2
host remote-http "$remote" "$server/$name"
