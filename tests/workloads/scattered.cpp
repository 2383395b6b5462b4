// Hot functions, each after a cold one, for a linker to bring together.
#include "workload.h"

namespace shop {
FRAME void audit(int) { spin(1); }
FRAME void price(double) { spin(1000000); }
FRAME void refund(int) { spin(2); }
FRAME static void price(int) { spin(8000000); }
}

int main(int count, char **)
{
	if (count > 1) {
		shop::audit(count);
		shop::refund(count);
	}
	await_go();
	while (thread_seconds() < 1) {
		shop::price(1.0);
		shop::price(1);
	}
	puts("{}");
}
