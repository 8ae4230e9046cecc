version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gochecknoinits
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - github.com/berth/berth/internal/dev/berthtest.Fails # an assertion, which returns the error that it has checked
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Each family under internal/ imports only those before it here. docs/architecture.md says what each holds.
      rules:
        base:
          files: ["**/internal/base/**", "!$test"]
          list-mode: lax
          allow: [&base github.com/berth/berth/internal/base]
          deny: &upwards
            - {pkg: github.com/berth/berth$, desc: imports point down}
            - {pkg: github.com/berth/berth/client, desc: imports point down}
            - {pkg: github.com/berth/berth/internal/, desc: imports point down}
        tree:
          files: ["**/internal/tree/**", "!$test"]
          list-mode: lax
          allow: [&tree github.com/berth/berth/internal/tree,
            *base]
          deny: *upwards
        protocol:
          files: ["**/internal/protocol/**", "!$test"]
          list-mode: lax
          allow: [&protocol github.com/berth/berth/internal/protocol,
            *tree, *base]
          deny: *upwards
        config:
          files: ["**/internal/config/**", "!$test"]
          list-mode: lax
          allow: [&config github.com/berth/berth/internal/config,
            *protocol, *tree, *base]
          deny: *upwards
        git:
          files: ["**/internal/git/**", "!$test"]
          list-mode: lax
          allow: [&git github.com/berth/berth/internal/git,
            *config, *protocol, *tree, *base]
          deny: *upwards
        state:
          files: ["**/internal/state/**", "!$test"]
          list-mode: lax
          allow: [&state github.com/berth/berth/internal/state,
            *git, *config, *protocol, *tree, *base]
          deny: *upwards
        guest:
          files: ["**/internal/guest/**", "!$test"]
          list-mode: lax
          allow: [&guest github.com/berth/berth/internal/guest,
            *state, *git, *config, *protocol, *tree, *base]
          deny: *upwards
        network:
          files: ["**/internal/network/**", "!$test"]
          list-mode: lax
          allow: [&network github.com/berth/berth/internal/network,
            *guest, *state, *git, *config, *protocol, *tree, *base]
          deny: *upwards
        process:
          files: ["**/internal/process/**", "!$test"]
          list-mode: lax
          allow: [&process github.com/berth/berth/internal/process,
            *network, *guest, *state, *git, *config, *protocol, *tree, *base]
          deny: *upwards
        checkpoint:
          files: ["**/internal/checkpoint/**", "!$test"]
          list-mode: lax
          allow: [&checkpoint github.com/berth/berth/internal/checkpoint,
            *process, *network, *guest, *state, *git, *config, *protocol, *tree, *base]
          deny: *upwards
        prepare:
          files: ["**/internal/prepare/**", "!$test"]
          list-mode: lax
          allow: [&prepare github.com/berth/berth/internal/prepare,
            *checkpoint, *process, *network, *guest, *state, *git, *config, *protocol, *tree, *base]
          deny: *upwards
        workspace:
          files: ["**/internal/workspace/**", "!$test"]
          list-mode: lax
          allow: [&workspace github.com/berth/berth/internal/workspace,
            *prepare, *checkpoint, *process, *network, *guest, *state, *git, *config, *protocol, *tree, *base]
          deny: *upwards
        agent:
          files: ["**/internal/agent/**", "!$test"]
          list-mode: lax
          allow: [&agent github.com/berth/berth/internal/agent,
            *workspace, *prepare, *checkpoint, *process, *network, *guest, *state, *git, *config, *protocol, *tree, *base]
          deny: *upwards
        library:
          files: ["${base-path}/*.go", "!$test"]
          list-mode: lax
          allow: [*agent, *workspace, *prepare, *checkpoint, *process, *network, *guest, *state, *git, *config, *protocol, *tree, *base]
          deny: *upwards
        # The library is the only way from these two down to a workspace.
        server:
          files: ["**/internal/server/**", "!$test"]
          list-mode: lax
          allow: [&server github.com/berth/berth/internal/server,
            &mcp github.com/berth/berth/internal/agent/mcp, *state, *git, *config, *protocol, *base]
          deny: &around
            - {pkg: github.com/berth/berth/internal/, desc: go through the library}
        cli:
          files: ["**/internal/cli/**", "!$test"]
          list-mode: lax
          allow: [github.com/berth/berth/internal/cli,
            *server, *mcp, *state, *git, *config, *protocol, *base]
          deny: *around
        dev:
          files: ["$all", "!$test", "!**/internal/dev/**", "!**/provider/providertest/**"]
          deny:
            - {pkg: github.com/berth/berth/internal/dev, desc: only tests import it}
        # The public packages.
        client:
          files: ["${base-path}/client/*.go", "!$test"]
          list-mode: lax
          allow: [*protocol, *base]
          deny: *upwards
        back-ends:
          files: ["${base-path}/{provider,store}/**", "!**/provider/providertest/**", "!$test"]
          list-mode: lax
          allow: [*guest, *protocol, *tree, *base]
          deny: *upwards
        contracts:
          files: ["${base-path}/{api,gate,provider,runenv,sdk,store,tool}/*.go", "!$test"]
          list-mode: lax
          allow: [*base]
          deny: *upwards
        fault:
          files: ["${base-path}/fault/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        everywhere:
          deny:
            - {pkg: k8s.io/client-go/kubernetes, desc: the typed clientset doubles the binary and its start-up time}
            - {pkg: k8s.io/api/, desc: the generated types register themselves at start-up}
  exclusions:
    presets: [std-error-handling]
    rules:
      # A struct tag or a raw string cannot be broken.
      - {linters: [lll], source: "`"}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
