package readiness

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config/managers"
)

// status matches the ways in which package managers print an HTTP status.
func status(codes, phrases string) string {
	return `\bE(?:` + codes + `)\b|FETCH_(?:` + codes + `)\b|\b(?:` + codes + `)\W{1,3}(?:` + phrases + `)|` +
		`(?i:status|status code|response code|got|http error|://\S+ -)\W{1,3}(?:` + codes + `)\b`
}

// printed looks only at set-up: a test prints status codes for reasons of its own.
func printed(step api.Step, pattern string) bool {
	return step.Phase == api.PhaseSetup && regexp.MustCompile(pattern).MatchString(step.Output)
}

// wantsLogin reports whether a registry refused a step for lack of a credential. The
// proxy's own refusal is a 403, so that counts only when it has blocked nothing.
func wantsLogin(step api.Step, blocked bool) bool {
	return printed(step, status("401", "Unauthorized|Error|Client Error")+
		`|ENEEDAUTH|YN0041|Authentication is required|Bad username or password|Authorization error|`+
		`could not read Username|no token found for|authentication failed for`) ||
		!blocked && printed(step, status("403", "Forbidden|Error|Client Error"))
}

// registryLogins returns the user's that the sandbox can use, and those that stayed outside.
func (r *Runner) registryLogins() (lent []managers.Login, outside []managers.Credential) {
	return r.Logins, slices.DeleteFunc(managers.Read(r.Lease.Record().Env).Credentials,
		func(c managers.Credential) bool {
			return slices.ContainsFunc(r.Logins, func(l managers.Login) bool { return l.Authority() == c.Host })
		})
}

// refusedLogin returns "" unless it seems that the registry had one of the user's logins.
func refusedLogin(step api.Step, lent []managers.Login) string {
	at := slices.IndexFunc(lent, func(l managers.Login) bool { return strings.Contains(step.Output, l.Authority()) })
	if at < 0 && strings.Contains(step.Output, "code E401") { // npm does not say which registry it was
		at = slices.IndexFunc(lent, func(l managers.Login) bool {
			return strings.Contains(step.Command, string(l.Tool))
		})
	}
	if at < 0 {
		return ""
	}
	return fmt.Sprintf("a registry wants a login, and your %s did not do: "+
		"check that it works outside berth, and log in again if it has expired", lent[at])
}

// loginRemedy says where the login is that stayed outside, if the user has one.
func loginRemedy(step api.Step, credentials []managers.Credential) string {
	at := slices.IndexFunc(credentials, func(c managers.Credential) bool {
		return c.Host != "" && strings.Contains(step.Output, c.Host)
	})
	const remedy = "name a variable that has it under secrets in berth.toml, and run berth trust"
	switch {
	case len(credentials) == 0:
		return "a registry wants a login, and the sandbox has none: " + remedy
	case at < 0:
		var places []string
		for _, c := range credentials {
			places = append(places, c.Where)
		}
		return fmt.Sprintf("a registry wants a login, and yours in %s stay outside the sandbox: %s",
			strings.Join(slices.Compact(places), ", "), remedy)
	}
	return fmt.Sprintf("a registry wants a login, and yours for %s in %s stays outside the sandbox: %s",
		credentials[at].Host, credentials[at].Where, remedy)
}

// blameFetch says who has to act on a set-up step that could not get its packages. It
// returns no party for any other failure.
func blameFetch(step api.Step, credentials []managers.Credential) (api.Party, string) {
	// pip says this of a registry that refuses it, and many registries hide private packages.
	hidden := printed(step, status("404", "Not Found")+"|No matching distribution found") &&
		slices.ContainsFunc(credentials, func(c managers.Credential) bool {
			return c.Host != "" && strings.Contains(step.Output, c.Host)
		})
	switch {
	case printed(step, `ENOSPC|No space left on device`):
		return api.PartyOperator, "the disk is full: run berth gc, or make room"
	case printed(step, `(?i)certificate verify failed|self.signed cert|unable to get (local )?issuer|`+
		`UnknownIssuer|PKIX path|x509: |UNABLE_TO_VERIFY`):
		return api.PartyOperator, "the sandbox does not trust the registry's certificate: " +
			"name its authority in SSL_CERT_FILE and NODE_EXTRA_CA_CERTS, and make the workspace again"
	case printed(step, status(`50[0234]|429`, "Internal Server|Bad Gateway|Service Unavailable|Gateway Time|Too Many")+
		`|ETIMEDOUT|ECONNRESET|ECONNREFUSED|EAI_AGAIN|ENOTFOUND|Could not resolve host|Connection refused`):
		return api.PartyOperator, "a registry is down or out of reach: check the network, and try again"
	case hidden:
		return api.PartyOperator, "the package is missing, or " + loginRemedy(step, credentials)
	case printed(step,
		`are in sync|OUTDATED_LOCKFILE|lockfile (needs to be updated|would have been modified|had changes)|`+
			`because --locked was passed|changed significantly since poetry.lock|missing go.sum entry`):
		return api.PartyRepository, "the lock file does not match the manifest: update it, and commit it"
	}
	return "", ""
}
