package api_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/berth/berth/api"
)

func TestArgumentsOfAnyBytesSurviveJSON(t *testing.T) {
	sent := api.Strings{"plain", "", "{", "a\xffb"}
	text, err := json.Marshal(sent)
	if want := `["plain","","{",{"base64":"Yf9i"}]`; err != nil || string(text) != want {
		t.Fatalf("got %s, %v", text, err)
	}
	var got api.Strings
	if err := json.Unmarshal(text, &got); err != nil || !slices.Equal(got, sent) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{`"make test"`, `[1]`, `[["a"]]`, `[{"base64":"!"}]`} {
		if json.Unmarshal([]byte(bad), &got) == nil {
			t.Errorf("%s was accepted as %q", bad, got)
		}
	}
}
