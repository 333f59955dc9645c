package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"example.com/amends/internal/test/rig"
)

func TestGitLeavesANewDataFolderOut(t *testing.T) {
	t.Parallel()
	git := rig.Program(t, "git")
	r := rig.Start(t, rig.Options{})
	r.Check(exec.Command(git, "-C", r.Dir, "init", "-q").Run())
	listed, err := exec.Command(git, "-C", r.Dir, "status", "--porcelain").Output()
	r.Check(err)
	contains(t, "what git would add", string(listed), "amends.yaml")
	lacks(t, "what git would add", string(listed), "data")
}

func TestARefusedReloadGivesItsAdviceOnALineOfItsOwn(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Write("amends.yaml", "bad: [")
	_, stderr, exit := r.Run("reload")
	equal(t, "the exit code", exit, 1)
	contains(t, "the error", stderr, "not valid YAML", "\n  next: ")
}

func TestTheConsolesLinkHasTheNameOfItsCertificate(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // its certificate is for example.com
	donor.Close()
	r := rig.New(t, rig.Options{})
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	r.Check(err)
	r.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	r.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	r.ServeWith(rig.Launch{Flags: []string{"--tls-cert", "cert.pem", "--tls-key", "key.pem", "--console-host", "example.com:8443"}})
	link, _, _ := strings.Cut(r.MustRun("console"), "#")
	equal(t, "the link", link, "https://example.com:8443/sign-in")
}
