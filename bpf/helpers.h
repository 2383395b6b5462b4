/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Makes the kernel's helpers the same under every bcc from 0.18, whichever kernel it runs on. */

/* If it cannot find them among the kernel's symbols, bcc puts older helpers in their place. */
#undef bpf_probe_read_kernel
#undef bpf_probe_read_kernel_str
#undef bpf_probe_read_user

/* An older bcc does not declare these. The numbers are those of include/uapi/linux/bpf.h. */
static long (*const task_pt_regs)(void *task) = (void *)175;
static long (*const copy_from_user_task)(void *to, u32 size, const void *from, void *task,
					 u64 flags) = (void *)191;
