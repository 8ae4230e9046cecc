package wire

// CopyProgram has the guest put a copy of its own program at a path, where
// commands can run it. They cannot reach the original.
const CopyProgram Method[Location, None] = "program.copy"
