package catalogs_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/amends/internal/test/mcptest"
)

func TestObsidian(t *testing.T) {
	vault := mcptest.RealDir(t)
	mcptest.Plant(t, vault, map[string]string{
		".obsidian/app.json": "{}",
		"Plan.md":            "---\ntags: [ work ,  'a/b' ]\n---\r\nSee [[ideas|these]] and [it](./notes/Old%20Note.md). #draft\r\n",
		"Ideas.md":           "#Draft/early 🙂 [[notes/old note#top]] ![[Plan.md]]",
		"notes/Old Note.md":  "[[Plan]] #work",
		"notes/Empty.md":     "",
		"Marked.md":          "\ufeffbyte order mark [[Linked]] #kept",
		"Linked.md":          "x",
		"Long.md":            strings.Repeat("0123456789", 2501),
	})
	u := newUser(t, server{
		catalog: "obsidian", words: node(t, "node_modules/obsidian-mcp/dist/main.js", "serve", "--vault", "scratch="+vault),
		dump: func() string { return listing(t, vault, ".obsidian-mcp") },
	})
	in := func(tool, args string, values ...any) call {
		return callOf("obsidian_"+tool, `{"vault":"scratch",`+args+`}`, values...)
	}
	u.connect().roundTrip(8)
	u.asks(
		in("edit_note", `"path":"Marked","operation":"append","content":"x"`),
		in("delete_note", `"path":"Long"`),
		in("delete_note", `"path":"Plan","backlink_action":"mark_broken"`),
		in("create_note", `"path":"new/Note"`),
		in("move_note", `"source":"Plan","destination":"new/Plan"`),
		in("move_note", `"source":"Linked","destination":"Moved"`),
		in("rename_tag", `"old_tag":"kept","new_tag":"lost"`),
		in("create_directory", `"path":"new"`),
	)
	u.undoes(
		in("move_note", `"source":"notes/Old Note","destination":"New Note"`),
		in("move_note", `"source":"Marked.md","destination":"notes/Marked"`),
		in("rename_tag", `"old_tag":"#draft","new_tag":"work","include_children":true`),
		in("add_tags", `"paths":["Plan","notes/Empty"],"tags":["new"]`),
		in("delete_note", `"path":"Plan.md","mode":"permanent","confirm_path":"Plan.md"`),
	)
	u.conflicts(in("create_note", `"path":"Theirs"`), func() { mcptest.Plant(t, vault, map[string]string{"Theirs.md": "a person's"}) })
	u.randomRun(func(d dice) call {
		notes, err := filepath.Glob(filepath.Join(vault, "[^LM]*.md"))
		check(t, err)
		note := strings.TrimPrefix(d.of(append(notes, "notes/Old Note", "Missing")...), vault+"/")
		other, tag := d.of("A", "B", "notes/C", "É d", "Plan"), d.of("work", "draft", "a/b", "new")
		text := d.of("", "\r\n[[Plan]] #new ", "[[A]] [x](notes/C.md)", "${{ 1 }}")
		return []call{
			in("create_note", `"path":%q,"content":%q`, other, text),
			in("edit_note", `"path":%q,"operation":%q,"content":%q`, note, d.of("append", "prepend", "replace"), text),
			in("edit_note", `"path":%q,"operation":"append","content":%q`, note, " #"+tag),
			in("delete_note", `"path":%q`, d.of(note, other)),
			in("move_note", `"source":%q,"destination":%q%s`, note, "x"+d.of("1", "2", "3"), d.of("", `,"update_links":false`)),
			in("add_tags", `"paths":[%q,"Linked"],"tags":[%q],"location":%q`, note, tag, d.of("frontmatter", "content", "both")),
			in("manage_tags", `"operation":%q,"paths":[%q],"tags":[%q]`, d.of("add", "remove"), note, tag),
			in("remove_tags", `"paths":[%q],"patterns":["*r*"]`, note),
			in("rename_tag", `"old_tag":%q,"new_tag":%q`, tag, d.of("other", "work/old")),
		}[d.IntN(9)]
	})
	u.undoesWithALostReply(t, in("edit_note", `"path":"Plan","operation":"append","content":"x"`), "obsidian_edit_note")
}
