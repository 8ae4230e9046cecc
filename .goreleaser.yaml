# .ci/release.sh builds this as a snapshot, and runs what it made.
version: 2
project_name: berth

before:
  hooks:
    - rm -rf .cache/release
    - go run ./internal/dev/manual .cache/release/man
    - sh -c 'gzip -9n .cache/release/man/*.1'
    - mkdir .cache/release/completions
    - sh -c 'go run ./cmd/berth completion bash >.cache/release/completions/berth.bash'
    - sh -c 'go run ./cmd/berth completion zsh >.cache/release/completions/_berth'
    - sh -c 'go run ./cmd/berth completion fish >.cache/release/completions/berth.fish'

# No version is passed in: Go stamps the tag or the commit, as for go install.
builds:
  - &build
    id: linux
    main: ./cmd/berth
    goos: [linux]
    goarch: [amd64, arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: darwin
    goos: [darwin]
  # On Linux berth is its own guest. On macOS a container needs one of these.
  - <<: *build
    id: guest
    main: ./cmd/berth-guest
    binary: guest/berth-guest-linux-{{ .Arch }}
    no_unique_dist_dir: true

archives:
  - id: linux
    ids: [linux]
    wrap_in_directory: true
    files:
      - LICENSE
      - README*
      - docs
      - &completions { src: .cache/release/completions, dst: completions }
      - &man { src: .cache/release/man, dst: man }
  - id: darwin
    ids: [darwin]
    wrap_in_directory: true
    files:
      - LICENSE
      - README*
      - docs
      - *completions
      - *man
      - { src: dist/guest/*, strip_parent: true, info: { mode: 0755 } }

nfpms:
  - ids: [linux]
    formats: [deb]
    maintainer: The berth project
    homepage: https://github.com/berth/berth
    license: Apache-2.0
    section: devel
    description: |-
      Workspaces for coding agents
      berth gives each task a git worktree that is ready to run, sandboxed,
      undoable step by step, and never removed with work in it.
    dependencies: ["git (>= 1:2.39)"]
    contents:
      - { src: .cache/release/man/*, dst: /usr/share/man/man1/ }
      - { src: .cache/release/completions/berth.bash, dst: /usr/share/bash-completion/completions/berth }
      - { src: .cache/release/completions/_berth, dst: /usr/share/zsh/vendor-completions/_berth }
      - { src: .cache/release/completions/berth.fish, dst: /usr/share/fish/vendor_completions.d/berth.fish }
      - { src: LICENSE, dst: /usr/share/doc/berth/copyright }
      - { src: deploy/deb/usr.bin.berth, dst: /usr/share/berth/apparmor/usr.bin.berth }
    scripts:
      postinstall: deploy/deb/postinst
      postremove: deploy/deb/postrm

changelog:
  use: git
