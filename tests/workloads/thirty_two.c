/* A 32-bit program that needs no 32-bit libc. It spins once it has read a byte. */
static long call(long number, long first, const void *second, long third)
{
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
	return number;
}

void _start(void)
{
	enum { EXIT = 1, READ = 3, WRITE = 4, CLOCK_GETTIME = 265, THREAD_CLOCK = 3 };
	long used[2] = {};

	call(WRITE, 1, "ready\n", 6);
	call(READ, 0, used + 1, 1);
	while (!used[0]) {
		for (long lap = 0; lap < 1000000; lap++)
			__asm__ volatile("");
		call(CLOCK_GETTIME, THREAD_CLOCK, used, 0);
	}
	call(WRITE, 1, "{}\n", 3);
	call(EXIT, 0, 0, 0);
}
