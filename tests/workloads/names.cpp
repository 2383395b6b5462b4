// Functions whose names take work to find. Runs for a second.
#include "workload.h"

namespace geometry {
template <typename Unit> struct Mesh {
	FRAME void refine(Unit laps) { spin(laps); }
};
}

// What rustc would call demo::parser::run, in its old and its new mangling.
extern "C" FRAME void legacy_rust() __asm__("_ZN4demo6parser3run17h0123456789abcdefE");
extern "C" FRAME void v0_rust() __asm__("_RNvNtCs1234_4demo5lexer4scan");

void v0_rust()
{
	geometry::Mesh<long>().refine(1000000);
}

void legacy_rust()
{
	v0_rust();
}

extern "C" {
FRAME static void local_function()
{
	legacy_rust();
}
}

int main()
{
	await_go();
	while (thread_seconds() < 1)
		local_function();
	puts("{}");
}
