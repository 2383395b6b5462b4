"""PHP, which is read from its own structures."""

from tidprof.runtimes.reader import Host, Reader
from tidprof.runtimes.runtime import Runtime, Situation


class Php(Runtime):
    """Recognises PHP, and starts its reader."""

    name = "PHP"
    bpf_header = "php"
    file_names = ("php",)
    marker_symbols = (b"zend_execute",)
    interpreter_loops = ("execute_ex", "zend_execute")

    def attach(self, host: Host) -> Reader:
        from tidprof.runtimes.php.reader import PhpReader

        return PhpReader(host)

    def advice(self, situation: Situation) -> str:
        return (
            "Only the frames of PHP 8.2 to 8.5, built without thread safety, are read, "
            "so this shows the interpreter's own."
        )
