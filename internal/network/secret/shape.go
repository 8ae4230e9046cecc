package secret

import (
	"crypto/sha3"
	"regexp"
	"strings"
	"sync"
)

// publicStart matches the part of a value that is the same for all of an issuer's
// tokens, and that clients check. Of a JSON Web Token that is all but the signature,
// since clients read its claims.
var publicStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + strings.Join([]string{
		`eyJ[\w-]+\.eyJ[\w-]+\.`,
		`sk-ant-(?:[a-z]{3,5}\d\d-)?`, `sk-(?:proj-|svcacct-|admin-|or-v1-)?`, `[sr]k_(?:live|test)_`,
		`gh[pousr]_`, `github_pat_`, `gl(?:pat|dt|cbt)-`, `npm_`, `pypi-`, `hf_`, `gsk_`, `xai-`, `xox[abpr]-`,
		`AIza`, `ya29\.`, `Bearer `,
	}, "|") + `)`)
})

// shapedLike returns the placeholder of a seed. It has the value's public start and,
// unless that is too short to be unique, its length. The rest is letters and digits.
func shapedLike(value, seed string) string {
	const (
		mark     = "berth"
		shortest = 20
		alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	)
	start := publicStart().FindString(value)
	if len(value)-len(start) < shortest {
		start = "" // it may be a password that happens to begin so
	}
	random := sha3.SumSHAKE128([]byte(seed), max(len(value)-len(start), shortest)-len(mark))
	for i, b := range random {
		random[i] = alphabet[int(b)%len(alphabet)]
	}
	return start + mark + string(random)
}
