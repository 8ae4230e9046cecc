package personal

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"encoding/json"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/scrypt"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/profile"
)

const (
	geminiSettings   = "~/.gemini/settings.json"
	geminiExtensions = "~/.gemini/extensions"
	geminiTrust      = "~/.gemini/trustedFolders.json"
	// geminiEnv and geminiSaved are never copied: see [SavedVariables].
	geminiEnv   = "~/.gemini/.env"
	geminiSaved = "~/.gemini/gemini-credentials.json"

	geminiKey                    = "GEMINI_API_KEY"
	geminiService, geminiAccount = "gemini-cli-api-key", "default-api-key"
	// keychainPatience leaves the user time to unlock it.
	keychainPatience = time.Minute
)

func (p *planner) gemini() error {
	if err := p.geminiTrust(); err != nil {
		return err
	}
	settings := p.settings(geminiSettings)
	p.servers(settings, at(settings.root, "mcpServers"))
	if err := p.hooks(settings); err != nil {
		return err
	}
	if len(settings.text) > 0 {
		redaction := ensure(settings.root, "security", "environmentVariableRedaction")
		redaction["allowed"] = p.withNetworkVariables(redaction["allowed"])
	}
	// Its sandbox for the whole program needs a container engine, which no level offers.
	if p.Confined {
		p.plan.Env = append(p.plan.Env, "GEMINI_SANDBOX=false")
	}
	if security := at(settings.root, "security"); security["toolSandboxing"] == true && !p.Nests {
		security["toolSandboxing"] = false
		p.noteNoNesting()
	}
	if p.lists(geminiExtensions) {
		roots, _ := filepath.Glob(filepath.Join(p.outside(geminiExtensions), "*"))
		for _, root := range roots {
			if err := p.geminiExtension(root); err != nil {
				return err
			}
		}
	}
	if err := p.projectHooks(".gemini/settings.json"); err != nil {
		return err
	}
	return p.systemHooks("/etc/gemini-cli/settings.json", "/Library/Application Support/GeminiCli/settings.json")
}

func (p *planner) geminiExtension(root string) error {
	if filepath.Base(root) == "extension-enablement.json" {
		d, err := load(root)
		if err != nil {
			return unreadable(err)
		}
		p.keep(d)
		return nil
	}
	// One that is linked has only this file here.
	install, _ := load(filepath.Join(root, ".gemini-extension-install.json"))
	if source := text(install.root["source"]); install.root["type"] == "link" {
		if err := p.plugin(source); err != nil {
			return err
		}
	}
	if filepath.Base(root) == "berth" {
		return nil
	}
	return p.plugin(root)
}

// geminiTrust follows the longest of the user's rules that covers a checkout.
func (p *planner) geminiTrust() error {
	if !p.lists(geminiTrust) {
		return nil
	}
	rules, err := load(cmp.Or(p.Caller.Env.Get("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), p.outside(geminiTrust)))
	if err != nil {
		return unreadable(err)
	}
	const trusted = "TRUST_FOLDER"
	levels := trust(p, func(checkout string) (level string) {
		longest := -1
		for _, rule := range keys(rules.root) {
			dir, says := rule, text(rules.root[rule])
			if says == "TRUST_PARENT" {
				dir, says = filepath.Dir(rule), trusted
			}
			if _, covers := within(resolved(dir), resolved(checkout)); covers && len(rule) > longest {
				longest, level = len(rule), says
			}
		}
		return level
	})
	p.trusted = levels[p.Root] == trusted
	return p.amend(geminiTrust, func(state object) {
		for dir, level := range levels {
			state[dir] = level
		}
	})
}

// SavedVariables returns those of a profile's variables that the caller lacks and that Gemini
// CLI would find by itself: in its .env file or, for the key, where its login dialog saves it.
func SavedVariables(ctx context.Context, of profile.Profile) (saved caller.Environ) {
	from := caller.From(ctx)
	wanted := func(name string) bool {
		_, set := from.Secrets.Lookup(name)
		return !set && saved.Get(name) == "" && slices.Contains(of.Env, name)
	}
	if slices.Contains(of.Settings, geminiEnv) {
		content, _ := readText(profile.Outside(from.Env, geminiEnv)) // the agent says what it lacks
		for _, match := range assignment().FindAllStringSubmatch(strings.TrimPrefix(string(content), "\ufeff"), -1) {
			if wanted(match[1]) {
				saved = append(saved, match[1]+"="+match[2]+match[3]+match[4])
			}
		}
	}
	if !slices.Contains(of.Settings, geminiSaved) || !wanted(geminiKey) {
		return saved
	}
	// The variable would otherwise change how it logs in.
	settings, _ := load(profile.Outside(from.Env, geminiSettings))
	if at(settings.root, "security", "auth")["selectedType"] != "gemini-api-key" {
		return saved
	}
	entry := savedInFile(profile.Outside(from.Env, geminiSaved))
	if entry == "" {
		entry = savedInKeychain(ctx, from.Env)
	}
	var login struct{ Token struct{ AccessToken string } }
	if json.Unmarshal([]byte(entry), &login) == nil && login.Token.AccessToken != "" {
		saved = append(saved, geminiKey+"="+login.Token.AccessToken)
	}
	return saved
}

var assignment = lazy(`(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s#]*))`)

// savedInFile returns the key's entry, or "". The file is sealed with the names of the machine
// and the user, so a copy of it could not be opened in a sandbox.
func savedInFile(path string) string {
	content, _ := readText(path)
	var parts [][]byte
	for part := range strings.SplitSeq(strings.TrimSpace(string(content)), ":") {
		decoded, _ := hex.DecodeString(part) // a damaged one does not open
		parts = append(parts, decoded)
	}
	host, _ := os.Hostname()
	account, err := user.Current()
	if len(parts) != 3 || err != nil {
		return ""
	}
	nonce, tag, sealed := parts[0], parts[1], parts[2]
	key, _ := scrypt.Key([]byte("gemini-cli-oauth"), []byte(host+"-"+account.Username+"-gemini-cli"), 1<<14, 8, 1, 32)
	block, _ := aes.NewCipher(key) // these parameters are valid
	gcm, err := cipher.NewGCMWithNonceSize(block, len(nonce))
	if err != nil {
		return ""
	}
	plain, _ := gcm.Open(nil, nonce, append(sealed, tag...), nil)
	var services map[string]map[string]string
	_ = json.Unmarshal(plain, &services)
	return services[geminiService][geminiAccount]
}

func savedInKeychain(ctx context.Context, env caller.Environ) string {
	argv := []string{"secret-tool", "lookup", "service", geminiService, "account", geminiAccount}
	if runtime.GOOS == "darwin" {
		argv = []string{"security", "find-generic-password", "-s", geminiService, "-a", geminiAccount, "-w"}
	}
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		if program := filepath.Join(dir, argv[0]); filepath.IsAbs(dir) && exists(program) {
			return askHost(ctx, env, program, argv[1:]...)
		}
	}
	return ""
}

// askHost returns what a program of the user's prints, or "" if it fails. The agent then says
// that it has no key.
func askHost(ctx context.Context, env caller.Environ, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, keychainPatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = env, "/", time.Second
	output, err := cmd.Output()
	if err != nil {
		return ""
	}
	return string(output)
}
