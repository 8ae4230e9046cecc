# Runs in a worktree inside the sandbox, as one of
#
#   find EVENT...      prints the events that have a hook
#   run EVENT ARG...   runs one, and passes it the input
#   edit EVENT ARG...  runs one on the message in the input, and prints the result
#
# A hook's own output goes to stderr.
set -u
mode=$1
shift

dir=$BERTH_HOOKS_PATH

if [ "$mode" = find ]; then
	for event; do
		if [ -f "$dir/$event" ] && [ -x "$dir/$event" ] ||
			git config --get-regexp '^hook\..*\.event$' "^$event\$" >/dev/null; then
			echo "$event"
		fi
	done
	exit 0
fi

event=$1
shift
gitdir=$(git rev-parse --absolute-git-dir) || exit
tmp=$(mktemp -d) || exit
trap 'rm -rf "$tmp"' EXIT
cat >"$tmp/COMMIT_EDITMSG" || exit

# The hooks of a merge see the target as HEAD and the files as staged. A git
# directory of their own leaves the real HEAD and index alone.
if [ -n "$BERTH_MERGE_INTO" ]; then
	mkdir "$tmp/git" &&
		echo "$gitdir" >"$tmp/git/commondir" &&
		echo "$BERTH_MERGE_INTO" >"$tmp/git/HEAD" || exit
	[ ! -f "$gitdir/index" ] || cp -p "$gitdir/index" "$tmp/git/index" || exit
	[ -z "$BERTH_MERGE_HEAD" ] || echo "$BERTH_MERGE_HEAD" >"$tmp/git/MERGE_HEAD"
	export GIT_DIR="$tmp/git" GIT_WORK_TREE="$PWD"
	git add -A >&2 || exit
fi

input=$tmp/COMMIT_EDITMSG
if [ "$mode" = edit ]; then
	set -- "$input" "$@"
	input=/dev/null
fi
export GIT_EDITOR=:
if git hook run -h 2>&1 | grep -q to-stdin; then
	git -c "core.hooksPath=$dir" hook run --to-stdin="$input" "$event" -- "$@" >&2
else
	# Before git 2.40, git hook run gives a hook no input.
	PATH=$(git --exec-path):$PATH "$dir/$event" "$@" <"$input" >&2
fi || exit
[ "$mode" != edit ] || cat "$tmp/COMMIT_EDITMSG"
