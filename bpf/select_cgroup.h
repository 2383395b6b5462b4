/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Matches cgroups by name, not by id: a restarted unit gets a new cgroup under the old name.
 * The agent fills `chosen_cgroups` with the hashes of unit names and of paths.
 */

#define CGROUP_NAME_WORDS 12 /* longer names are told apart by their first 95 bytes */
#define SYSTEM_UNIT (~0ULL) /* mixed into the name of a unit that only the system's own may match */
#define SLICE_ENDING 0x6563696c732eULL /* ".slice" */

struct cgroup_key {
	u64 id;
	u64 generation;
};

BPF_HASH(chosen_cgroups, u64, u64, 1024);
BPF_TABLE("lru_hash", struct cgroup_key, u64, cgroup_verdicts, 4096);

static __always_inline u64 cgroup_name(u64 cgroup)
{
	return kernel_u64(kernel_u64(cgroup + OFFSET_cgroup__kn) + OFFSET_kernfs_node__name);
}

/* Sets `*ending` to the last bytes of the name, as many as ".slice" has. */
static __always_inline u64 cgroup_name_hash(u64 cgroup, u64 *ending)
{
	u64 name = cgroup_name(cgroup), words[CGROUP_NAME_WORDS] = {}, hash = 0;
	long size = bpf_probe_read_kernel_str(words, sizeof(words), (void *)name);

	*ending = 0;
	bpf_probe_read_kernel(ending, sizeof(".slice") - 1, (void *)(name + size - sizeof(".slice")));
#pragma nounroll
	for (int i = 0; i < CGROUP_NAME_WORDS; i++)
		hash = mix(hash, words[i]);
	return hash;
}

static __always_inline u64 targets_of_hash(u64 hash)
{
	u64 *targets = chosen_cgroups.lookup(&hash);

	return targets ? *targets : 0;
}

/* A path's hash is the sum, over its parts, of mix(name's hash, depth). */
static __always_inline u64 judge_cgroup(const struct config *config, u64 cgroup)
{
	u64 root_level = 0, path_hash = 0, targets = 0, system_targets = 0, ancestor = cgroup;

	/*
	 * Paths start at the root of the agent's cgroup namespace, which may lie deeper than the
	 * host's. Those of cgroups outside it start at the host's.
	 */
#pragma nounroll
	for (int i = 0; i <= MAX_CGROUP_DEPTH && ancestor; i++) {
		if (cgroup_id(ancestor) == config->cgroup_root) {
			root_level = kernel_u32(ancestor + OFFSET_cgroup__level);
			targets = targets_of_hash(0);
			break;
		}
		ancestor = cgroup_parent(ancestor);
	}
	if (kernel_u32(cgroup + OFFSET_cgroup__level) - root_level > MAX_CGROUP_DEPTH)
		return 0;

	/* The first lap adds up the whole path. The second takes the parts off again. */
#pragma nounroll
	for (int lap = 0; lap < 2; lap++) {
		ancestor = cgroup;
#pragma nounroll
		for (int i = 0; i < MAX_CGROUP_DEPTH; i++) {
			u64 depth = kernel_u32(ancestor + OFFSET_cgroup__level) - root_level, ending;

			if (!depth)
				break;
			u64 name_hash = cgroup_name_hash(ancestor, &ending), part = mix(name_hash, depth);

			if (lap) {
				/* Only slices lie above the system's own units. No branch, for the verifier. */
				s64 negative_if_slice = (ending ^ SLICE_ENDING) - 1;

				OPAQUE(negative_if_slice);
				system_targets &= negative_if_slice >> 63;
				system_targets |= targets_of_hash(mix(name_hash, SYSTEM_UNIT));
				targets |= targets_of_hash(name_hash) | targets_of_hash(path_hash);
			}
			path_hash += lap ? -part : part;
			ancestor = cgroup_parent(ancestor);
		}
	}
	return targets | system_targets;
}

static __always_inline u64 cgroup_targets(const struct config *config, u64 task)
{
	u64 cgroup = cgroup_of(task);
	struct cgroup_key key = { .id = cgroup_id(cgroup), .generation = config->generation };
	u64 *known = cgroup_verdicts.lookup(&key);

	if (known)
		return *known;
	u64 targets = judge_cgroup(config, cgroup);
	struct followed_cgroup *followed = nearest_followed(cgroup);

	if (followed)
		targets |= followed->targets;
	cgroup_verdicts.update(&key, &targets);
	return targets;
}
