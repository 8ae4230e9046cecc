package live

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/network"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
)

// handoverLeases is how many leases long a guest waits for its next owner.
const handoverLeases = 10

// HandedAgent is what the next owner needs to go on with a whole agent's run.
type HandedAgent struct {
	// Program is the first word of its command line, and Profile the name of its profile.
	Program, Profile string
	// Label names its step, and From the checkpoint before that.
	Label, From string
	// Bridge is the value of its bridge's variable.
	Bridge   string
	Size     api.TerminalSize
	Hosted   bool
	Teardown api.TeardownMode
}

// belongings are what processes have besides their specs, by handle.
type belongings struct {
	// proxies holds a *network.Proxy, and agents a HandedAgent.
	proxies, agents sync.Map
}

// keepProxy notes that the process of a spec has a proxy of its own.
func (ws *Workspace) keepProxy(spec *process.Spec, own *network.Proxy) {
	var handle string
	spec.OnStart(func(p api.Process) {
		handle = p.Handle
		ws.belongings.proxies.Store(handle, own)
	})
	spec.Defer(func() {
		ws.belongings.proxies.Delete(handle)
		own.Stop()
	})
}

// Leaving reports whether the owner is shutting down, and will hand the sandbox over.
func (ws *Workspace) Leaving() bool {
	return ws.opts.Leaving != nil && ws.opts.Leaving() && ws.opts.Provider.Capabilities().HandOver &&
		!ws.Record().Scratch && ws.Record().State == api.Active
}

// LeavesAgents is [Workspace.Leaving], unless a login is lent. That has to be kept in step
// with the user's file without a break.
func (ws *Workspace) LeavesAgents() bool { return ws.Leaving() && !ws.Home.Lending() }

// LeaveAgent has an agent go on under the next owner, and reports whether it will.
func (ws *Workspace) LeaveAgent(p *process.Process, agent HandedAgent) bool {
	if !ws.LeavesAgents() || !p.GoOn() {
		return false
	}
	ws.belongings.agents.Store(p.Handle(), agent)
	return true
}

// PrepareHandOver admits no more steps, and ends the processes that somebody still waits
// for. It reports whether anything runs after that. If not, the workspace is to be closed.
func (ws *Workspace) PrepareHandOver(ctx context.Context) bool {
	if !ws.Leaving() || ws.Ended() || ws.drain(ctx, ws.Processes.StopForeground) != nil {
		return false
	}
	return ws.Busy() || len(ws.spec.Sidecars) > 0
}

// HandOver follows [Workspace.PrepareHandOver], in place of [Workspace.Close]. It leaves the
// sandbox and its processes running for the next holder of the lease. It first saves what
// a stop would, in case none comes. After a failure the workspace is to be closed.
func (ws *Workspace) HandOver(ctx context.Context) error {
	if err := ws.saveForHandOver(ctx); err != nil {
		ws.opts.Logger.Warn("could not save before handing over", "workspace", ws.Record().ID, "error", err)
	}
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	request := wire.HandOver{Wait: handoverLeases * ws.spec.Lease}
	h := record.Handover{
		Ticket: request.Ticket[:], Key: make([]byte, 32), Version: HandoverVersion(),
		Until: time.Now().Add(request.Wait),
	}
	_, _ = rand.Read(h.Ticket) // it never fails
	_, _ = rand.Read(h.Key)
	err := ws.Lease.Update(ctx, func(w *record.Workspace) { w.Handover = &h }, api.Event{Type: "sandbox.handed_over"})
	if err != nil {
		return err
	}
	// Nothing here can supervise the processes once they have been detached.
	defer ws.ports.Release()
	defer ws.Guest.Close()
	p, err := ws.pack(ctx)
	if err != nil {
		return err
	}
	request.Parcel, err = p.seal(h.Key)
	if err != nil {
		return err
	}
	return ws.Guest.HandOver(ctx, request)
}

// saveForHandOver holds the processes still meanwhile, so that what is saved is whole.
func (ws *Workspace) saveForHandOver(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	pause, err := ws.Processes.Pause(ctx)
	if err != nil {
		return err
	}
	defer pause.Resume(ctx)
	unsaved, err := ws.Tree.SaveRemote(ctx)
	if err == nil {
		err = ws.SaveConversations(ctx)
	}
	t, ephemeral := ws.Tree.(*ephemeralTree)
	if err != nil || !ephemeral || ws.Home.Lending() {
		return err
	}
	keep, rebuild, err := t.sortCaches(ctx)
	if err != nil {
		return err
	}
	more, err := ws.Checkpoints.SaveFolders(ctx,
		checkpoint.Folders{Home: true, Caches: keep, Rebuild: len(rebuild) > 0, Partial: len(unsaved) > 0})
	if err == nil && len(unsaved)+len(more) > 0 {
		err = fault.New(fault.Unsaved, "only the sandbox has %s", listed(append(unsaved, more...)))
	}
	return err
}

