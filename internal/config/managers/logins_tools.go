package managers

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
)

// lendSettings adds to what is kept of a file the settings in which its tool has logins.
func (l *lender) lendSettings(all, kept table) {
	switch l.tool {
	case NPM, PNPM:
		l.lendNPM(all, kept)
	case Yarn:
		l.lendYarn(all, kept)
	case Bun:
		l.lendBun(all, kept)
	case UV:
		l.lendUV(all)
	case Cargo:
		l.lendCargo(all)
	case Maven:
		l.lendMaven(all, kept)
	case Go:
		for _, name := range []string{"GOPRIVATE", "GONOPROXY"} {
			l.goPrivate = append(l.goPrivate, strings.Split(cmp.Or(l.Pinned.Get(name), l.text(all[name])), ",")...)
		}
	}
}

// mainRegistry returns the one that the user has in the place of the tool's default, or "".
func (l *lender) mainRegistry() (address string) {
	for _, r := range l.Of(l.tool) {
		if r.Main {
			address = r.URL
		}
	}
	return address
}

// encoded is for a placeholder that a file has in base64.
func (l *lender) encoded(text string) string {
	text = base64.StdEncoding.EncodeToString([]byte(text))
	l.given = append(l.given, text)
	return text
}

func decoded(text string) string {
	plain, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return ""
	}
	return string(plain)
}

// lendNPM reads keys such as //host/path/:_authToken. One with no host is the main registry's.
func (l *lender) lendNPM(all, kept table) {
	all = maps.Clone(all)
	for _, entry := range l.Owner.Env {
		const prefix = "npm_config_"
		name, value, _ := strings.Cut(entry, "=")
		if l.tool == NPM && strings.HasPrefix(strings.ToLower(name), prefix+"//") {
			all[name[len(prefix):]] = value
		}
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		cut := strings.LastIndex(key, ":") + 1
		scope, setting, value := key[:cut], key[cut:], l.text(all[key])
		address := strings.TrimSuffix(scope, ":")
		if scope == "" {
			_, address, _ = strings.Cut(l.mainRegistry(), ":")
			address = strings.TrimSuffix(address, "/") + "/"
		}
		if !strings.HasPrefix(address, "//") || hasLogin(address) {
			continue
		}
		switch setting {
		case "_authToken":
			if token := l.placeholder(address, "", value); token != "" {
				kept[address+":_authToken"] = token
			}
		case "_auth":
			user, password, _ := strings.Cut(decoded(value), ":")
			if user, password, ok := l.pair(address, "", user, password); ok {
				kept[address+":_auth"] = l.encoded(user + ":" + password)
			}
		case "_password":
			if user, password, ok := l.pair(address, "", l.text(all[scope+"username"]), decoded(value)); ok {
				kept[address+":username"], kept[address+":_password"] = user, l.encoded(password)
			}
		}
	}
	for key, value := range all {
		// Yarn 1 sends a login only for scoped packages without it.
		if strings.HasSuffix(key, "always-auth") && value == "true" && !strings.Contains(key, "@") {
			kept["always-auth"] = value
		}
	}
}

func (l *lender) lendYarn(all, kept table) {
	lend := func(address string, settings any, keys ...string) {
		login := table{}
		if token := l.placeholder(address, "", l.text(at(settings, "npmAuthToken"))); token != "" {
			login["npmAuthToken"] = token
		}
		ident := l.text(at(settings, "npmAuthIdent"))
		if !strings.Contains(ident, ":") {
			ident = decoded(ident)
		}
		user, password, _ := strings.Cut(ident, ":")
		if user, password, ok := l.pair(address, "", user, password); ok {
			login["npmAuthIdent"] = user + ":" + password
		}
		if always, _ := at(settings, "npmAlwaysAuth").(bool); always && len(login) > 0 {
			login["npmAlwaysAuth"] = true
		}
		if len(login) > 0 {
			maps.Copy(section(kept, keys...), login)
		}
	}
	top := maps.Clone(all)
	if token := l.Owner.Env.Get("YARN_NPM_AUTH_TOKEN"); token != "" {
		top["npmAuthToken"] = token
	}
	lend(l.mainRegistry(), top)
	for _, scope := range keysAt(all, "npmScopes") {
		settings := at(all, "npmScopes", scope)
		lend(cmp.Or(l.text(at(settings, "npmRegistryServer")), l.mainRegistry()), settings, "npmScopes", scope)
	}
	for _, address := range keysAt(all, "npmRegistries") {
		if !hasLogin(address) {
			lend(address, at(all, "npmRegistries", address), "npmRegistries", address)
		}
	}
}

