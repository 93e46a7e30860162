// Converts deeply nested brackets, or escapes text that needs no escaping.
package main

import (
	"io"
	"os"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/util"
)

func main() {
	if os.Args[1] == "brackets" {
		goldmark.Convert([]byte(strings.Repeat("[", 4000)+"a"+strings.Repeat("]", 4000)), io.Discard)
		return
	}
	text := []byte(strings.Repeat("plain text ", 20))
	for turn := 0; turn < 300000; turn++ {
		util.EscapeHTML(text)
	}
}
