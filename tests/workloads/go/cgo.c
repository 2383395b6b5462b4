//go:build cgo

#include "_cgo_export.h"

__attribute__((noipa)) static void c_leaf(void)
{
	for (long lap = 0; lap < 500000; lap++)
		__asm__ volatile("");
}

/* Long, because on each return from C, Go may have to wake its monitor thread. */
void c_outer(void)
{
	for (int lap = 0; lap < 20; lap++)
		c_leaf();
	__asm__ volatile(""); /* or that would be a jump */
}

void c_calls_back(void)
{
	for (int lap = 0; lap < 10; lap++)
		goCallback();
}

void c_outlives_stack(void)
{
	goMoveStack();
	c_leaf();
}
