package caller

import (
	"slices"
	"strings"
)

// Pinned returns the variables of a caller's environment that a workspace
// keeps: who the user is, the locale, and where toolchains and caches are.
// None of them holds a secret, so the result may be stored.
func Pinned(env []string) []string {
	names := strings.Fields(`
		PATH HOME USER LOGNAME SHELL LANG LANGUAGE TZ
		XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME
		MISE_STATE_DIR MISE_TRUSTED_CONFIG_PATHS PRE_COMMIT_HOME
		SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
		GOROOT GOPATH GOMODCACHE GOCACHE GOTOOLCHAIN CGO_ENABLED
		CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN
		PYENV_ROOT PYENV_VERSION PIP_CACHE_DIR UV_CACHE_DIR UV_PYTHON_INSTALL_DIR
		NVM_DIR VOLTA_HOME PNPM_HOME npm_config_cache NPM_CONFIG_CACHE PLAYWRIGHT_BROWSERS_PATH
		MISE_DATA_DIR ASDF_DIR ASDF_DATA_DIR RBENV_ROOT RBENV_VERSION
		JAVA_HOME DOTNET_ROOT DEVELOPER_DIR SDKROOT`)
	return Environ(env).Filter(func(name string) bool {
		return slices.Contains(names, name) || strings.HasPrefix(name, "LC_")
	})
}

// Inquiry returns the variables under which berth asks a tool for its version or
// a setting, so that the tool downloads nothing and leaves nothing running.
func Inquiry() []string {
	return []string{
		"GOTOOLCHAIN=local", "COREPACK_ENABLE_NETWORK=0", "npm_config_update_notifier=false",
		// In a new home, go otherwise detaches a telemetry helper that goes on
		// writing there. See Start in golang.org/x/telemetry.
		"GO_TELEMETRY_CHILD=2",
	}
}
