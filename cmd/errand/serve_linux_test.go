package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// terminal returns the two ends of a new pseudo-terminal.
func (f *folder) terminal() (screen, device *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	f.check(err)
	f.Cleanup(func() { _ = screen.Close() })
	f.check(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	f.check(err)
	device, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	f.check(err)
	return screen, device
}

func TestTerminalGetsALinkThatSignsIn(t *testing.T) {
	f := newFolder(t)
	screen, device := f.terminal()
	cmd := f.command("serve", "--listen", "127.0.0.1:0")
	cmd.Stdout = device
	f.check(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	f.check(device.Close())
	line, err := bufio.NewReader(screen).ReadString('\n')
	f.check(err)

	jar, err := cookiejar.New(nil)
	f.check(err)
	page, err := (&http.Client{Jar: jar}).Get(strings.TrimPrefix(strings.TrimSpace(line), "Sign in: "))
	f.check(err)
	f.check(page.Body.Close())
	if page.StatusCode != http.StatusOK || page.Request.URL.Path != "/" {
		t.Errorf("the link led to %s at %s", page.Status, page.Request.URL)
	}
}

func (s *served) send(text string) net.Conn {
	s.Helper()
	conn, err := net.Dial("tcp", s.link.Host)
	s.check(err)
	s.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, text)
	s.check(err)
	return conn
}

// wantAnswer allows less time than any stalled connection takes to time out.
func (s *served) wantAnswer(conn net.Conn, status int) {
	s.Helper()
	s.check(conn.SetReadDeadline(time.Now().Add(8 * time.Second)))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	s.check(err)
	s.check(response.Body.Close())
	if response.StatusCode != status {
		s.Fatalf("got %s, want %d", response.Status, status)
	}
}

func TestServeOutlastsMoreStalledClientsThanItHasFiles(t *testing.T) {
	t.Parallel()
	const stalledBody = " HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: 100\r\n\r\na"
	const probe = "GET /livez HTTP/1.1\r\nHost: x\r\n\r\n"
	for name, stalls := range map[string][]string{
		"bodies":   {"POST /api/v1/jobs" + stalledBody, "POST /jobs" + stalledBody, "PUT /api/triggeredwebjobs/a" + stalledBody, "GET /livez" + stalledBody, "OPTIONS *" + stalledBody},
		"sign-ins": {"POST /signin" + stalledBody},
		"idlers":   {"", "GET / HTT", probe},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, "PATH="+os.Getenv("PATH"), "ERRAND_TOKEN=sesame")
			cmd := exec.CommandContext(t.Context(), "sh", "-c", "ulimit -n 256 && exec errand serve --listen 127.0.0.1:0")
			cmd.Dir, cmd.Env = f.path, f.env
			s := f.start(cmd)
			upload := s.send("PUT /api/v1/scripts/triggered/greet?file=run.sh HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer sesame\r\n" +
				"Expect: 100-continue\r\nContent-Length: 10\r\n\r\n")
			s.wantAnswer(upload, http.StatusContinue)

			for i := range 300 {
				s.send(stalls[i%len(stalls)])
			}
			s.wantAnswer(s.send(probe), http.StatusOK)
			_, err := io.WriteString(upload, "echo hello")
			f.check(err)
			s.wantAnswer(upload, http.StatusOK)
			f.run(0, "scripts", "run", "greet", "--wait")
		})
	}
}
