package forge

import "testing"

func TestLink(t *testing.T) {
	t.Parallel()
	const github = "https://github.com/acme/app/compare/main...a/b%23c?expand=1"
	for address, want := range map[string]string{
		"https://token@GitHub.com/acme/app.git/":    github,
		"git@github.com:acme/app":                   github,
		"git@github.com-work:acme/app.git":          github,
		"ssh://git@ssh.github.com:443/acme/app.git": github,
		"git@codeberg.org:acme/app.git":             "https://codeberg.org/acme/app/compare/main...a/b%23c?expand=1",
		"git@bitbucket.org:acme/app.git": "https://bitbucket.org/acme/app/pull-requests/new?" +
			"dest=main&source=a%2Fb%23c",
		"http://user:secret@gitlab.example.com:8080/a/b/c.git": "http://gitlab.example.com:8080/a/b/c/-/" +
			"merge_requests/new?merge_request%5Bsource_branch%5D=a%2Fb%23c&merge_request%5Btarget_branch%5D=main",
		"ssh://git.example.com:2222/acme/app": "https://git.example.com/acme/app",
		"work:acme/app":                       "",
		"../remote":                           "",
		"file:///srv/acme/app.git":            "",
	} {
		project := At(address)
		if got := (Proposal{Into: project, From: project, Branch: "a/b#c", Base: "main"}).Link(); got != want {
			t.Errorf("the link for %s is %q, want %q", address, got, want)
		}
	}
}

func TestLinkFromAFork(t *testing.T) {
	t.Parallel()
	p := Proposal{Into: At("gh:acme/app", "git@github.com:acme/app"), From: At("git@github.com:ann/app"), Branch: "x"}
	if got, want := p.Link(), "https://github.com/acme/app/compare/ann:x?expand=1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
