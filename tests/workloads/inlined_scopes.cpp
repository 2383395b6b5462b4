// Inlined functions with each kind of C++ name. Those with internal linkage also have a copy.
#include <algorithm>
#include <vector>

#define INLINE inline __attribute__((always_inline))

volatile long sink;

namespace shapes {
struct Square {
	long side;
	INLINE long area() const { return side * side + sink; }
};

template <typename T> INLINE T twice(T value)
{
	return value + value + sink;
}
}

namespace {
struct Hidden {
	static INLINE long fold(long value) { return value * 7 + sink; }
};

INLINE long only_inlined(long value)
{
	return value * 11 + sink;
}
}

static INLINE long scale(long value)
{
	return value * 13 + sink;
}

long (*volatile copies[])(long) = {scale, Hidden::fold, shapes::twice<long>};

__attribute__((noinline)) long work(std::vector<long> &values)
{
	std::sort(values.begin(), values.end(), [](long a, long b) { return a + sink > b; });
	long area = shapes::Square{values[0]}.area();
	return scale(Hidden::fold(only_inlined(shapes::twice(area))));
}

int main(int count, char **)
{
	std::vector<long> values(count);
	return work(values) == copies[0](count);
}
