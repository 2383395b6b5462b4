"""A Kubernetes cluster of this one guest, from the real programs, with no security of its own."""

import json
import socket
import subprocess
from pathlib import Path

from tests.guests.inside.layout import HOME, HOSTNAME
from tests.guests.inside.machine import load_modules, output_of, run, wait_for

# The guest has no network, so these reach nothing but itself.
NODE_ADDRESS, POD_NETWORK = "192.0.2.1", "198.51.100.0/24"
API_SERVER = "https://127.0.0.1:6443"
KUBECONFIG = Path("/run/cluster/kubeconfig")
_CONTAINERD = """\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.SystemdCgroup = true
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": POD_NETWORK}}],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "systemd",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    "runtimeRequestTimeout": "10m",
}
_KUBECONFIG = {
    "apiVersion": "v1",
    "kind": "Config",
    "current-context": "guest",
    "contexts": [{"name": "guest", "context": {"cluster": "guest", "user": "admin"}}],
    "clusters": [
        {"name": "guest", "cluster": {"server": API_SERVER, "insecure-skip-tls-verify": True}}
    ],
    "users": [{"name": "admin", "user": {"token": "admin"}}],
}
UNITS = ("containerd", "etcd-of-cluster", "kube-apiserver", "kubelet")


def kubectl(*arguments, **options):
    return output_of("kubectl", *arguments, **options)


def start(images):
    load_modules()
    run("ip", "address", "add", f"{NODE_ADDRESS}/32", "dev", "lo")
    Path("/usr/bin/kubectl").symlink_to(HOME / "kubectl")
    _write("/etc/containerd/config.toml", _CONTAINERD)
    _write("/etc/cni/net.d/10-pods.conflist", json.dumps(_NETWORK))
    _write("/run/cluster/kubelet.json", json.dumps(_KUBELET))
    _write("/run/cluster/tokens", "admin,admin,admin,system:masters\n")
    _write(KUBECONFIG, json.dumps(_KUBECONFIG))

    _start("etcd-of-cluster", "etcd", "--data-dir=/run/cluster/etcd", "--unsafe-no-fsync")
    _start_api_server()
    run("systemctl", "start", "containerd")
    for image in images:
        run("ctr", "--namespace=k8s.io", "images", "import", image)
    wait_for(lambda: _is_listening(6443))
    wait_for(lambda: subprocess.run(["kubectl", "get", "--raw=/readyz"]).returncode == 0)

    client = f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0"
    controllers = "--controllers=daemonset,deployment,replicaset,nodelifecycle,serviceaccount"
    patient = "--node-monitor-grace-period=30m"
    _start("controllers", HOME / "kube-controller-manager", *client, controllers, patient)
    _start("scheduler", HOME / "kube-scheduler", *client)
    _start(
        *("kubelet", HOME / "kubelet", client[0], "--config=/run/cluster/kubelet.json"),
        f"--node-ip={NODE_ADDRESS}",
    )
    kubectl("wait", "--for=create", "--timeout=10m", f"node/{HOSTNAME}")
    kubectl("wait", "--for=condition=Ready", "--timeout=10m", f"node/{HOSTNAME}")


def _start_api_server():
    key = "/run/cluster/key.pem"
    run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key)
    _start(
        *("kube-apiserver", HOME / "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379"),
        *("--bind-address=127.0.0.1", f"--advertise-address={NODE_ADDRESS}"),
        *("--cert-dir=/run/cluster/certificates", "--token-auth-file=/run/cluster/tokens"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=guest", "--service-cluster-ip-range=203.0.113.0/24"),
        *("--kubelet-preferred-address-types=InternalIP", "--enable-priority-and-fairness=false"),
        # It then refuses any privileged pod.
        "--allow-privileged=false",
    )


def _start(unit, *command):
    """Emulation may make a program give up on another that is slow to start."""
    again = "--property=Restart=on-failure", "--property=StartLimitIntervalSec=0"
    run("systemd-run", "--quiet", f"--unit={unit}", *again, *command)


def _write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
