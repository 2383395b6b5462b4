# The files are made beforehand, and rpm must change none: compiled modules have no time stamps.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w1.xzdio

Name: tidprof
Version: %{tidprof_version}
Release: 1
Summary: Profiler that samples exactly the threads you choose, through JIT code
License: MIT
# The bundled libraries must neither be asked of the system nor offered to it.
AutoReqProv: no
Requires: glibc >= 2.28
Requires: /bin/kill
Recommends: elfutils-libs
Recommends: elfutils-debuginfod-client

%description
tidprof samples native, kernel and generated code with BPF, and writes flame
graphs and pprof files. Its service exports CPU time by thread and by function
to Prometheus, and keeps the profiles behind those metrics.

%install
cp -a %{tidprof_root}/. %{buildroot}

%post
if [ $1 = 1 ]; then
    systemctl --no-reload preset tidprof.service >/dev/null 2>&1 || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ $1 = 0 ]; then
    systemctl --no-reload disable --now tidprof.service >/dev/null 2>&1 || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ $1 = 0 ] || systemctl try-restart tidprof.service || :
fi

%files
%defattr(-,root,root,-)
%dir /etc/tidprof
%config(noreplace) /etc/tidprof/tidprof.toml
/usr/bin/tidprof
/usr/lib/systemd/system/tidprof.service
/usr/lib/tidprof
%doc /usr/share/doc/tidprof
/usr/share/tidprof
