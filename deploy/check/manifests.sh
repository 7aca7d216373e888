#!/usr/bin/env bash
# Holds every example to a real kube-apiserver of its own, on loopback. Part of ../check.sh.
#   CRDS        a file or folder with KEDA's and the Prometheus operator's CRDs, for the stand-ins
#   NATS_CHART  the official NATS chart, to check ../helm/nats-values.yaml with
set -euo pipefail
chart=deploy/helm/dfah
work=$(mktemp -d)
servers=()
trap 'kill -9 "${servers[@]}" 2>/dev/null; wait 2>/dev/null; rm -rf "$work"' EXIT
# Nothing here may reach the cluster that the user works with.
unset "${!HELM_@}"
export KUBECONFIG=$work/config KUBECACHEDIR=$work/cache

start_api_server() {
  local token client_port peer_port api_port
  read -r client_port peer_port api_port < <(python -c '
import socket
print(*(each.getsockname()[1] for each in [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]))')
  token=$(openssl rand -hex 16)
  echo "$token,admin,1,system:masters" >"$work/tokens.csv"
  openssl genrsa -out "$work/accounts.key" 2048 2>/dev/null
  local etcd=http://127.0.0.1:$client_port
  etcd --data-dir "$work/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "http://127.0.0.1:$peer_port" >"$work/etcd.log" 2>&1 &
  servers+=($!)
  # No controller runs, so nothing would create the service accounts that a pod's admission wants.
  kube-apiserver --etcd-servers="$etcd" --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
    --secure-port="$api_port" --endpoint-reconciler-type=none --cert-dir="$work" \
    --token-auth-file="$work/tokens.csv" --service-account-issuer=check \
    --service-account-key-file="$work/accounts.key" --service-account-signing-key-file="$work/accounts.key" \
    --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount >"$work/api.log" 2>&1 &
  servers+=($!)
  {
    kubectl config set-cluster check --server="https://127.0.0.1:$api_port" --certificate-authority="$work/apiserver.crt"
    kubectl config set-credentials check --token="$token"
    kubectl config set-context check --cluster=check --user=check
    kubectl config use-context check
  } >/dev/null
  for _ in $(seq 180); do
    kubectl get --raw /readyz >/dev/null 2>&1 && return
    sleep 1
  done
  tail "$work/api.log" "$work/etcd.log" >&2
  return 1
}

restricted_namespace() {
  kubectl create namespace "$1" >/dev/null
  kubectl label namespace "$1" pod-security.kubernetes.io/{enforce,warn}=restricted >/dev/null
}

# A Deployment that breaks Pod Security only draws a warning, and `helm --dry-run=server` passes anything.
admit() {
  kubectl apply -n "$1" --dry-run=server --validate=strict --warnings-as-errors -f -
}

# refuses EDIT REASON: shows that the check can fail.
refuses() {
  local answer
  if answer=$(helm template fleet $chart -n demo -f $chart/ci/demo-values.yaml | sed "$1" | admit demo 2>&1) ||
    [[ $answer != *"$2"* ]]; then
    echo "The API server did not refuse '$1' with '$2': $answer" >&2
    return 1
  fi
  echo "refused, as it must be: $2"
}

start_api_server
kubectl version | grep Server
kubectl apply --server-side -f "${CRDS:-deploy/check/stand-in-crds.yaml}" >/dev/null
kubectl wait --for=condition=Established --timeout=120s crd --all >/dev/null

for values in "$chart"/ci/*-values.yaml; do
  name=$(basename "$values" -values.yaml)
  restricted_namespace "$name"
  helm lint --quiet --strict $chart -f "$values"
  objects=$(helm template fleet $chart -n "$name" -f "$values" | admit "$name" | wc -l)
  # An upgrade fails if it touches a field that cannot change, such as a Job's template.
  helm install fleet $chart -n "$name" -f "$values" >/dev/null
  helm upgrade fleet $chart -n "$name" -f "$values" --set image.tag=next,image.digest= >/dev/null
  echo "$name: $objects objects admitted, installed and upgraded"
done
refuses 's/allowPrivilegeEscalation: false/allowPrivilegeEscalation: true/' 'violate PodSecurity'
refuses 's/enableServiceLinks/enableServiceLink/' 'unknown field'

if [ -n "${NATS_CHART:-}" ]; then
  restricted_namespace nats
  helm template nats "$NATS_CHART" -n nats -f deploy/helm/nats-values.yaml | admit nats
else
  echo "not checked: nats-values.yaml (set NATS_CHART)"
fi
[ -n "${CRDS:-}" ] || echo "not checked: the custom resources against their real CRDs (set CRDS)"

SHADOW_TOKEN=unused docker-compose -f deploy/compose/compose.yaml --profile console config --quiet
STORE_PASSWORD=unused SHADOW_TOKEN=unused docker-compose -f deploy/compose/compose.yaml -f deploy/compose/minio.yaml --profile console config --quiet
echo "compose.yaml is valid"
