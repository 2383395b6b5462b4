// Writes Go's own cpu, block and heap profiles into the current directory.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
)

var state uint64 = 1

// Small enough to be inlined.
func mix(value uint64) uint64 {
	return (value ^ value>>29) * 0x9e3779b97f4a7c15 % 1000000007
}

//go:noinline
func work() {
	for lap := 0; lap < 100000000; lap++ {
		state = mix(state)
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.SetBlockProfileRate(1)
	pprof.StartCPUProfile(create("cpu"))
	done := make(chan bool)
	go pprof.Do(context.Background(), pprof.Labels("thread", "worker"), func(context.Context) {
		work()
		done <- true
	})
	<-done
	pprof.StopCPUProfile()
	for _, name := range []string{"block", "heap"} {
		pprof.Lookup(name).WriteTo(create(name), 0)
	}
}
