package sandbox

// guard is for Landlock. Seatbelt's profile guards paths by itself.
type guard struct{}
