/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Names the functions of WebAssembly and asm.js, by the tables of their module; wasm/WasmCode.h. */

#define INSTANCE_CONTEXT 32 /* wasm/WasmInstance.h */
#define CODE_TIERS 8
#define LARGEST_REFERENCE_COUNT (1 << 20)
#define BLOCK_SEARCH_STEPS 16
#define RANGE_SEARCH_STEPS 20 /* a module has at most a million functions */
#define MODULE_IS_ASM_JS 1

/* The start of a mozilla::Vector. */
struct spidermonkey_vector {
	u64 items;
	u64 count;
};

/* Code that was compiled together, and its sorted CodeRanges (wasm/WasmCodegenTypes.h). */
struct wasm_block {
	u64 start;
	u64 size;
	u64 is_optimised;
	struct spidermonkey_vector ranges;
};

static __always_inline u64 follow_path(const struct context *context, u64 pointer,
				       const struct spidermonkey_path *path)
{
#pragma unroll
	for (int i = 0; i < SPIDERMONKEY_PATH_STEPS && path->steps[i] != SPIDERMONKEY_PATH_END; i++)
		pointer = user_u64(context, pointer + path->steps[i]);
	return pointer;
}

/* Keeps the module of what may be an Instance. A freed one counts no references any more. */
static __always_inline void note_module_of(const struct context *context, u64 instance)
{
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	u64 *modules = cursor->modules;

	if (!may_be_pointer(instance) ||
	    user_u64(context, instance + INSTANCE_CONTEXT) != cursor->context.state)
		return;
	u64 code = user_u64(context, instance + spidermonkey_layout(context)->instance_code);

	if (code == modules[0] || code == modules[1] || modules[2] ||
	    user_u64(context, code) - 1 >= LARGEST_REFERENCE_COUNT)
		return;
	modules[2] = modules[1];
	modules[1] = modules[0];
	modules[0] = code;
}

/* Moves on to `probe` if that is in the list and starts in time. No branch, for the verifier. */
static __always_inline u64 bisect(u64 found, u64 probe, u64 start, u64 address)
{
	s64 negative_if_reached = start - address - 1;

	OPAQUE(negative_if_reached);
	return found + ((probe - found) & negative_if_reached >> 63);
}

static __always_inline u64 at_most(u64 value, u64 limit)
{
	s64 negative_if_over = limit - value;

	OPAQUE(negative_if_over);
	return value + (negative_if_over & negative_if_over >> 63);
}

/* From 130 on. A module has a sorted list of CodeBlocks, one for each function that got hot. */
static __always_inline void find_listed_block(const struct context *context, u64 code, u64 address,
					      struct wasm_block *block)
{
	enum { KIND = 16, START = 32, RANGES = 112, OPTIMISED = 2 };
	struct spidermonkey_vector blocks;
	u64 index = 0;

	read_bytes(context, &blocks, sizeof(blocks),
		   user_u64(context, code + spidermonkey_layout(context)->code_blocks));
#pragma nounroll
	for (int bit = BLOCK_SEARCH_STEPS - 1; bit >= 0; bit--) {
		u64 probe = at_most(index + (1 << bit), blocks.count - 1);
		u64 start = user_u64(context, user_u64(context, blocks.items + 8 * probe) + START);

		index = bisect(index, probe, start, address);
	}
	u64 found = user_u64(context, blocks.items + 8 * index);

	read_bytes(context, block, 2 * sizeof(u64), found + START);
	read_bytes(context, &block->ranges, sizeof(block->ranges), found + RANGES);
	block->is_optimised = user_u32(context, found + KIND) / OPTIMISED & 1;
}

/* Before that, a module has up to two CodeTiers, each with a MetadataTier and a segment. */
static __always_inline void find_tier(const struct context *context, u64 code, u64 address,
				      struct wasm_block *block)
{
	enum { SEGMENT_SIZE = 16, RANGES = 64 };
	struct { u64 code, metadata, segment; } tier;

#pragma nounroll
	for (int i = 0; i < 2; i++) {
		read_bytes(context, &tier, sizeof(tier), user_u64(context, code + CODE_TIERS + 8 * i));
		block->start = user_u64(context, tier.segment);
		block->size = user_u32(context, tier.segment + SEGMENT_SIZE);
		if (address - block->start < block->size)
			break;
	}
	read_bytes(context, &block->ranges, sizeof(block->ranges), tier.metadata + RANGES);
	block->is_optimised = user_u32(context, tier.metadata) & 1;
}

/* The texts are the name, if it has one, and the file. The first detail is the function's index. */
static __always_inline u64 wasm_fingerprint(const struct context *context, u64 code, u32 index)
{
	const struct spidermonkey_layout *layout = spidermonkey_layout(context);
	struct description *description = blank_description(context);
	struct text *name = &description->texts[0];
	const struct spidermonkey_path *file = &layout->file;
	u64 hash = index + 1;

	description->details[0] = index;
	if ((u32)follow_path(context, code, &layout->module_kind) == MODULE_IS_ASM_JS) {
		u64 names = follow_path(context, code, &layout->asm_js_names);

		hash = hash_c_string(context, hash, user_u64(context, names + 8 * index), name);
		file = &layout->asm_js_file;
	} else {
		u64 bytes = follow_path(context, code, &layout->name_bytes);
		struct { u32 offset, size; } entry = {};

		if (bytes && index < follow_path(context, code, &layout->name_count))
			read_bytes(context, &entry, sizeof(entry),
				   follow_path(context, code, &layout->names) + sizeof(entry) * index);
		name->address = bytes + entry.offset;
		name->size = entry.size;
		hash = hash_text(context, hash, name);
	}
	hash = hash_c_string(context, hash, follow_path(context, code, file), &description->texts[1]);
	if (needs_description(context, hash, layout->names_round))
		describe_code(context, hash, 0, description);
	return hash;
}

static __always_inline void note_wasm_code(const struct context *context, struct frame *frame,
					   u64 code)
{
	const struct spidermonkey_layout *layout = spidermonkey_layout(context);
	struct { u32 start, return_at, end, function; } range;
	struct wasm_block block;
	u64 index = 0;

	if (layout->code_blocks)
		find_listed_block(context, code, frame->registers.pc, &block);
	else
		find_tier(context, code, frame->registers.pc, &block);
	u64 offset = frame->registers.pc - block.start;

	if (offset >= block.size)
		return;
#pragma nounroll
	for (int bit = RANGE_SEARCH_STEPS - 1; bit >= 0; bit--) {
		u64 probe = at_most(index + (1 << bit), block.ranges.count - 1);
		u64 start = user_u32(context, block.ranges.items + layout->range_size * probe);

		index = bisect(index, probe, start, offset);
	}
	u64 found = block.ranges.items + layout->range_size * index, fingerprint = 0;
	u8 role = ROLE_WASM_STUB;

	read_bytes(context, &range, sizeof(range), found);
	/* A function is the first kind of range. */
	if (offset - range.start < range.end - range.start &&
	    !(u8)user_u32(context, found + layout->range_kind)) {
		fingerprint = wasm_fingerprint(context, code, range.function);
		role = ROLE_WASM_BASELINE + block.is_optimised;
	}
	note_generated_frame(context, frame, role, fingerprint, offset - range.start);
}
