package postgres

import (
	"errors"
	"testing"

	"example.com/amends/internal/catalog"
)

func TestAPasswordIsStruckHoweverShort(t *testing.T) {
	for password, want := range map[string]string{
		"pw1": `no database "shop[struck by amends]"`,
		"":    `no database "shoppw1"`,
	} {
		t.Setenv("PGPASSWORD", password)
		opened, err := Open("db", catalog.Connection{URL: "postgres:///shop?host=" + t.TempDir(), Secrets: []string{"shop"}})
		if err != nil {
			t.Fatal(err)
		}
		db := opened.(*database)
		if why, _ := db.explain(errors.New(`no database "shoppw1"`)); why.Message != want {
			t.Errorf("with the password %q: got %s, want %s", password, why.Message, want)
		}
		if err := db.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
