package api

// Load is what a workspace's processes use just now, as its sandbox reports it. All is
// zero while the workspace is not live.
type Load struct {
	// CPUs is how many they kept busy, on average, over a quarter of a second.
	CPUs float64 `json:"cpus"`
	// MemoryBytes adds up what each has resident, so shared pages count more than once.
	MemoryBytes int64 `json:"memory_bytes"`
	// The rest are the machine's, whatever the workspace's limits are. The disk is the
	// file system that holds its files.
	MachineCPUs        int   `json:"machine_cpus"`
	MachineMemoryBytes int64 `json:"machine_memory_bytes"`
	DiskUsedBytes      int64 `json:"disk_used_bytes"`
	DiskBytes          int64 `json:"disk_bytes"`
}
