package browsertest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// firefox speaks WebDriver BiDi, which Firefox serves itself. Debian has no geckodriver.
type firefox struct {
	conn     *websocket.Conn
	calls    int
	tab      string
	complain func(string)
}

type object = map[string]any

func startFirefox(t *testing.T, complain func(string)) driver {
	home := profile(t)
	cmd := exec.Command(program(t, "firefox-esr"), "--headless", "--profile", home, "--remote-debugging-port", "0") //nolint:noctx // it is stopped below
	cmd.Env = append(os.Environ(), "HOME="+home, "TZ="+viewerZone)
	stderr, err := cmd.StderrPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	var address string
	for lines, found := bufio.NewScanner(stderr), false; !found; {
		if !lines.Scan() {
			t.Fatal("Firefox ended before it listened")
		}
		_, address, found = strings.Cut(lines.Text(), "WebDriver BiDi listening on ")
	}
	go func() { _, _ = io.Copy(io.Discard, stderr) }()

	conn, _, err := websocket.Dial(t.Context(), address+"/session", nil) //nolint:bodyclose // the connection owns it
	check(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	f := &firefox{conn: conn, complain: complain}
	var tab struct{ Context string }
	check(t, f.call("session.new", object{"capabilities": object{"alwaysMatch": object{"acceptInsecureCerts": true}}}, nil))
	check(t, f.call("session.subscribe", object{"events": []string{"log.entryAdded"}}, nil))
	check(t, f.call("browsingContext.create", object{"type": "tab"}, &tab))
	f.tab = tab.Context
	check(t, f.call("browsingContext.setViewport", object{"context": f.tab, "viewport": object{"width": 1280, "height": 800}}, nil))
	return f
}

// call sends a command, and reads events until its answer comes.
func (f *firefox) call(method string, params object, result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	f.calls++
	if err := wsjson.Write(ctx, f.conn, object{"id": f.calls, "method": method, "params": params}); err != nil {
		return err
	}
	for {
		var m struct {
			ID             int
			Error, Message string
			Result         json.RawMessage
			Params         struct{ Level, Text string }
		}
		switch err := wsjson.Read(ctx, f.conn, &m); {
		case err != nil:
			return err
		case m.Params.Level == "error":
			f.complain(m.Params.Text)
		case m.ID != f.calls:
		case m.Error != "":
			return fmt.Errorf("%s: %s: %s", method, m.Error, m.Message)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(m.Result, result)
		}
	}
}

func (f *firefox) navigate(url string) error {
	return f.call("browsingContext.navigate", object{"context": f.tab, "url": url, "wait": "complete"}, nil)
}

func (f *firefox) evaluate(promise string) (string, error) {
	var answer struct {
		Result           struct{ Value string }
		ExceptionDetails struct{ Text string }
	}
	err := f.call("script.evaluate", object{"expression": promise, "target": object{"context": f.tab}, "awaitPromise": true}, &answer)
	if text := answer.ExceptionDetails.Text; text != "" {
		err = errors.New(text)
	}
	return answer.Result.Value, err
}

func (f *firefox) perform(device string, actions []object) error {
	return f.call("input.performActions", object{"context": f.tab, "actions": []object{{"type": device, "id": device, "actions": actions}}}, nil)
}

func (f *firefox) clicks(x, y float64, n int, gap time.Duration) error {
	actions := []object{{"type": "pointerMove", "x": int(x), "y": int(y)}}
	for i := range n {
		if i > 0 {
			actions = append(actions, object{"type": "pause", "duration": gap.Milliseconds()})
		}
		actions = append(actions, object{"type": "pointerDown", "button": 0}, object{"type": "pointerUp", "button": 0})
	}
	err := f.perform("pointer", actions)
	// A click fails if the one before it has sent the page away, and may leave the button down.
	if n > 1 && err != nil && strings.Contains(err.Error(), "NS_ERROR_FAILURE") {
		return f.call("input.releaseActions", object{"context": f.tab}, nil)
	}
	return err
}

func (f *firefox) keys(text string) error {
	const enter = "\ue007"
	var actions []object
	for _, key := range strings.ReplaceAll(text, kb.Enter, enter) {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	return f.perform("key", actions)
}
