// Goroutines in known places. Prints Go's own dump of them, and then "ready".
package main

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

var lock sync.Mutex

func inlined(orders chan int) { <-orders }

//go:noinline
func consume(orders chan int) { inlined(orders) }

//go:noinline
func update() { lock.Lock() }

//go:noinline
func poll() { time.Sleep(time.Hour) }

//go:noinline
func descend(depth int, orders chan int) {
	if depth > 0 {
		descend(depth-1, orders)
	}
	orders <- depth
}

func churn() {
	for {
		go time.Sleep(time.Millisecond)
		time.Sleep(100 * time.Microsecond)
	}
}

func main() {
	lock.Lock()
	orders := make(chan int)
	for i := 0; i < 12; i++ {
		go consume(orders)
	}
	go update()
	go poll()
	go descend(20, make(chan int))
	time.Sleep(300 * time.Millisecond)
	dump := make([]byte, 1<<20)
	fmt.Printf("%s\nready\n", dump[:runtime.Stack(dump, true)])
	churn()
}
