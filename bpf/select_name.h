/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Matches process and thread names against the targets' globs. */

struct name_key {
	u64 name[NAME_SIZE / 8];
	u64 generation;
};

AS_BYTES(pattern);
BPF_ARRAY(patterns, struct pattern_bytes, MAX_PATTERNS);
BPF_TABLE("lru_hash", struct name_key, struct verdict, name_verdicts, 4096);

/* How many patterns there can be. The verifier follows each lap, so it is set at load. */
static __always_inline int pattern_room(void)
{
	return LOADED_PATTERN_ROOM;
}

/* All ones if the name matches, else 0. It has no branches, so the verifier sees one path. */
static __always_inline u64 match_mask(const struct pattern *pattern, const u8 *name)
{
	u64 states = 1;

#pragma nounroll
	for (int i = 0; i < NAME_SIZE - 1; i++) {
		u64 byte = name[i], past_end = byte - 1;

		OPAQUE(past_end);
		states = ((states << 1) & pattern->enter[byte]) |
			 (states & (pattern->stay | past_end >> 48));
	}
	s64 negative_if_matched = -(s64)(states & pattern->accept);

	OPAQUE(negative_if_matched);
	return negative_if_matched >> 63;
}

static __always_inline void judge_name(const struct config *config, u64 name_address,
				       struct verdict *verdict)
{
	struct name_key key = { .generation = config->generation };

	read_name((char *)key.name, name_address);
	struct verdict *known = name_verdicts.lookup(&key);

	if (known) {
		*verdict = *known;
		return;
	}
	/* Zeroed by a failing read: from constants, the verifier would track every iteration apart. */
	bpf_probe_read_kernel(verdict, sizeof(*verdict), NULL);
#pragma nounroll
	for (int i = 0; i < pattern_room(); i++) {
		int index = i;
		struct pattern *pattern = (void *)patterns.lookup(&index);

		if (!pattern || !pattern->accept)
			break;
		u64 matched = match_mask(pattern, (u8 *)key.name);

		verdict->process_targets |= pattern->verdict.process_targets & matched;
		verdict->thread_targets |= pattern->verdict.thread_targets & matched;
		verdict->excluding_targets |= pattern->verdict.excluding_targets & matched;
	}
	name_verdicts.update(&key, verdict);
}
