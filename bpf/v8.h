/* SPDX-License-Identifier: MIT OR GPL-2.0-only */

/* Returns true to be called again. */
static __always_inline bool collect_v8(const struct context *context)
{
	return false;
}
