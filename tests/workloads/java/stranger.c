/* Publishes tables as HotSpot does, for a version that tidprof does not know, and keeps busy. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

struct field {
	const char *TypeName, *FieldName;
	uint64_t IsStatic, Offset;
	const void *Address;
};

struct constant {
	const char *Name;
	uint64_t Value;
};

static const int version = 99;
static const struct field fields[] = {
	{ "Symbol", "_length", 0, 4, NULL },
	{ "Abstract_VM_Version", "_vm_major_version", 1, 0, &version },
	{ NULL },
};
static const struct constant constants[] = { { "oopSize", 8 }, { NULL } };

#define PUBLISH(table, type, member) \
	const uint64_t gHotSpotVM##table##Entry##member##Offset = offsetof(struct type, member)

const void *gHotSpotVMStructs = fields, *gHotSpotVMIntConstants = constants;
const uint64_t gHotSpotVMStructEntryArrayStride = sizeof(struct field);
const uint64_t gHotSpotVMIntConstantEntryArrayStride = sizeof(struct constant);
PUBLISH(Struct, field, TypeName);
PUBLISH(Struct, field, FieldName);
PUBLISH(Struct, field, IsStatic);
PUBLISH(Struct, field, Offset);
PUBLISH(Struct, field, Address);
PUBLISH(IntConstant, constant, Name);
PUBLISH(IntConstant, constant, Value);

static __attribute__((noinline)) void spin(void)
{
	for (volatile int lap = 0; lap < 1000000; lap++)
		;
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
	while (clock() < CLOCKS_PER_SEC / 2)
		spin();
	puts("{}");
	fflush(stdout);
	while (getchar() != EOF)
		;
}
