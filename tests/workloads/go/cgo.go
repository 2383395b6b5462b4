//go:build cgo

// More shapes: into C, and from there back into Go.
package main

// void c_outer(void);
// void c_calls_back(void);
// void c_outlives_stack(void);
import "C"

import "runtime"

//go:noinline
func intoC() {
	C.c_outer()
}

//go:noinline
func throughC() {
	C.c_calls_back()
}

//export goCallback
func goCallback() {
	leaf()
}

// The goroutine's stack moves while C runs, which leaves C with a pointer into the old one.
//
//go:noinline
func movedStack() {
	done := make(chan bool)
	go func() {
		C.c_outlives_stack()
		done <- true
	}()
	<-done
}

//export goMoveStack
func goMoveStack() {
	sink = descend(300)
	// Other goroutines take over the old stack, and fill it with return addresses.
	for count := 0; count < 4; count++ {
		go bystander(sink % 4)
	}
	runtime.Gosched()
}

//go:noinline
func bystander(n int) {
	descend(40 + n)
}

func init() {
	shapes["intoC"], shapes["throughC"], shapes["movedStack"] = intoC, throughC, movedStack
}
