#!/usr/bin/env bash
# Packs the TypeScript client as docs/typescript.md says, and installs it in a project.
# There it checks that page's program and the client's tests with tsc, and runs both
# against a real server. BERTH_BINARY names a berth to use instead of building one.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
server=
trap '[ -z "$server" ] || { kill "$server"; wait "$server" || true; }; chmod -R u+w "$work"; rm -rf "$work"' EXIT
mkdir "$work"/{bin,project}
if [ -n "${BERTH_BINARY:-}" ]; then
	cp "$BERTH_BINARY" "$work/bin/berth"
else
	go build -o "$work/bin/" ./cmd/berth
fi
export PATH=$work/bin:$PATH BERTH_HOME=$work/state
unset BERTH_SERVER BERTH_STORE

cp -r sdk/typescript "$work/client"
cp sdk/typescript/test/client.test.ts "$work/project"
sed -n '/^```ts$/,/^```$/{/^```/!p}' docs/typescript.md >"$work/project/start.ts"
quiet=(--no-audit --no-fund --ignore-scripts --loglevel=error)
(cd "$work/client" && npm install "${quiet[@]}" && npm pack --loglevel=error)

cd "$work/project"
echo '{"type": "module"}' >package.json
npm install "${quiet[@]}" ../client/berth-client-*.tgz typescript@7.1.2 @types/node@24
npx tsc --strict --target es2022 --module nodenext --types node start.ts client.test.ts

git init -q -b main "$work/shop"
echo hello >"$work/shop/README"
printf '[[check]]\nrun = "test -f README"\n' >"$work/shop/berth.toml"
git -C "$work/shop" add .
git -C "$work/shop" -c user.name=Test -c user.email=test@example.com commit -qm Start
berth repo add shop "$work/shop"
BERTH_TOKEN=$(berth token create ci --role operator)
coproc serving { exec berth serve --listen 127.0.0.1:0 2>"$work/log"; }
server=$serving_PID
read -r BERTH_SERVER <&"${serving[0]}" || { cat "$work/log" >&2; exit 1; }
export BERTH_SERVER BERTH_TOKEN

node start.js | tee printed
grep -qx 'fixed' printed
grep -qx '+fixed' printed
grep -qx 'not_found' printed
node --test client.test.js
