// Spends its time in the unwinder of C++, and in a destructor that it runs on the way.
#include <stdexcept>

#include "workload.h"

struct Guard {
	FRAME ~Guard() { spin(2000); }
};

FRAME void thrower(int lap)
{
	if (lap >= 0)
		throw std::runtime_error("again");
}

FRAME void guarded(int lap)
{
	Guard guard;
	thrower(lap);
}

FRAME void catcher(int lap)
{
	try {
		guarded(lap);
	} catch (const std::exception &) {
	}
}

int main()
{
	await_go();
	while (thread_seconds() < 1.5)
		for (int lap = 0; lap < 1000; lap++)
			catcher(lap);
	puts("{}");
}
