package api

// TeardownMode says what becomes of a workspace when a run in it ends.
type TeardownMode string

// The teardown modes. None of them loses work.
const (
	TeardownKeep      TeardownMode = "keep"      // leave it as it is, with its services running
	TeardownHibernate TeardownMode = "hibernate" // stop it; its next use resumes it
	TeardownDestroy   TeardownMode = "destroy"   // save its work and remove it; it can be revived
)

// EndRequest ends an execution, or an epoch of an assigned session.
type EndRequest struct {
	// Teardown is hibernate by default.
	Teardown TeardownMode `json:"teardown,omitempty"`
}
