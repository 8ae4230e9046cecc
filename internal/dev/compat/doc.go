// Package compat has only tests. They hold berth to what it has promised: the
// public Go API, the OpenAPI document, the tools' schemas, the commands with
// their flags and JSON outputs, and the state that earlier versions stored.
//
// Each surface is reduced to facts, one to a line, and compared with a snapshot
// in testdata. A fact that is gone is a break, and so is a new demand on
// something that was there before. Any other addition passes.
//
// Before a release, take the additions in:
//
//	go test ./internal/dev/compat -update
//
// That refuses to record a break unless -break is given too. See
// docs/compatibility.md.
package compat