func (l *lender) lendBun(all, kept table) {
	places := [][]string{{"install", "registry"}}
	for _, scope := range keysAt(all, "install", "scopes") {
		places = append(places, []string{"install", "scopes", scope})
	}
	for _, keys := range places {
		text := func(key string) string { return l.text(at(at(all, keys...), key)) }
		if token := l.placeholder(text("url"), "", text("token")); token != "" {
			section(kept, keys...)["token"] = token
		} else if user, password, ok := l.pair(text("url"), "", text("username"), text("password")); ok {
			maps.Copy(section(kept, keys...), table{"username": user, "password": password})
		}
	}
}

// inVariable spells a name as uv and Cargo do in their variables.
func inVariable(name string) string {
	return strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToUpper(name))
}

// lendUV reads the variables that have the login of an index with a name.
func (l *lender) lendUV(all table) {
	indexes := map[string]string{}
	for _, index := range listAt(all, "index") {
		indexes[l.text(at(index, "name"))] = l.text(at(index, "url"))
	}
	for _, index := range strings.Fields(l.Pinned.Get("UV_INDEX") + " " + l.Pinned.Get("UV_DEFAULT_INDEX")) {
		name, address, _ := strings.Cut(index, "=")
		indexes[name] = address
	}
	for _, name := range slices.Sorted(maps.Keys(indexes)) {
		prefix, env := "UV_INDEX_"+inVariable(name), l.Owner.Env
		user, password, ok := l.pair(indexes[name], "", env.Get(prefix+"_USERNAME"), env.Get(prefix+"_PASSWORD"))
		if ok {
			l.Settings.Env = append(l.Settings.Env, prefix+"_USERNAME="+user, prefix+"_PASSWORD="+password)
		}
	}
}

// lendCargo passes tokens in variables. The default registry's is only for publishing.
func (l *lender) lendCargo(all table) {
	const prefix = "CARGO_REGISTRIES_"
	saved, _ := readAll([]string{
		".cargo/credentials.toml", ".cargo/credentials", "$CARGO_HOME/credentials.toml", "$CARGO_HOME/credentials",
	}, tomlFormat(), l.Pinned)
	indexes, tokens := map[string]string{}, map[string]string{}
	for _, settings := range []table{all, saved} {
		for _, name := range keysAt(settings, "registries") {
			index, _ := at(settings, "registries", name, "index").(string)
			token, _ := at(settings, "registries", name, "token").(string)
			name = inVariable(name)
			indexes[name], tokens[name] = cmp.Or(indexes[name], index), cmp.Or(token, tokens[name])
		}
	}
	for _, entry := range l.Pinned {
		variable, index, _ := strings.Cut(entry, "=")
		if name, isIndex := strings.CutSuffix(variable, "_INDEX"); isIndex && strings.HasPrefix(name, prefix) {
			indexes[name[len(prefix):]] = index
		}
	}
	for _, name := range slices.Sorted(maps.Keys(indexes)) {
		token := l.placeholder(indexes[name], "", cmp.Or(l.Owner.Env.Get(prefix+name+"_TOKEN"), tokens[name]))
		if token != "" {
			l.Settings.Env = append(l.Settings.Env,
				prefix+name+"_TOKEN="+token, prefix+name+"_CREDENTIAL_PROVIDER=cargo:token")
		}
	}
}

// lendMaven reads the servers whose id a mirror or a repository in the same file has.
func (l *lender) lendMaven(all, kept table) {
	var servers []any
	for _, server := range listAt(all, "servers", "server") {
		text := func(key string) string { return l.text(at(server, key)) }
		login := table{}
		encrypted := strings.HasPrefix(text("password"), "{") && strings.HasSuffix(text("password"), "}")
		if text("password") != "" && !encrypted {
			if user, password, ok := l.pair(text("url"), "", text("username"), text("password")); ok {
				login["username"], login["password"] = user, password
			}
		}
		var headers []any
		for _, header := range listAt(server, "configuration", "httpHeaders", "property") {
			name := l.text(at(header, "name"))
			if !slices.Contains([]string{"authorization", "private-token", "deploy-token", "job-token"},
				strings.ToLower(name)) {
				continue
			}
			if value := l.placeholder(text("url"), "", l.text(at(header, "value"))); value != "" {
				headers = append(headers, table{"name": name, "value": value})
			}
		}
		if headers != nil {
			section(login, "configuration", "httpHeaders")["property"] = headers
		}
		if len(login) > 0 {
			login["id"] = text("id")
			servers = append(servers, login)
		}
	}
	if servers != nil {
		section(kept, "servers")["server"] = servers
	}
}

// hasLogin reports whether an address, which may have no scheme, has a credential in it.
func hasLogin(address string) bool {
	_, rest, _ := strings.Cut(address, "//")
	_, found := split("https://" + rest)
	return len(found) > 0
}
