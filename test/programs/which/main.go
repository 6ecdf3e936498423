// Which prints the path of each named program, fetching it if need be.
//
//	go run ./programs/which kubectl helm
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/certlet/certlet/test/programs"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: which NAME...")
	}
	for _, name := range os.Args[1:] {
		path, err := programs.Program(name).Path(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(path)
	}
}
