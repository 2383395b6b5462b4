/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Only bcc's prelude uses this. */
#define PAGE_SIZE 4096
