package ui

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/berthtest"
)

func TestAJobReportsUntilItIsCanceledAndStaysUntilItIsDismissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		js := newJobs(t.Context())
		defer js.close()
		begun, err := start(js, "merge", nil, func(ctx context.Context) (none, error) {
			for n := range mostLines + 1 {
				caller.Note(ctx, "%d", n)
			}
			caller.Status(ctx, "validating")
			<-ctx.Done()
			return none{}, ctx.Err()
		})
		berthtest.Must(t, err)
		r := httptest.NewRequest("POST", "/", nil)
		r.SetPathValue("job", begun.ID)
		after := func(do func(*http.Request) (none, error)) []job {
			_, err := do(r)
			berthtest.Must(t, err)
			synctest.Wait()
			list, err := js.list(r)
			berthtest.Must(t, err)
			return list
		}

		j := after(js.dismiss)[0] // which is too early
		if j.Ended || *j.Status != (api.Progress{Kind: api.ProgressStatus, Message: "validating"}) ||
			len(j.Lines) != mostLines || j.Lines[mostLines-1].Message != strconv.Itoa(mostLines) {
			t.Errorf("while it runs it is %+v", j)
		}
		if j := after(js.cancel)[0]; !j.Ended || j.Error.Code != fault.Canceled {
			t.Errorf("once canceled it is %+v", j)
		}
		if left := after(js.dismiss); len(left) != 0 {
			t.Errorf("there is still %+v", left)
		}
	})
}
