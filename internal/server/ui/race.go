package ui

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

// raceReport is a race as its events tell it. It has no attempts if there was none.
type raceReport struct {
	// Source names the workspace that it started from.
	Source string `json:"source"`
	// Outcome is won, failed or interrupted, or empty if no end was recorded.
	Outcome  string           `json:"outcome"`
	Winner   string           `json:"winner"`
	Attempts []*attemptReport `json:"attempts"`
}

type attemptReport struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	// ID is its fork's, and From the checkpoint there from before it began.
	ID       string `json:"id"`
	From     string `json:"from"`
	Done     bool   `json:"done"`
	Passed   bool   `json:"passed"`
	ExitCode *int   `json:"exit_code"`
	MS       int    `json:"ms"`
}

// race returns the last one that started from a workspace or, if none did, the one that made it.
func (o operations) race(r *http.Request, ws *client.Workspace) (*raceReport, error) {
	for _, source := range []string{ws.ID(), ws.Seen().Parent} {
		if source == "" {
			break
		}
		races, err := o.racesFrom(r, source)
		if err != nil {
			return nil, err
		}
		for _, race := range slices.Backward(races) {
			madeIt := slices.ContainsFunc(race.Attempts, func(a *attemptReport) bool { return a.ID == ws.ID() })
			if source == ws.ID() || madeIt {
				return race, nil
			}
		}
	}
	return &raceReport{}, nil
}

func (o operations) racesFrom(r *http.Request, id string) (races []*raceReport, _ error) {
	var race *raceReport
	for event, err := range o.Events(r.Context(), api.EventsRequest{Workspace: id}) {
		if err != nil {
			return nil, err
		}
		if event.Attrs["workflow"] != "race" {
			continue
		}
		if race == nil || event.Type == "workflow.started" && event.Attrs["resumed"] == "" {
			race = &raceReport{Source: event.Name}
			races = append(races, race)
		}
		race.hear(event)
	}
	return races, nil
}

func (race *raceReport) hear(event api.Event) {
	attrs := event.Attrs
	number, err := strconv.Atoi(attrs["step"])
	if err != nil {
		race.Outcome, race.Winner = attrs["outcome"], attrs["winner"]
		return
	}
	at, known := slices.BinarySearchFunc(race.Attempts, number,
		func(a *attemptReport, n int) int { return a.Number - n })
	if !known {
		race.Attempts = slices.Insert(race.Attempts, at, &attemptReport{Number: number, Name: attrs["attempt"]})
	}
	a := race.Attempts[at]
	if event.Type == "workflow.step.started" {
		a.ID, a.From = attrs["fork"], attrs["checkpoint"]
		return
	}
	a.Done, a.Passed = true, attrs["passed"] == "true"
	a.MS, _ = strconv.Atoi(attrs["ms"])
	if code, err := strconv.Atoi(attrs["exit_code"]); err == nil {
		a.ExitCode = &code
	}
}
