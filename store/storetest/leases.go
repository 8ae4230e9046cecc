package storetest

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

func leaseTests() map[string]func(fixture) {
	return map[string]func(fixture){
		"a lease excludes others until it is released": leaseRelease,
		"an expired lease is good until it is taken":   leaseExpiry,
		"leases are linearizable":                      linearizableLeases,
	}
}

// fenced checks that nothing can be done under the lease that r carries.
func (f fixture) fenced(r store.Record) {
	f.Helper()
	before := f.get(r.Key)
	fails(f.T, fault.Fenced, errorOf(f.Renew(f.Context(), r.Lease)))
	fails(f.T, fault.Fenced, f.apply(r, store.Batch{Record: &before}))
	fails(f.T, fault.Fenced, f.apply(r, store.Batch{Changes: []store.Change{put("x", "")}}))
	fails(f.T, fault.Fenced, f.apply(r, store.Batch{Events: events("e")}))
	fails(f.T, fault.Fenced, f.Delete(f.Context(), r.Lease))
	check(f.T, f.Release(f.Context(), r.Lease))
	equal(f.T, f.get(r.Key), before)
}

func leaseRelease(f fixture) {
	r := f.create(draft("a", "fix"))
	fails(f.T, fault.Busy, errorOf(f.another().Acquire(f.Context(), r.Key, holder("second"))))
	fails(f.T, fault.Busy, errorOf(f.Acquire(f.Context(), r.Key, r.Lease.Holder)))
	time.Sleep(time.Millisecond)
	renewed, err := f.Renew(f.Context(), r.Lease)
	check(f.T, err)
	equal(f.T, renewed.Expires.After(r.Lease.Expires), true)
	equal(f.T, f.get(r.Key).Lease, renewed)

	check(f.T, f.Release(f.Context(), r.Lease))
	equal(f.T, f.get(r.Key).Lease, store.Lease{Key: r.Key, Token: r.Lease.Token})
	f.fenced(r)
	second, err := f.Acquire(f.Context(), r.Key, holder("second"))
	check(f.T, err)
	equal(f.T, second.Token > r.Lease.Token, true)
	equal(f.T, f.get(r.Key).Lease, second)
	equal(f.T, f.get(r.Key).Version, 1)
	f.fenced(r)
	f.fenced(store.Record{Key: r.Key, Lease: store.Lease{Key: r.Key}})
}

func leaseExpiry(f fixture) {
	const ttl = 10 * time.Millisecond
	r, err := f.Create(f.Context(), draft("a", "fix"), store.Holder{ID: "paused", TTL: ttl}, 0)
	check(f.T, err)
	time.Sleep(2 * ttl)
	check(f.T, f.apply(r, store.Batch{Events: events("late")}))
	check(f.T, errorOf(f.Renew(f.Context(), r.Lease)))
	time.Sleep(2 * ttl)
	check(f.T, errorOf(f.another().Acquire(f.Context(), r.Key, holder("second"))))
	f.fenced(r)
}

// leaseCall is one call of a history, with its answer.
type leaseCall struct {
	op leaseOp
	// token is the one given out by an acquire, seen by a read, or else sent.
	token int64
	// brief marks an acquire whose lease may expire at any moment.
	brief bool
	// value is the one written or read.
	value string
	code  fault.Code
}

type leaseOp int

const (
	opAcquire leaseOp = iota
	opRenew
	opRelease
	opWrite
	opReadLease
	opReadValue
	opCount
)

// leaseState is all that a sequential store would have to remember.
type leaseState struct {
	token       int64
	held, brief bool
	value       string
}

func (s leaseState) step(c leaseCall) (bool, leaseState) {
	current := s.held && c.token == s.token
	switch {
	case c.op == opAcquire && c.code == "":
		return (!s.held || s.brief) && c.token > s.token, leaseState{
			token: c.token, held: true, brief: c.brief, value: s.value,
		}
	case c.op == opAcquire:
		return s.held && c.code == fault.Busy, s
	case c.op == opReadLease:
		return c.code == "" && c.token == s.token, s
	case c.op == opReadValue:
		return c.code == "" && c.value == s.value, s
	case c.op == opRelease:
		s.held = s.held && !current
		return c.code == "", s
	case !current:
		return c.code == fault.Fenced, s
	case c.op == opWrite:
		s.value = c.value
	}
	return c.code == "", s
}

func linearizableLeases(f fixture) {
	const callers, calls = 6, 80
	r := f.create(draft("a", "fix"))
	check(f.T, f.apply(r, store.Batch{Changes: []store.Change{put("x", "")}}))
	check(f.T, f.Release(f.Context(), r.Lease))

	var clock atomic.Int64
	histories := make([][]porcupine.Operation, callers)
	f.race(callers, func(i int, s store.Store) {
		random, mine := rand.New(rand.NewPCG(1, uint64(i))), r.Lease
		for n := range calls {
			call := leaseCall{
				op: leaseOp(random.IntN(int(opCount))), brief: random.IntN(4) > 0, value: numbered(i*calls + n),
			}
			start := clock.Add(1)
			call = f.perform(s, call, &mine)
			histories[i] = append(histories[i],
				porcupine.Operation{ClientId: i, Input: call, Call: start, Return: clock.Add(1)})
		}
	})

	history := slices.Concat(histories...)
	model := porcupine.Model{
		Init: func() any { return leaseState{token: r.Lease.Token} },
		Step: func(state, call, _ any) (bool, any) { return state.(leaseState).step(call.(leaseCall)) },
	}
	if result := porcupine.CheckOperationsTimeout(model, history, time.Minute); result != porcupine.Ok {
		f.Fatalf("the history is %s: %+v", result, history)
	}
	equal(f.T, f.get(r.Key).Lease.Token > r.Lease.Token, true)
}

func (f fixture) perform(s store.Store, c leaseCall, mine *store.Lease) leaseCall {
	var err error
	c.token = mine.Token
	switch ctx := f.Context(); c.op {
	case opAcquire:
		h := holder(c.value)
		if c.brief {
			h.TTL = time.Microsecond
		}
		var lease store.Lease
		lease, err = s.Acquire(ctx, mine.Key, h)
		if err == nil {
			*mine, c.token = lease, lease.Token
		}
	case opRenew:
		_, err = s.Renew(ctx, *mine)
	case opRelease:
		err = s.Release(ctx, *mine)
	case opWrite:
		_, err = s.Apply(ctx, store.Batch{
			Owner: mine.Key, Token: mine.Token, Changes: []store.Change{put("x", c.value)},
		})
	case opReadLease:
		var r store.Record
		r, err = s.Get(ctx, mine.Key)
		c.token = r.Lease.Token
	default:
		var item store.Item
		item, err = s.Item(ctx, mine.Key, "note", "x")
		c.value = string(item.Value)
	}
	c.code = codeOf(err)
	return c
}
