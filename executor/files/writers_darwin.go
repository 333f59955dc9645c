package files

// hasWriter cannot tell, since macOS has no leases for ordinary programs.
func (*disk) hasWriter(string) (open, sure bool) { return false, false }
