package files

// hasWriter cannot tell, since macOS has no leases for ordinary programs.
func (*disk) hasWriter(string) bool { return false }
