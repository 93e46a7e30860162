// Each workload parses or validates one kind of document again and again.
package main

import (
	"os"
	"strings"

	"github.com/valyala/fastjson"
)

func main() {
	numbers := "[" + strings.Repeat("12345.678,", 99) + "1]"
	keys := "{" + strings.Repeat(`"identifier":1,"name":2,`, 50) + `"last":3}`
	texts := "[" + strings.Repeat(`"some plain text",`, 99) + `""]`
	var parser fastjson.Parser
	for turn := 0; turn < 40000; turn++ {
		switch os.Args[1] {
		case "numbers":
			list, _ := parser.Parse(numbers)
			for _, number := range list.GetArray() {
				number.GetFloat64()
			}
		case "keys":
			parser.Parse(keys)
		case "get":
			object, _ := parser.Parse(keys)
			object.GetInt("name")
		case "validate-strings":
			fastjson.Validate(texts)
		case "validate-keys":
			fastjson.Validate(keys)
		}
	}
}
