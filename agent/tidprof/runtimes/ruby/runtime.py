"""CRuby, which is read from its own structures."""

from tidprof.runtimes.reader import Host, Reader
from tidprof.runtimes.runtime import Runtime, Situation


class Ruby(Runtime):
    """Recognises CRuby, and starts its reader."""

    name = "Ruby"
    bpf_header = "ruby"
    file_names = threaded_executables = ("ruby",)
    marker_symbols = (b"ruby_run_node",)
    interpreter_loops = (
        *("rb_vm_exec", "vm_exec", "vm_exec_core"),
        *("ruby_run_node", "rb_vm_invoke_proc"),
    )

    def attach(self, host: Host) -> Reader:
        from tidprof.runtimes.ruby.reader import RubyReader

        return RubyReader(host)

    def advice(self, situation: Situation) -> str:
        return "Only the frames of Ruby 3.1 to 4.0 are read, so this shows the interpreter's own."
