package wire

// CopyProgram has the guest put a copy of its own program at a place, where
// commands can run it. They cannot reach the original.
const CopyProgram Method[Place, None] = "program.copy"
