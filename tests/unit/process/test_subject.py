import shlex

import pytest

from tidprof.process.subject import subject_of


@pytest.mark.parametrize(
    ("executable", "arguments", "subject"),
    [
        ("python3.11", "-u -X dev -W ignore /srv/app/manage.py --password hunter2", "manage.py"),
        ("python3.13t", "/opt/venv/bin/gunicorn app:wsgi", "gunicorn"),
        ("python3", "-Im celery worker", "celery"),
        ("python3", "-mhttp.server", "http.server"),
        ("python3", "-c 'login()' hunter2.py", ""),
        ("python3", "-uc/hunter2 hunter2.py", ""),
        ("python3", "- hunter2.py", ""),
        ("python3", "", ""),
        ("node", "-r ./hook.js --max-old-space-size=64 dist/server.mjs hunter2", "server.mjs"),
        ("node", "-e run() /hunter2", ""),
        ("node", "--unknown hunter2 app.js", ""),
        ("node", "--unknown https://user:hunter2@host/path app.js", ""),
        ("deno", "run -A main.ts", "main.ts"),
        ("bash", "-euo pipefail ./deploy.sh hunter2", "deploy.sh"),
        ("dash", "-ec /usr/bin/login-with/hunter2", ""),
        ("perl", "-pe s/hunter2/x/ notes.pl", ""),
        ("php8.2", "-r 'login();' hunter2.php", ""),
        ("ruby3.1", "-I lib bin/rails server", "rails"),
        ("java", "-Dkey=hunter2 -cp a.jar:b.jar com.shop.Main hunter2", "com.shop.Main"),
        ("java", "-javaagent:/x/agent.jar -jar /srv/shop-1.2.jar", "shop-1.2.jar"),
        ("java", "-p mods -m shop/com.shop.Main", "shop/com.shop.Main"),
        ("java", "--source 17 Svc.java", "Svc.java"),
        ("java", "@options hunter2", ""),
        (
            "cc1plus",
            "-quiet -D KEY=hunter2.c ../src/io/parser.cpp -dumpbase x.cpp",
            "io/parser.cpp",
        ),
        ("x86_64-linux-gnu-gcc-12", "-include first.c -c -o a.o ./a.c", "a.c"),
        ("clang-14", "-cc1 -main-file-name a.c -x c lib/a.c", "lib/a.c"),
        ("rustc", "--crate-name serde src/lib.rs", "serde"),
        ("mysql", "-phunter2 query.py", ""),
        ("python3", "a" * 200 + ".py", ""),
    ],
)
def test_only_the_script_class_or_source_is_taken(executable, arguments, subject):
    assert subject_of(executable, [executable, *shlex.split(arguments)]) == subject
