"""Go: the goroutines that are on no thread. Its stacks are walked by elf/go_frames.py."""
