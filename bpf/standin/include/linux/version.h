/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* bcc's prelude picks its helpers by version, so claim the oldest kernel that tidprof supports. */
#define KERNEL_VERSION(major, minor, patch) (((major) << 16) + ((minor) << 8) + (patch))
#define LINUX_VERSION_CODE KERNEL_VERSION(5, 15, 0)