func (ws *Workspace) pack(ctx context.Context) (*parcel, error) {
	services := map[string]string{}
	for _, s := range ws.Contract.Services() {
		services[s.Handle] = s.Name
	}
	detached, err := ws.Processes.HandOver(ctx)
	if err != nil {
		return nil, err
	}
	p := &parcel{Secrets: ws.remember(), Tree: ws.Tree.handed(), Lapsed: ws.Contract.lapsed.Load()}
	for _, one := range detached {
		handed := handedProcess{Handed: one, Service: services[one.Info.Handle]}
		if own, has := ws.belongings.proxies.Load(one.Info.Handle); has {
			handed.Proxy = ws.Network.HandedProxy(own.(*network.Proxy))
		}
		if agent, is := ws.belongings.agents.Load(one.Info.Handle); is {
			handed.Agent = agent.(HandedAgent)
		}
		p.Processes = append(p.Processes, handed)
	}
	ws.roots.mu.Lock()
	defer ws.roots.mu.Unlock()
	if ws.roots.proxy != nil {
		p.SecretsProxy = ws.Network.HandedProxy(ws.roots.proxy)
	}
	p.Network, err = ws.Network.Handed()
	return p, err
}

func (sharedTree) handed() handedTree { return handedTree{} }

func (t *remoteTree) handed() handedTree {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, ephemeral := t.ws.Tree.(*ephemeralTree)
	return handedTree{Ephemeral: ephemeral, Used: t.used, Unpacked: t.unpacked, Made: t.made, Changed: t.changed}
}

func (h handedTree) tree(ws *Workspace) Tree {
	t := &ephemeralTree{}
	t.ws, t.used, t.unpacked, t.made, t.changed = ws, h.Used, h.Unpacked, h.Made, h.Changed
	if h.Ephemeral {
		return t
	}
	return &t.remoteTree
}

// handles are those of the processes, also for a nil parcel.
func (p *parcel) handles() (handles []string) {
	for i := 0; p != nil && i < len(p.Processes); i++ {
		handles = append(handles, p.Processes[i].Info.Handle)
	}
	return handles
}

// unpack takes up the processes, in place of populating a new sandbox.
func (ws *Workspace) unpack(ctx context.Context, p *parcel) (err error) {
	ws.remember(p.Secrets...)
	ws.Contract.lapsed.Store(p.Lapsed)
	if p.SecretsProxy.Address != "" {
		ws.roots.proxy, err = ws.Network.ResumeProxy(ctx, p.SecretsProxy)
	}
	if err == nil && p.Tree.Ephemeral {
		err = ws.Checkpoints.OutdateFolders(ctx)
	}
	for i := 0; i < len(p.Processes) && err == nil; i++ {
		err = ws.takeOver(ctx, p.Processes[i])
	}
	return err
}

func (ws *Workspace) takeOver(ctx context.Context, h handedProcess) error {
	spec := h.Spec()
	if h.Proxy.Address != "" {
		own, err := ws.Network.ResumeProxy(ctx, h.Proxy)
		if err != nil {
			return err
		}
		ws.keepProxy(&spec, own)
	}
	if paths := spec.Reserved.Write; len(paths) > 0 {
		held, err := ws.permits.Reserve("the process "+h.Info.Handle, paths)
		if err != nil {
			return err
		}
		spec.Defer(held.Release)
	}
	if !spec.Reserved.ReadOnly && h.Service == "" && h.Agent.Program == "" {
		later := context.WithoutCancel(ctx)
		spec.Notify = func(api.Process) { go ws.CaptureLate(later, "") }
	}
	output := &lateWriter{connected: make(chan struct{})}
	if h.Agent.Hosted {
		spec.Stdout = output
	}
	p, err := ws.Processes.TakeOver(ctx, h.Handed, spec)
	switch {
	case err != nil:
		return err
	case h.Service != "":
		ws.Contract.runner.TakeOver(ctx, h.Service, p, h.Spec())
	case h.Agent.Program != "":
		ws.belongings.agents.Store(p.Handle(), h.Agent)
		ws.Inherited = append(ws.Inherited, InheritedAgent{
			HandedAgent: h.Agent, Process: p, Secrets: spec.Secrets, Printed: h.Info.OutputBytes,
			Connect: output.connect,
		})
	}
	return nil
}

// InheritedAgent is one that the last owner left running.
type InheritedAgent struct {
	HandedAgent
	Process *process.Process
	// Secrets are the values to redact from what it says.
	Secrets []string
	// Printed is the cursor up to which earlier owners had its output. That of a hosted agent
	// waits from there until Connect is called, of which only the first call counts.
	Printed int64
	Connect func(io.Writer)
}

// lateWriter waits until it knows where to write.
type lateWriter struct {
	once      sync.Once
	connected chan struct{}
	to        io.Writer
}

func (w *lateWriter) connect(to io.Writer) {
	w.once.Do(func() {
		w.to = to
		close(w.connected)
	})
}

func (w *lateWriter) Write(p []byte) (int, error) {
	<-w.connected
	return w.to.Write(p)
}

// provision starts a guest, or reaches the one that has been handed over.
func (ws *Workspace) provision(ctx context.Context) (provider.Instance, error) {
	spec := ws.spec
	if h := ws.opts.Handover; h != nil {
		if !ws.opts.Provider.Capabilities().HandOver {
			return provider.Instance{}, errors.New("its provider cannot take a sandbox over")
		}
		spec.Ticket = h.Ticket
	}
	return ws.opts.Provider.Provision(ctx, spec)
}
