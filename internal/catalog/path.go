package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/amends/internal/base/userjson"
	"example.com/amends/internal/catalog/expr"
)

// PathBytesMax is the length of the longest path on a files target.
const PathBytesMax = 1024

// CleanPath returns the one spelling of a path below a files target's root:
// relative, slash-separated, and without "." or empty segments.
func CleanPath(path string) (string, error) {
	segments := slices.DeleteFunc(strings.Split(path, "/"), func(s string) bool { return s == "" || s == "." })
	switch {
	case len(path) > PathBytesMax:
		return "", fmt.Errorf("the path is %d bytes long, and the limit is %d", len(path), PathBytesMax)
	case strings.HasPrefix(path, "/"):
		return "", errors.New("the path is absolute; write it relative to the target's root, such as docs/index.md")
	case strings.Contains(path, "\x00"):
		return "", errors.New("the path holds a NUL character")
	case strings.Contains(path, `\`):
		return "", errors.New("the path holds a backslash; separate folders with /")
	case slices.Contains(segments, ".."):
		return "", errors.New(`the path holds ".."; name the file from the target's root down`)
	case len(segments) == 0:
		return "", errors.New("the path names the target's root; name a file or folder inside it")
	}
	return strings.Join(segments, "/"), nil
}

// Paths returns the paths of the files that a step names, as far as they are known, and its scope with the one spelling of each.
func (c *Capability) Paths(s expr.Scope) (clean expr.Scope, paths []string) {
	for _, r := range c.resources {
		if r.path == nil {
			continue
		}
		if value, err := r.path.JSON(s); err == nil {
			text, _ := userjson.Text(value)
			paths = append(paths, text)
		}
	}
	if !c.Target.Traits().HoldsFiles {
		return s, paths
	}
	for _, name := range c.naming {
		given, _ := userjson.Text(userjson.At(s.Args, "/"+name))
		path, err := CleanPath(given)
		if err != nil {
			continue // it is still to be bound
		}
		if paths = append(paths, path); path != given {
			s.Args, _ = userjson.Set(s.Args, "/"+name, userjson.String(path)) // it is there to be replaced
		}
	}
	return s, paths
}
