package clustertest

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/amends/internal/test/rig"
)

// readOnly makes a folder take no file until the test ends, not even from root.
func readOnly(c *cluster, t *testing.T, path string) {
	if os.Geteuid() != 0 {
		c.check(os.Chmod(path, 0o555))
		t.Cleanup(func() { c.check(os.Chmod(path, 0o755)) })
		return
	}
	const immutable = 0x10
	folder := must(os.Open(path))
	flags := int(must(unix.IoctlGetUint32(int(folder.Fd()), unix.FS_IOC_GETFLAGS)))
	c.check(unix.IoctlSetPointerInt(int(folder.Fd()), unix.FS_IOC_SETFLAGS, flags|immutable))
	t.Cleanup(func() {
		defer folder.Close()
		c.check(unix.IoctlSetPointerInt(int(folder.Fd()), unix.FS_IOC_SETFLAGS, flags))
	})
}

func TestAReadOnlyRootIsCheckedToo(t *testing.T) {
	t.Parallel()
	c := start(t, options{})
	_, follower := c.settled()
	shared, config := c.nodes[0].Path("site"), string(must(os.ReadFile(follower.Path("amends.yaml"))))
	follower.Stop()
	follower.Write("own/index.html", "another home")
	readOnly(c, t, shared)
	readOnly(c, t, follower.Path("own"))

	follower.Write("amends.yaml", strings.Replace(config, strconv.Quote(shared), "./own", 1))
	follower.start()
	rig.Eventually(t, "the node to find that its folder is its own", func() bool {
		_, why := follower.Ready()
		return strings.Contains(why, "takes no file here")
	})
	follower.Write("amends.yaml", config)
	follower.Stop()
	follower.start()
	c.settled()
}
