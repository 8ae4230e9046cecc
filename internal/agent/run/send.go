package run

import (
	"context"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/process/screen"
)

const (
	maxSend = 64 << 10
	// Agents take an Enter that closely follows text for a part of a paste. So it
	// comes beforeEnter after the text has shown, or after longestEcho if it does not.
	beforeEnter = 250 * time.Millisecond
	longestEcho = time.Second
	pasteStart  = "\x1b[200~"
	pasteEnd    = "\x1b[201~"

	menuHint = `berth logs shows its choices; send the key of one, or "" for Enter alone`
)

// Send types text. Once it has been entered, the agent is recorded as working.
//
// An agent that asks may be showing a menu, where letters are short cuts and Enter
// agrees. So words are refused until a key has been pressed there, which may have opened
// a field for them. They are then pasted, and entered only if they show.
func (h *Hosted) Send(ctx context.Context, req api.SendRequest) error {
	h.sending.Lock()
	defer h.sending.Unlock()
	if req.Prompt {
		return h.prompt(ctx, req)
	}
	asked, question := h.tracker.asked()
	takesPastes := h.terminal.TakesPastes()
	// Only a program that draws its own input has menus, and some take no pastes while one is open.
	menu := question != notAsking && h.terminal.HasTakenPastes()
	if menu && strings.EqualFold(strings.TrimSpace(req.Text), "yes") {
		req.Text = "y"
	}
	if menu && areWords(req.Text) && (question == untouched || !takesPastes) {
		return fault.New(fault.Invalid, "the agent is asking something, and words could choose an answer by mistake; "+
			"nothing was sent").WithHint(menuHint)
	}
	keys, err := keysOf(req.Text, takesPastes, menu)
	if err != nil {
		return err
	}
	if menu { // the hook comes before the menu is drawn
		time.Sleep(time.Until(h.tracker.since().Add(longestEcho)))
	}
	defer h.tracker.publish(ctx)
	if keys == "" && !req.NoEnter {
		return h.press(ctx, "\r", screen.Enter)
	} else if keys == "" {
		return nil
	}
	kind, words := screen.KeyOf([]byte(keys)), strings.HasPrefix(keys, pasteStart)
	if words {
		kind = screen.Move // it answers nothing before it is entered
	}
	echoed := h.watchEcho(req.Text, menu)
	err = h.press(ctx, keys, kind)
	if err != nil || req.NoEnter {
		return err
	}
	shown := echoed()
	time.Sleep(beforeEnter)
	askedNow, _ := h.tracker.asked()
	switch {
	case h.hasEnded():
	case askedNow != asked:
		caller.Note(ctx, "Enter was left out, because the agent has asked a new question")
	case !menu || shown || keys == "y":
		return h.press(ctx, "\r", screen.Enter)
	case words:
		return fault.New(fault.Invalid, "the agent did not show the text, so Enter was left out").WithHint(menuHint)
	}
	return nil
}

// prompt pastes text where an agent waits for its next prompt. It is entered only if the
// screen changes, since a dialog that no hook tells of ignores a paste and takes the Enter.
func (h *Hosted) prompt(ctx context.Context, req api.SendRequest) error {
	if strings.TrimSpace(req.Text) == "" || strings.ContainsFunc(req.Text, isKey) {
		return fault.New(fault.Invalid, "a prompt cannot be empty or have control characters; nothing was sent")
	}
	text, err := keysOf(req.Text, false, false)
	if err == nil {
		err = h.awaitsPrompt()
	}
	if err != nil {
		return err
	}
	defer h.tracker.publish(ctx)
	echoed := h.watchEcho(text, false)
	err = h.press(ctx, pasteStart+text+pasteEnd, screen.Move)
	if err != nil || req.NoEnter {
		return err
	}
	shown := echoed()
	time.Sleep(beforeEnter)
	if !shown || h.awaitsPrompt() != nil {
		return fault.New(fault.OutcomeUnknown, "the agent did not take the text as a prompt, so Enter was left out").
			WithHint("look at its screen before you send it again")
	}
	return h.press(ctx, "\r", screen.Enter)
}

func (h *Hosted) awaitsPrompt() error {
	var now judge
	h.tracker.with(func(j *judge, _ time.Time) { now = *j })
	switch {
	case !now.hooked:
		return fault.New(fault.Invalid,
			"no hook has told berth that this program waits for a prompt; nothing was sent").
			WithHint("it may be a shell, or show a dialog; attach to it, and paste the text yourself")
	case now.state == api.AgentWorking:
		return fault.New(fault.Busy, "the agent is working; nothing was sent").WithHint("wait until it is done")
	case now.state != api.AgentDone || !h.terminal.TakesPastes() || h.hasEnded():
		return fault.New(fault.Busy, "the agent is not waiting for a prompt; nothing was sent").
			WithHint("attach to it, and answer what it asks")
	}
	return nil
}

// watchEcho returns a function that waits for the screen to change or, if exactly is
// set, to show the text once more. That reports whether it did.
func (h *Hosted) watchEcho(text string, exactly bool) func() bool {
	const poll, compared = 20 * time.Millisecond, 16
	// Agents wrap text themselves, so only its start is looked for, without spaces.
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	count := func() int { return strings.Count(squeeze(h.terminal.Text()), clip.Head(squeeze(text), compared)) }
	digest, before := h.terminal.Digest(), count()
	return func() bool {
		for limit := time.Now().Add(longestEcho); time.Now().Before(limit); time.Sleep(poll) {
			if h.terminal.Digest() != digest && (!exactly || count() > before) {
				return true
			}
		}
		return false
	}
}

func (h *Hosted) press(ctx context.Context, keys string, kind screen.Key) error {
	h.tracker.Touched(kind)
	return h.tracker.process.Write(ctx, []byte(keys))
}

// isKey reports whether a character stands for a key, such as Escape, and is no part of a text.
func isKey(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\r\n\t", r) }

func areWords(text string) bool {
	return utf8.RuneCountInString(strings.TrimRight(text, "\r\n")) > 1 && !strings.ContainsFunc(text, isKey)
}

// keysOf pastes text that has several lines or a tab, which would each do something if
// typed. For a menu, it pastes all but a single key.
func keysOf(text string, takesPastes, menu bool) (string, error) {
	if len(text) > maxSend {
		return "", fault.New(fault.Limit, "the text has %d bytes, and at most %d can be sent", len(text), maxSend).
			WithHint("put it in a file of the workspace, and send the file's name")
	}
	text = strings.TrimRight(strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace(text), "\r")
	hasKeys := strings.ContainsFunc(text, isKey)
	if !takesPastes || utf8.RuneCountInString(text) <= 1 || !strings.ContainsAny(text, "\r\t") && (!menu || hasKeys) {
		return text, nil
	}
	if hasKeys {
		return "", fault.New(fault.Invalid, "text of several lines cannot have control characters; nothing was sent").
			WithHint("send such a key by itself")
	}
	return pasteStart + text + pasteEnd, nil
}
