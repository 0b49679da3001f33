// Keeps 100 MB alive while it allocates 2 GB.
package main

import (
	"bytes"
	"fmt"
)

func main() {
	live := make([][]byte, 1600)
	for i := 0; i < 32000; i++ {
		live[i%len(live)] = bytes.Repeat([]byte{1}, 64*1024)
	}
	fmt.Println("done")
}
