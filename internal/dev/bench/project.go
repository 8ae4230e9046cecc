package main

import (
	"path/filepath"
	"time"
)

// project is a small TypeScript service with the usual tools. Its test builds it first.
var project = map[string]string{
	".gitignore": "node_modules\ndist\n",
	".npmrc":     "audit=false\nfund=false\nprefer-offline=true\nupdate-notifier=false\n",
	"package.json": `{
  "name": "service",
  "scripts": {"test": "tsc && mocha dist/test.js"},
  "dependencies": {"express": "5", "lodash": "4", "date-fns": "4", "rxjs": "7", "zod": "4"},
  "devDependencies": {
    "@types/express": "5", "@types/mocha": "10", "@types/node": "20", "eslint": "9", "mocha": "11",
    "prettier": "3", "typescript": "5", "typescript-eslint": "8", "webpack": "5"
  }
}`,
	"tsconfig.json": `{
  "compilerOptions": {"module": "nodenext", "outDir": "dist", "skipLibCheck": true, "strict": true}
}`,
	"app.ts": `import express from "express";
export const app = express().get("/", (_, response) => { response.send("hello") });
`,
	"test.ts": `import assert from "node:assert";
import { app } from "./app";
it("has a route", () => assert.equal(app.router.stack.length, 1));
`,
}

// firstTest measures the way from nothing to a passing test, with no berth.toml. Both
// sides have a warm npm cache, which is filled once from the user's registry.
func firstTest(l *lab, runs int) []result {
	repo := l.scratch()
	for name, text := range project {
		write(filepath.Join(repo, name), text)
	}
	l.run(repo, "sh", "-ec", "npm install; git init -q; git add -A; git commit -qm Start")
	u := l.user(repo, "")
	u.do("trust", "--infer", "--yes")
	ours := func(i int) time.Duration {
		u.warm()
		took := timed(func() {
			u.do("new", task(i))
			u.sh(task(i), "npm test")
		})
		u.do("rm", "--force", task(i))
		return took
	}
	theirs := l.addWorktree(repo, func(path string) { l.run(path, "sh", "-ec", "npm ci; npm test") })
	return []result{interleave(runs, ours, theirs).against("`new` and `npm test`, in a TypeScript project",
		addTitle+", `npm ci` and `npm test`", 1.0/5)}
}
