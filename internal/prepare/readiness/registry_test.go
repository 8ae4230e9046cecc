package readiness

import (
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config/managers"
)

func TestARegistrysRefusalIsRecognised(t *testing.T) {
	for _, output := range []string{
		"npm error code E401", "ERR_PNPM_FETCH_401 GET https://a.example.com/a: Unauthorized - 401",
		"YN0041: a@npm:1: Invalid authentication", `Request failed "401 Unauthorized"`,
		"error: GET https://a.example.com/a - 401", "reading https://a.example.com/a/@v/list: 401 Unauthorized",
		"failed to get successful HTTP response from `https://a.example.com`, got 401",
		"status code: 401, reason phrase: Unauthorized (401)", "Received status code 403 from server",
		"Authentication is required for a.example.com.",
	} {
		step := api.Step{Phase: api.PhaseSetup, Command: "npm ci", Output: output}
		if !wantsLogin(step, false) {
			t.Errorf("missed %q", output)
		}
		if step.Phase = api.PhaseValidate; wantsLogin(step, false) {
			t.Errorf("a test that prints %q is taken for a registry", output)
		}
	}
	for _, output := range []string{"a.c:401: error: no such name", "added 401 packages", "403 Forbidden"} {
		if wantsLogin(api.Step{Phase: api.PhaseSetup, Command: "npm ci", Output: output}, true) {
			t.Errorf("%q is taken for a refusal", output)
		}
	}
}

func TestOtherFailuresToFetchAreBlamedOnWhoeverCanMendThem(t *testing.T) {
	logins := []managers.Credential{{Host: "a.example.com", Where: "~/.npmrc", Secret: "hunter2"}}
	for output, want := range map[string]string{
		"npm error code E404 https://a.example.com/a": "operator the package is missing, or a registry wants a login",
		"npm error code E404 https://b.example.com/a": " ",
		"503 Service Unavailable":                     "operator a registry is down",
		"x509: certificate signed by unknown":         "operator the sandbox does not trust",
		"ERR_PNPM_OUTDATED_LOCKFILE":                  "repository the lock file",
	} {
		party, hint := blameFetch(api.Step{Phase: api.PhaseSetup, Command: "npm ci", Output: output}, logins)
		if got := string(party) + " " + hint; !strings.HasPrefix(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: %s", output, got)
		}
	}
}
