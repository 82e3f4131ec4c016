//go:build node && linux

package service_test

import (
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/cli/sandboxcli"
)

// cliVariable makes the test binary the CLI, which needs a process of its own to be sent signals.
const cliVariable = "ALLOT_TEST_CLI"

func init() {
	if os.Getenv(cliVariable) != "" {
		os.Exit(sandboxcli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
}

// cli returns a command whose arguments are words, and then whole texts.
func (r rig) cli(words string, texts ...string) (*exec.Cmd, *transcript) {
	cmd, output := exec.CommandContext(r.Context(), os.Args[0], append(strings.Fields(words), texts...)...), new(transcript)
	cmd.Env = append(os.Environ(), cliVariable+"=1", "ALLOT_SANDBOX_URL="+r.Ada.URL, "ALLOT_SANDBOX_TOKEN="+r.Ada.Token)
	cmd.Stdout, cmd.Stderr = output, output
	return cmd, output
}

// finishCLI starts a command if need be, and checks how it ends.
func (r rig) finishCLI(cmd *exec.Cmd, output *transcript, status int, pattern string) string {
	r.Helper()
	if cmd.Process == nil {
		r.Must(cmd.Start())
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != status || !regexp.MustCompile(pattern).MatchString(output.String()) {
		r.Fatalf("%q gives %q and %v, want %q and the status %d", cmd.Args[1:], output, err, pattern, status)
	}
	return output.String()
}

func (r rig) expectCLI(status int, pattern, words string, texts ...string) string {
	r.Helper()
	cmd, output := r.cli(words, texts...)
	return r.finishCLI(cmd, output, status, pattern)
}

func testCLICommands(r rig) {
	large := strings.Repeat("more than a request holds ", 500_000)
	cmd, output := r.cli("exec -i a -- md5sum")
	cmd.Stdin = strings.NewReader(large)
	r.finishCLI(cmd, output, 0, fmt.Sprintf("^%x", md5.Sum([]byte(large))))

	id := strings.TrimSpace(r.expectCLI(0, `^\w+\n$`, "exec -d --tag server a -- sh -c", "echo up; exec sleep 9999"))
	r.expectCLI(0, id+` +\d+ +running +\w+ +server +sh -c 'echo up; exec sleep 9999'\n$`, "ps a")
	cmd, output = r.cli("attach a " + id)
	r.Must(cmd.Start())
	r.awaitText(output, "up")
	r.Must(cmd.Process.Signal(syscall.SIGINT))
	r.finishCLI(cmd, output, 130, "left the process "+id)
	r.expectCLI(0, "signalled", "kill -s kill a "+id)
	r.expectCLI(137, "^up\n$", "attach a "+id)
	r.expectCLI(0, id+` +\d+ +exited 137`, "ps -a a")

	cmd, output = r.cli("exec a -- sh -c", "trap 'echo caught; exit 9' INT; echo ready; while :; do sleep 0.05; done")
	r.Must(cmd.Start())
	r.awaitText(output, "ready")
	r.Must(cmd.Process.Signal(syscall.SIGINT))
	r.finishCLI(cmd, output, 9, "caught")

	stubborn, itsOutput := r.cli("exec a -- sh -c", "trap '' TERM; echo ready; exec sleep 9999")
	r.Must(stubborn.Start())
	r.awaitText(itsOutput, "ready")
	r.Must(stubborn.Process.Signal(syscall.SIGTERM))
	defer r.finishCLI(stubborn, itsOutput, 143, "left the process")

	cmd, output = r.cli("exec a -- yes")
	from, to, err := os.Pipe()
	cmd.Stdout = to
	r.Must(errors.Join(err, cmd.Start(), to.Close(), from.Close()))
	r.finishCLI(cmd, output, 141, "^$")
	r.Until("yes has ended", func() bool { return !strings.Contains(r.expectCLI(0, "", "ps a"), "yes\n") })
}

func testCLITerminal(r rig) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	r.Must(err)
	defer keyboard.Close()
	fd := int(keyboard.Fd())
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	r.Must(errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 31, Col: 91})))
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	r.Must(err)
	var screen transcript
	defer meanwhile(func() error { _, err := io.Copy(&screen, keyboard); return err })() //nolint:errcheck // it always ends with EIO
	defer terminal.Close()
	var cmd *exec.Cmd
	defer func() { _ = cmd.Process.Kill() }()
	begin := func(words string, texts ...string) {
		cmd, _ = r.cli(words, texts...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = terminal, terminal, terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
		r.Must(cmd.Start())
	}
	isRaw := func() bool {
		settings, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		return err == nil && settings.Lflag&unix.ICANON == 0
	}
	begin("exec -it a -- sh -c", "trap 'exit 4' INT; while :; do stty size; sleep 0.05; done")
	r.awaitText(&screen, "31 91\r\n")
	r.Must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 32, Col: 92}))
	if r.awaitText(&screen, "32 92\r\n"); !isRaw() {
		r.Fatal("the terminal is not in raw mode")
	}
	fmt.Fprint(keyboard, "\x10\x11")
	r.finishCLI(cmd, &screen, 0, "")
	if r.awaitText(&screen, "ps a`"); isRaw() {
		r.Fatal("the terminal is left in raw mode")
	}
	begin("attach -i --new a " + regexp.MustCompile(`left the process (\w+)`).FindStringSubmatch(screen.String())[1])
	r.Until("the terminal is in raw mode", isRaw)
	fmt.Fprint(keyboard, "\x03")
	r.finishCLI(cmd, &screen, 4, "")
}

func describeFolder(dir string) (text string) {
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path)
			target, _ := os.Readlink(path)
			text += fmt.Sprintln(strings.TrimPrefix(path, dir), info.Mode(), target, string(content))
		}
		return err
	})
	return text
}

func testCLICopies(r rig) {
	project, back := filepath.Join(r.TempDir(), "project"), r.TempDir()
	r.Must(errors.Join(os.MkdirAll(project+"/closed/empty", 0o750), os.WriteFile(project+"/closed/a b", []byte("secret"), 0o600),
		os.WriteFile(project+"/run", []byte("run"), 0o700), os.Symlink("closed/a b", project+"/link"), os.Chmod(project+"/closed", 0o500)))
	r.expectCLI(0, "^$", "cp --user ada", project, "a:/copies/")
	r.expectScript("cd /copies/project; stat -c '%a %U' . closed closed/a* run link", "750 ada\n500 ada\n600 ada\n700 ada\n777 ada\n")
	r.expectCLI(0, "^$", "cp a:/copies/project", back)
	r.expectCLI(0, "^$", "cp a:/copies/project/run", back+"/project")
	if got, want := describeFolder(back+"/project"), describeFolder(project); got != want {
		r.Fatalf("got\n%swant\n%s", got, want)
	}
	// A link that one copy leaves must not lead the next out of its folder.
	r.expectScript("cd /copies/project; ln -s .. out", "")
	r.expectCLI(0, "^$", "cp a:/copies/project", back)
	r.expectScript("cd /copies/project; rm out; mkdir out; echo > out/stray", "")
	r.expectCLI(1, "escapes", "cp a:/copies/project", back)
	if _, err := os.Stat(back + "/stray"); err == nil {
		r.Fatal("a file was written outside the folder")
	}
}
