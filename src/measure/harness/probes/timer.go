// Added to Go's package testing, this makes a benchmark's timer count CPU time beside wall time.

package testing

import (
	"os"
	"syscall"
	"unsafe"
)

const (
	pipaMonotonicClock = 1
	pipaProcessClock   = 2
)

// One reading of both clocks, as the file in PIPA_DB_CLOCK_LOG holds it.
type pipaReading struct{ wall, cpu int64 }

var (
	// The benchmark whose timer was started last. One that only runs sub-benchmarks has its timer on around theirs.
	pipaTimed   *B
	pipaStarted pipaReading
	pipaCPU     int64
	pipaLog, _  = syscall.Open(os.Getenv("PIPA_DB_CLOCK_LOG"), syscall.O_WRONLY|syscall.O_CREAT|syscall.O_APPEND|syscall.O_CLOEXEC, 0o600)
)

func pipaClock(clock uintptr) int64 {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

func pipaRead() (reading pipaReading) {
	if pipaLog >= 0 {
		reading.wall = pipaClock(pipaMonotonicClock)
	}
	reading.cpu = pipaClock(pipaProcessClock)
	return
}

func (b *B) pipaStart() { pipaTimed, pipaStarted = b, pipaRead() }

func (b *B) pipaReset() { pipaCPU = 0 }

func (b *B) pipaStop() {
	if pipaTimed != b {
		return
	}
	window := [2]pipaReading{pipaStarted, pipaRead()}
	pipaCPU += window[1].cpu - window[0].cpu
	if pipaLog >= 0 {
		syscall.RawSyscall(syscall.SYS_WRITE, uintptr(pipaLog), uintptr(unsafe.Pointer(&window)), unsafe.Sizeof(window))
	}
}

// Called once the allocations have been counted, as it may allocate.
func (b *B) pipaReport() {
	if pipaTimed == b {
		b.extra["pipa-cpu-ns"] = float64(pipaCPU)
	}
}
