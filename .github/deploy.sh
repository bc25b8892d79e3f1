#!/usr/bin/env bash
# deploy.sh IMAGE [COLLECTION], in the deployment's directory, beside compose.next.yaml.
# compose.yaml and .env describe the last good release until the new one has passed its checks.
set -euo pipefail
exec </dev/null

image=$1
collection=${2:-default}
[[ $image =~ ^[A-Za-z0-9][A-Za-z0-9._/:@-]*$ ]] || { echo "Not an image: $image" >&2; exit 2; }

current() { docker compose -f compose.yaml "$@"; }
next() { DESKCREW_IMAGE=$image docker compose -f compose.next.yaml "$@"; }
up=(up -d --wait --wait-timeout 300 --remove-orphans)

smoke() {
  # shellcheck disable=SC2016 # The container's shell expands these.
  next exec -T gateway sh -c '
    DESKCREW_TOKEN=$(deskcrew token deploy-check --days 1 --collection "$1") || exit 1
    export DESKCREW_TOKEN
    trap "deskcrew revoke deploy-check" EXIT
    deskcrew smoke "http://127.0.0.1:$PORT"' smoke "$collection"
}

docker image inspect "$image" >/dev/null 2>&1 || docker pull "$image"
next config --quiet

# --all includes a stopped release, which also needs a backup and a rollback.
previous=$([[ ! -f compose.yaml ]] || current ps --all --quiet gateway)
if [[ $previous ]]; then
  backup=backups/$(date -u +%Y%m%dT%H%M%SZ).jsonl.gz
  (
    umask 077
    mkdir -p backups
    current run --rm -T gateway deskcrew backup - >"$backup.partial"
    mv "$backup.partial" "$backup"
  )
fi

if next "${up[@]}" && smoke; then
  (
    umask 077
    { sed '/^DESKCREW_IMAGE=/d' .env; echo; echo "DESKCREW_IMAGE=$image"; } | cat -s >.env.next
  )
  mv .env.next .env
  mv compose.next.yaml compose.yaml
  echo "Deployed $image."
  exit 0
fi

echo "$image failed its checks." >&2
if [[ -z $previous ]]; then
  next stop
elif current "${up[@]}"; then
  echo "Rolled back to the earlier release." >&2
else
  echo "The earlier release did not come back either. The data as it was is in $backup." >&2
fi
exit 1
