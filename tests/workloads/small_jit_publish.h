/* Publishes small_jit's code: in a jitdump, buffered or not, or through the GDB JIT interface. */
#include <elf.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

struct buffer {
	unsigned char data[2048];
	size_t size;
};

struct gdb_entry {
	struct gdb_entry *next, *previous;
	const void *image;
	uint64_t size;
};

struct code {
	char name[32];
	unsigned char *address;
	struct buffer bytes, rules, image;
	size_t described;
	int depth;
	uint64_t index;
	struct gdb_entry entry;
};

struct {
	uint32_t version, action;
	struct gdb_entry *relevant, *first;
} volatile __jit_debug_descriptor = { 1 };

static FILE *dump;

static size_t put(struct buffer *buffer, const void *data, size_t size)
{
	memcpy(buffer->data + buffer->size, data, size);
	buffer->size += size;
	return buffer->size - size;
}

#define PUT(buffer, ...) \
	put(buffer, (unsigned char[]){ __VA_ARGS__ }, sizeof((unsigned char[]){ __VA_ARGS__ }))
#define put_u32(buffer, value) put(buffer, &(uint32_t){ value }, 4)
#define put_u64(buffer, value) put(buffer, &(uint64_t){ value }, 8)

/* Both interfaces take .eh_frame to lie just after the code, rounded up to 8 bytes. */
static size_t frames_offset(const struct code *code)
{
	return (code->bytes.size + 7) & ~7;
}

static struct buffer eh_frame(const struct code *code)
{
	struct buffer out = {};
	size_t padding = -(code->rules.size + 17) & 7;

	put_u32(&out, 20);
	PUT(&out, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0);
	put_u32(&out, 13 + code->rules.size + padding);
	put_u32(&out, out.size);
	put_u32(&out, -(frames_offset(code) + out.size));
	put_u32(&out, code->bytes.size);
	PUT(&out, 0);
	put(&out, code->rules.data, code->rules.size);
	out.size += padding + 4;
	return out;
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void write_record(uint32_t kind, const struct buffer *body)
{
	struct buffer record = {};

	put_u32(&record, kind);
	put_u32(&record, 16 + body->size);
	put_u64(&record, now());
	put(&record, body->data, body->size);
	fwrite(record.data, record.size, 1, dump);
}

static void start_publishing(const char *how)
{
	struct buffer header = {};
	char path[64];

	if (!strcmp(how, "gdb"))
		return;
	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	dump = fopen(path, "w+");
	if (!strcmp(how, "write"))
		setvbuf(dump, NULL, _IONBF, 0);
	put(&header, (uint32_t[]){ 0x4a695444, 1, 40, EM_X86_64, 0, getpid() }, 24);
	put(&header, (uint64_t[]){ now(), 0 }, 16);
	fwrite(header.data, header.size, 1, dump);
	mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
}

static void write_load(struct code *code)
{
	static uint64_t count;
	struct buffer frames = eh_frame(code), unwind = {}, load = {};
	uint64_t address = (uint64_t)code->address;

	put(&unwind, (uint64_t[]){ frames.size + 20, 20, frames.size + 20 }, 24);
	put(&unwind, frames.data, frames.size);
	PUT(&unwind, 1, 0x1b, 0x03, 0x3b);
	put(&unwind, (int32_t[]){ -frames.size - 4, 1, -frames_offset(code) - frames.size,
				  24 - frames.size }, 16);
	write_record(4, &unwind);
	code->index = ++count;
	put(&load, (uint32_t[]){ getpid(), gettid() }, 8);
	put(&load, (uint64_t[]){ address, address, code->bytes.size, code->index }, 32);
	put(&load, code->name, strlen(code->name) + 1);
	put(&load, code->bytes.data, code->bytes.size);
	write_record(0, &load);
}

static void register_image(struct code *code)
{
	static const char names[] = "\0.text\0.eh_frame\0.symtab\0.strtab";
	struct buffer frames = eh_frame(code), *image = &code->image;
	uint64_t address = (uint64_t)code->address;
	Elf64_Sym symbols[2] = { {}, { sizeof(names), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, 0,
				       code->bytes.size } };

	image->size = sizeof(Elf64_Ehdr);
	size_t frames_at = put(image, frames.data, frames.size);
	size_t symbols_at = put(image, symbols, sizeof(symbols));
	size_t names_at = put(image, names, sizeof(names));

	put(image, code->name, sizeof(code->name));
	size_t text_at = put(image, code->bytes.data, code->bytes.size);
	Elf64_Shdr sections[] = {
		{},
		{ 1, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, address, text_at, code->bytes.size },
		{ 7, SHT_PROGBITS, SHF_ALLOC, address + frames_offset(code), frames_at, frames.size },
		{ 17, SHT_SYMTAB, 0, 0, symbols_at, sizeof(symbols), 4, 1, 8, sizeof(Elf64_Sym) },
		{ 25, SHT_STRTAB, 0, 0, names_at, sizeof(names) + sizeof(code->name) },
	};
	Elf64_Ehdr header = { "\177ELF\2\1\1", ET_REL, EM_X86_64, 1, .e_ehsize = sizeof(header),
			      .e_shentsize = sizeof(Elf64_Shdr), .e_shnum = 5, .e_shstrndx = 4 };

	header.e_shoff = put(image, sections, sizeof(sections));
	memcpy(image->data, &header, sizeof(header));
	memcpy(code->address + frames_offset(code), frames.data, frames.size);
	code->entry = (struct gdb_entry){ __jit_debug_descriptor.first, NULL, image->data, image->size };
	if (code->entry.next)
		code->entry.next->previous = &code->entry;
	__jit_debug_descriptor.first = __jit_debug_descriptor.relevant = &code->entry;
	__jit_debug_descriptor.action = 1;
}

static void publish(struct code *code)
{
	if (dump)
		write_load(code);
	else
		register_image(code);
}

static void withdraw(struct code *code)
{
	struct gdb_entry *entry = &code->entry;

	if (!entry->image)
		return;
	if (entry->next)
		entry->next->previous = entry->previous;
	if (entry->previous)
		entry->previous->next = entry->next;
	else
		__jit_debug_descriptor.first = entry->next;
	__jit_debug_descriptor.relevant = entry;
	__jit_debug_descriptor.action = 2;
	memset(code->image.data, 0xdd, sizeof(code->image.data));
	entry->image = NULL;
}

static void move(struct code *code, unsigned char *to)
{
	uint64_t old = (uint64_t)code->address, new = (uint64_t)to;
	struct buffer body = {};

	withdraw(code);
	memcpy(to, code->address, code->bytes.size);
	memset(code->address, 0xcc, code->bytes.size);
	code->address = to;
	if (!dump) {
		register_image(code);
		return;
	}
	put(&body, (uint32_t[]){ getpid(), gettid() }, 8);
	put(&body, (uint64_t[]){ new, old, new, code->bytes.size, code->index }, 40);
	write_record(1, &body);
}
