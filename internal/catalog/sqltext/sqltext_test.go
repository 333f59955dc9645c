package sqltext_test

import (
	"strings"
	"testing"

	"example.com/amends/internal/catalog/sqltext"
)

func TestCallsAreFoundWhereTheDatabaseFindsThem(t *testing.T) {
	for sql, want := range map[string]string{
		`SELECT F(1), "G""x" (2), (3).h`:          `G"x f h`,
		`SELECT f /* g( /* h( */ i( */ (1)`:       "f",
		"SELECT 1 -- f(\r, g(1)":                  "g",
		`SELECT 'f(', 'it''s g(', h(1)`:           "h",
		`SELECT 'a\', f(1) --'`:                   "f",
		`SELECT E'a\', g(', f(1)`:                 "f",
		"SELECT E'a' -- c\n'\\'', f(1) --'":       "f",
		`SELECT $$f($$, $a$ $$ g( $a$, h($1)`:     "h",
		`SELECT a$b$, f(1), a$b$`:                 "f",
		`SELECT ` + strings.Repeat("é", 40) + `(`: strings.Repeat("é", 31),
	} {
		s, err := sqltext.Split(sql)
		if got := strings.Join(s.Calls(), " "); err != nil || got != want {
			t.Errorf("%s calls %q (%v), want %q", sql, got, err, want)
		}
	}
}

func TestWhatCouldBeReadInTwoWaysIsRefused(t *testing.T) {
	for _, sql := range []string{`SELECT 'a`, `SELECT "a`, `SELECT $$a`, `SELECT /* /* */`, `SELECT U&"\0066"(1)`, `SELECT 1e'\''`, "SELECT \x00"} {
		if _, err := sqltext.Split(sql); err == nil {
			t.Errorf("%q is taken", sql)
		}
	}
}

func TestTheValuesOfAColumnAreFoundOrNotVouchedFor(t *testing.T) {
	for sql, want := range map[string]string{
		`UPDATE users SET name = 'a', pw = crypt('b', gen_salt('c')) WHERE u.pw = 'd'::text AND name = 'e'`: "b c d",
		`UPDATE users SET pw = NULL WHERE pw IS NOT NULL AND name = 'a'`:                                    "",
		`INSERT INTO users (name) SELECT 'a'`:                                                               "",
		`INSERT INTO orders VALUES ('a')`:                                                                   "",
		`INSERT INTO s.users AS u (name, pw) VALUES (f('a', 'b'), 'c'), ('d', 'e') ON CONFLICT (name) DO UPDATE SET pw = excluded.pw, name = 'f'`: "c e",
		`MERGE INTO users USING t ON true WHEN NOT MATCHED THEN INSERT (name, pw) VALUES ('a', 'b')`:                                              "b",
		`SELECT name, u.pw FROM users u WHERE name IN ('a') GROUP BY pw, name ORDER BY pw DESC`:                                                   "",
		`UPDATE users SET name = 'a' RETURNING pw`:                                                                                                "",

		`SELECT pw FROM users INTERSECT SELECT 'a'`:                                  "any",
		`SELECT 1 FROM users WHERE (name, pw, 1) = ('a', 'b', 1)`:                    "any",
		`INSERT INTO users VALUES ('a')`:                                             "any",
		`INSERT INTO users (SELECT 'a')`:                                             "any",
		`INSERT INTO users (pw) SELECT 'a'`:                                          "any",
		`INSERT INTO users (pw) VALUES ('a') UNION SELECT 'b'`:                       "any",
		`INSERT INTO users (name, pw) VALUES ('a')`:                                  "any",
		`WITH v AS (SELECT 'a' x) UPDATE users SET pw = (TABLE v)`:                   "any",
		`UPDATE users SET pw = x FROM (SELECT 'a' x) v`:                              "any",
		`UPDATE users SET pw = v.pw FROM json_populate_record(u, 'a') v`:             "any",
		`UPDATE users SET (name, pw) = ('a', 'b')`:                                   "any",
		`SELECT 1 FROM users WHERE 'a' = pw`:                                         "any",
		`MERGE INTO users USING t ON true WHEN NOT MATCHED THEN INSERT VALUES ('a')`: "any",
	} {
		s, _ := sqltext.Split(sql)
		values, ok := s.ValuesOf(func(name string) bool { return name == "users" }, func(name string) bool { return name == "pw" })
		var got []string
		for i, token := range s {
			if values[i] && token.Kind == sqltext.String {
				got = append(got, token.Text)
			}
		}
		if !ok {
			got = []string{"any"}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %q, want %q", sql, got, want)
		}
	}
}

func TestWholeRowsAreToldFromColumns(t *testing.T) {
	for sql, want := range map[string]bool{
		`SELECT * FROM users`: true, `TABLE s.users`: true, `SELECT u.* FROM users AS u`: true, `SELECT to_jsonb(u) FROM users u`: true,
		`SELECT users FROM users`: true, `SELECT b FROM users u(a, b)`: true,
		`SELECT count(*), 2 * id FROM users WHERE true`: false, `SELECT o.*, u.name FROM orders o JOIN s.users u ON true`: false,
		`UPDATE orders SET n = 1 FROM users RETURNING *`: false,
	} {
		if s, _ := sqltext.Split(sql); s.TakesRows("users") != want {
			t.Errorf("%s: want %v", sql, want)
		}
	}
}
