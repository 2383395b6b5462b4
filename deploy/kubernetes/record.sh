#!/bin/sh
# Profiles one pod once, from a pod of tidprof's image on its node, which it then deletes.
set -eu

case ${1:-} in
?*/?*) pod=$1 && shift ;;
*)
    cat >&2 <<END
Usage: record.sh NAMESPACE/POD [OPTION...] >FILE.html
The options are those of 'tidprof record', after '-d 30 -o - --format html'.
TIDPROF_IMAGE names the image, and TIDPROF_NAMESPACE where it runs (default: tidprof).
END
    exit 2
    ;;
esac
own="--namespace=${TIDPROF_NAMESPACE:-tidprof}"

node=$(kubectl get pod --namespace "${pod%%/*}" "${pod#*/}" --output 'jsonpath={.spec.nodeName}')
[ -n "$node" ] || { echo "$pod is on no node yet. Wait until it runs." >&2 && exit 1; }
agent=$(
    sed -e "s|nodeName: NODE|nodeName: $node|" -e "${TIDPROF_IMAGE:+s|image: .*|image: $TIDPROF_IMAGE|}" \
        "$(dirname "$0")/once.yaml" | kubectl create "$own" --filename - --output name
)
trap 'kubectl delete "$own" --wait=false "$agent" >&2' EXIT
trap 'exit 1' HUP INT TERM
kubectl wait "$own" --for condition=Ready --timeout 5m "$agent" >&2
kubectl exec "$own" "$agent" -- tidprof record --pod "$pod" -d 30 -o - --format html "$@"
