version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gochecknoinits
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
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports point one way: front ends, library, engine, contracts, fault.
      rules:
        everywhere:
          deny:
            - pkg: k8s.io/client-go/kubernetes
              desc: the typed clientset doubles the binary and its start-up time
            - pkg: k8s.io/api/
              desc: the generated types register themselves at start-up
        fault:
          files: ["**/fault/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        contracts:
          files: ["**/api/*.go", "**/store/*.go", "**/provider/*.go", "**/tool/*.go", "**/gate/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/berth/berth/api
            - github.com/berth/berth/fault
            - github.com/berth/berth/gate
            - github.com/berth/berth/internal/base/clip
            - github.com/berth/berth/tool
          deny:
            - pkg: github.com/berth/berth
              desc: a contract imports only other contracts and fault
        below-the-library:
          files:
            - "**/internal/**/*.go"
            - "**/provider/**/*.go"
            - "**/store/**/*.go"
            - "!**/internal/{cli,mcp,httpapi,router,daemon,ui,bench,manual,berthtest}/**"
            - "!**/provider/providertest/**"
            - "!$test"
          deny:
            - pkg: github.com/berth/berth$
              desc: the engine does not import the library
            - pkg: github.com/berth/berth/client
              desc: the engine does not import a front end
            - pkg: github.com/berth/berth/internal/cli
              desc: the engine does not import a front end
            - pkg: github.com/berth/berth/internal/server/httpapi
              desc: the engine does not import a front end
            - pkg: github.com/berth/berth/internal/agent/mcp
              desc: the engine does not import a front end
        front-ends:
          files: ["**/internal/{cli,mcp,httpapi,ui}/**", "**/client/*.go", "!$test"]
          deny:
            - pkg: github.com/berth/berth/internal/workspace
              desc: a front end goes through the library
            - pkg: github.com/berth/berth/internal/workspace/owner
              desc: a front end goes through the library
            - pkg: github.com/berth/berth/internal/git
              desc: a front end goes through the library
            - pkg: github.com/berth/berth/internal/protocol/wire
              desc: a front end goes through the library
        inside:
          files: ["**/internal/{guest,sandbox,wire}/**", "!$test"]
          deny:
            - pkg: github.com/berth/berth/store
              desc: the guest knows nothing of the host's state
            - pkg: github.com/berth/berth/internal/workspace/owner
              desc: the guest knows nothing of the host's state
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
