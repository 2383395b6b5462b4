// Each way in which Go's runtime comes between a goroutine and its stack. Usage: shapes NAME...
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"
)

var shapes = map[string]func(){}
var sink int
var kept []byte

//go:noinline
func leaf() {
	for lap := 0; lap < 20000; lap++ {
		sink += lap
	}
}

// Little but a prologue and an epilogue.
//
//go:noinline
func framed(n int) int {
	return frameless(n) + 1
}

//go:noinline
func frameless(n int) int {
	return n + 1
}

//go:noinline
func prologues() {
	for lap := 0; lap < 20000; lap++ {
		sink = framed(lap)
	}
}

func stir(value int) int {
	for lap := 0; lap < 1000; lap++ {
		value = value*31 ^ lap
	}
	return value
}

func relay(lap int) {
	sink = stir(lap)
}

// The two above are inlined in it.
//
//go:noinline
func nested() {
	for lap := 0; lap < 20; lap++ {
		relay(lap)
	}
}

// Calls the vDSO on the thread's own stack.
//
//go:noinline
func clock() {
	for lap := 0; lap < 1000; lap++ {
		sink += time.Now().Second()
	}
}

// Large objects are allocated, and all are collected, on the thread's own stack.
//
//go:noinline
func allocate() {
	for lap := 0; lap < 10; lap++ {
		kept = make([]byte, 40000)
	}
}

//go:noinline
func yield() {
	for lap := 0; lap < 500; lap++ {
		runtime.Gosched()
	}
}

//go:noinline
func descend(remaining int) int {
	if remaining == 0 {
		return 0
	}
	return descend(remaining-1) + 1
}

// A new goroutine outgrows its stack several times.
//
//go:noinline
func grow() {
	done := make(chan int)
	go func() { done <- descend(500) }()
	sink = <-done
}

// The runtime handles this signal on a stack for signals, and does nothing about it.
//
//go:noinline
func signals() {
	runtime.LockOSThread()
	for lap := 0; lap < 50; lap++ {
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGWINCH)
	}
	runtime.UnlockOSThread()
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

//go:noinline
func repeat(shape func()) {
	for end := cpuSeconds() + 0.4; cpuSeconds() < end; {
		for lap := 0; lap < 10; lap++ {
			shape()
		}
	}
}

func main() {
	fmt.Println("ready")
	bufio.NewReader(os.Stdin).ReadString('\n')
	for _, name := range os.Args[1:] {
		repeat(shapes[name])
	}
	fmt.Println("{}")
}

func init() {
	shapes["leaf"], shapes["prologues"], shapes["clock"] = leaf, prologues, clock
	shapes["allocate"], shapes["yield"], shapes["grow"] = allocate, yield, grow
	shapes["signals"], shapes["nested"] = signals, nested
}
