package giturl

import "testing"

func TestOnlyWhatLiesUnderAPrefixMatches(t *testing.T) {
	for prefix, cases := range map[string]map[string]bool{
		"https://git.example.com/acme": {
			"https://git.example.com/acme/shop.git":           true,
			"https://GIT.example.com:443/acme/team/shop/":     true,
			"https://git.example.com/acme/.github":            true,
			"https://git.example.com/acme.git":                true,
			"https://git.example.com/acme-evil/shop":          false,
			"https://git.example.com/Acme/shop":               false,
			"https://git.example.com.example.org/acme/shop":   false,
			"https://git.example.com@example.org/acme/shop":   false,
			"https://git.example.com:8443/acme/shop":          false,
			"https://me:secret@git.example.com/acme/shop":     false,
			"https://token@git.example.com/acme/shop":         false,
			"http://git.example.com/acme/shop":                false,
			"https://git.example.com/acme/../other/shop":      false,
			"https://git.example.com/acme/%2e%2e/other/shop":  false,
			"https://git.example.com/acme/..;/other/shop":     false,
			"https://git.example.com/acme/shop%2f..%2f..%2fx": false,
			`https://git.example.com/acme/..\other`:           false,
			"https://git.example.com/acme//shop":              false,
			"https://git.example.com/acme/shop?x=1":           false,
			"https://git.example.com/acme/shop#x":             false,
			"https://git.example.com/acme/shop\n":             false,
			"ext::https://git.example.com/acme/shop":          false,
		},
		"git@git.example.com:acme/": {
			"git@git.example.com:acme/shop.git":   true,
			"git@git.example.com:/acme/shop.git":  false,
			"root@git.example.com:acme/shop.git":  false,
			"git@git.example.com:acme/../shop":    false,
			"ssh://git@git.example.com/acme/shop": false,
		},
		"file:///srv/git/": {
			"file:///srv/git/shop": true, "file:///srv/gitx/shop": false, "file:///srv/git/../x": false,
			"/srv/git/shop": false,
		},
	} {
		approved, err := Parse(prefix)
		if err != nil {
			t.Fatal(err)
		}
		for text, want := range cases {
			u, err := Parse(text)
			if got := err == nil && u.Under(approved); got != want {
				t.Errorf("%q under %q: got %t (%v)", text, prefix, got, err)
			}
		}
	}
}

func TestWhatGitWouldTakeForSomethingElseIsNoURL(t *testing.T) {
	for _, text := range []string{
		"", "shop", "./a:b", "ext::sh", "fd::3", "-oProxyCommand=x:y", "ssh://-oProxyCommand=x/y", "host:-x",
		"git://git.example.com/shop", "file://host/shop",
	} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
