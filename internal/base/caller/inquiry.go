package caller

// Inquiry returns the variables under which berth asks a tool for its version or
// a setting, so that the tool downloads nothing and leaves nothing running.
func Inquiry() []string {
	return []string{
		"GOTOOLCHAIN=local", "COREPACK_ENABLE_NETWORK=0", "npm_config_update_notifier=false",
		// In a new home, go otherwise detaches a telemetry helper that goes on
		// writing there. See Start in golang.org/x/telemetry.
		"GO_TELEMETRY_CHILD=2",
	}
}
