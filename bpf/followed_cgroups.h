/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The cgroups that the agent chooses one by one: those of containers, and those that match a glob.
 * Only it can tell which they are, so it is woken whenever a cgroup is made.
 */

#define MAX_CGROUP_DEPTH 16

/* By a cgroup's id. An entry holds for the descendants too, unless a nearer one does. */
BPF_HASH(followed_cgroups, u64, struct followed_cgroup, MAX_FOLLOWED_CGROUPS);
BPF_RINGBUF_OUTPUT(new_cgroups, 16); /* the agent sets the real size */

static __always_inline u64 cgroup_of(u64 task)
{
	return kernel_u64(kernel_u64(task + OFFSET_task_struct__cgroups) + OFFSET_css_set__dfl_cgrp);
}

static __always_inline u64 cgroup_id(u64 cgroup)
{
	return kernel_u64(kernel_u64(cgroup + OFFSET_cgroup__kn) + OFFSET_kernfs_node__id);
}

static __always_inline u64 cgroup_parent(u64 cgroup)
{
	u64 parent = kernel_u64(cgroup + OFFSET_cgroup__self + OFFSET_cgroup_subsys_state__parent);

	return parent ? parent - OFFSET_cgroup__self : 0;
}

static __always_inline struct followed_cgroup *nearest_followed(u64 cgroup)
{
#pragma nounroll
	for (int i = 0; i <= MAX_CGROUP_DEPTH && cgroup; i++) {
		u64 id = cgroup_id(cgroup);
		struct followed_cgroup *followed = followed_cgroups.lookup(&id);

		if (followed)
			return followed;
		cgroup = cgroup_parent(cgroup);
	}
	return NULL;
}

/* Each record has this, since a brief process is gone before the agent could ask where it was. */
static __always_inline u32 container_of_task(u64 task)
{
	struct followed_cgroup *followed = nearest_followed(cgroup_of(task));

	return followed ? followed->container : 0;
}

int on_new_cgroup(struct bpf_raw_tracepoint_args *ctx)
{
	struct config *config = get_config();
	u64 nothing = 0;

	if (config && config->following_targets)
		new_cgroups.ringbuf_output(&nothing, sizeof(nothing), 0);
	return 0;
}
