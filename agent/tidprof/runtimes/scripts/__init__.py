"""What the readers share whose BPF code names functions itself, through bpf/script_notes.h."""
