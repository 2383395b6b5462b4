/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Finds the unwind rule for an address among those that the agent has paged in. */

#define RULE_CACHE_BITS 11
#define STILL_WALKING 0xff /* the outcome of a step that reached a caller */

struct cached_rule {
	u64 address;
	struct rule rule;
	u64 token;
};

AS_BYTES(chunk);
BPF_HASH(address_spaces, struct process_key, struct address_space, 4096);
BPF_TABLE("lru_hash", struct process_key, struct address_space, inherited_spaces, 1024);
BPF_LPM_TRIE(mappings, struct mapping_key, struct mapping, 262144);
BPF_TABLE("lru_hash", struct chunk_key, struct chunk_bytes, chunks, 16384);
BPF_ARRAY(rules, struct rule, MAX_RULES);
BPF_PERCPU_ARRAY(rule_cache, struct cached_rule, 1 << RULE_CACHE_BITS);

/* Until the agent has seen a forked child, its parent's serves. */
static __always_inline struct address_space *address_space_of(struct process_key *process)
{
	struct address_space *own = address_spaces.lookup(process);

	return own ? own : inherited_spaces.lookup(process);
}

/* The last row that starts at or before the offset. Branch-free, for the verifier's sake. */
static __always_inline u32 search_chunk(const struct chunk *chunk, u64 offset)
{
	u64 row = 0;

#pragma unroll
	for (u64 step = CHUNK_ROWS / 2; step; step /= 2) {
		s64 negative_if_reached = chunk->offsets[row + step] - offset - 1;

		OPAQUE(negative_if_reached);
		negative_if_reached >>= 63;
		OPAQUE(negative_if_reached);
		row += step & negative_if_reached;
		OPAQUE(row); /* or the sum becomes an OR, across which older verifiers keep no bounds */
	}
	return chunk->rules[row];
}

/* Returns OUTCOME_WHOLE with `*rule` set, or what is missing. */
static __always_inline u32 search_rule(u32 token, u64 address, struct rule *rule)
{
	struct mapping_key where = { .prefix_bits = 96, .token = token };
	u64 big_endian = __builtin_bswap64(address);

	__builtin_memcpy(where.address, &big_endian, sizeof(big_endian));
	struct mapping *mapping = mappings.lookup(&where);

	if (!mapping)
		return OUTCOME_NO_MAPPING;
	rule->kind = RULE_NONE;
	if (mapping->module) {
		u64 offset = address - mapping->bias;
		struct chunk_key key = { .module = mapping->module, .index = offset >> CHUNK_SHIFT };
		struct chunk *chunk = (void *)chunks.lookup(&key);

		if (!chunk)
			return OUTCOME_NO_CHUNK;
		int index = search_chunk(chunk, offset & ((1 << CHUNK_SHIFT) - 1));
		struct rule *found = rules.lookup(&index);

		if (!found)
			return OUTCOME_FOR_AGENT;
		*rule = *found;
	}
	if (rule->kind == RULE_NONE)
		rule->kind = mapping->fallback;
	return OUTCOME_WHOLE;
}

/* Return addresses repeat from sample to sample, so most frames cost one array access. */
static __always_inline u32 find_rule(u32 token, u64 address, struct rule *rule)
{
	int slot = ((address + token) * HASH_MULTIPLIER) >> (64 - RULE_CACHE_BITS);
	struct cached_rule *cached = rule_cache.lookup(&slot);

	if (!cached)
		return OUTCOME_FOR_AGENT;
	if (cached->address != address || cached->token != token) {
		cached->token = 0;
		u32 missing = search_rule(token, address, &cached->rule);

		if (missing)
			return missing;
		cached->address = address;
		cached->token = token;
	}
	*rule = cached->rule;
	return OUTCOME_WHOLE;
}
