version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - noctx
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        everywhere:
          deny:
            - pkg: k8s.io/kubernetes
              desc: use the staging modules, such as k8s.io/component-helpers
        engine:
          files: ["**/internal/engine/**", "**/internal/model/**", "!$test"]
          list-mode: strict
          allow: [$gostd, allot.sh/allot/internal/engine, allot.sh/allot/internal/model]
    errcheck:
      exclude-functions:
        # Closed by defer after reading; code that writes a file checks the error itself.
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Listener).Close
        - (*io.PipeWriter).Close
        - (*os.File).Close
        - (*github.com/gofrs/flock.Flock).Close
        - os.Remove
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A comment may open with "Name, on a pod, ...".
      - linters: [revive]
        text: should be of the form

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [allot.sh/allot]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
